"""The form of a table changes no answer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import posterior_mean, quick_fit

Y, STATES = oracles.normal_series(0, [0, 4], 240)
PANEL = pd.DataFrame({"id": np.arange(240) // 8, "wave": np.arange(240) % 8, "y": Y})
PANEL["x"] = np.random.default_rng(0).normal(size=240)
LAYOUT = {"individual": "id", "time": "wave", "formula": ["y ~ x", "transition ~ x"]}
DAYS = pd.date_range("2021-03-01", periods=len(Y))


def small_fit(y, emission="normal", **options):
    return quick_fit(y, emission, **{"n_states": 2, "draws": 5, "tune": 30} | options)


def assert_same_draws(a, b):
    xr.testing.assert_allclose(a.posterior.to_dataset(), b.posterior.to_dataset())


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_rows_give_the_same_draws_and_keep_their_places(seed):
    shuffled = PANEL.sample(frac=1, random_state=seed)
    a, b = small_fit(PANEL, **LAYOUT), small_fit(shuffled, **LAYOUT)
    assert_same_draws(a, b)
    np.testing.assert_allclose(ph.state_probabilities(a)[shuffled.index], ph.state_probabilities(b))


def test_a_panel_in_an_index_is_read_as_its_columns_are():
    expected = small_fit(PANEL[["id", "wave", "y"]], individual="id", time="wave")
    assert expected.constant_data["lengths"].values.tolist() == [8] * 30
    dated = PANEL.assign(date=DAYS[PANEL["wave"]]).sort_values(["wave", "id"])
    for levels in (["id", "wave"], ["date", "id"]):
        assert_same_draws(small_fit(dated.set_index(levels)["y"]), expected)


def test_renaming_and_reordering_individuals_changes_no_score():
    idata, names = small_fit(PANEL, **LAYOUT), np.random.default_rng(0).permutation(30)
    renamed = PANEL.assign(id=[f"p{name}" for name in names[PANEL["id"]]]).sort_values("id")
    assert ph.score(idata, renamed) == pytest.approx(ph.score(idata, PANEL))
    found = ph.state_probabilities(idata, data=renamed)
    np.testing.assert_allclose(found, ph.state_probabilities(idata)[renamed.index])
    fits = [small_fit(table, draws=150, **LAYOUT) for table in (PANEL, renamed)]
    for name in ("mu", "sigma", "transition"):
        np.testing.assert_allclose(*(posterior_mean(fit, name) for fit in fits), atol=0.03)


def test_renaming_categories_changes_no_state():
    codes = np.where(np.random.default_rng(0).random(240) < 0.9, STATES, 2)
    plain, big, named = (
        small_fit(pd.Series(np.array(labels)[codes]), "categorical", draws=200)
        for labels in (["a", "b", "c"], [2**53, 2**53 + 1, 2**53 + 2], ["z", "y", "x"])
    )
    np.testing.assert_array_equal(plain.posterior["p"], big.posterior["p"])
    first, second = (ph.state_probabilities(fit).values for fit in (plain, named))
    np.testing.assert_allclose(
        first, second[:, np.argsort(second[0])[first[0].argsort()]], atol=0.05
    )


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.to_period("D"),
        pd.Index(DAYS.date),
        DAYS.strftime("%Y-%m-%d"),
        DAYS.astype("timestamp[s][pyarrow]"),
        pd.Index(range(1500, 1980, 2), name="year"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_newest_first_with_dropped_rows_equals_blanks_in_an_array(index):
    gaps = np.isin(np.arange(240), [7, 50, 51, 52, 131])
    blanked = small_fit(np.where(gaps, np.nan, Y))
    dropped = small_fit(pd.Series(Y, index)[~gaps][::-1])
    assert_same_draws(dropped, blanked)
    np.testing.assert_array_equal(ph.viterbi(dropped)[::-1], ph.viterbi(blanked)[~gaps])
    np.testing.assert_allclose(*(ph.forecast(x, 2)["probability"] for x in (dropped, blanked)))


def test_years_and_months_are_not_cut_into_sequences():
    index = pd.MultiIndex.from_product([range(2000, 2020), range(1, 13)], names=["year", "month"])
    with pytest.raises(ValueError, match="time="):
        small_fit(pd.Series(Y, index))


def test_a_cycle_of_four_levels_keeps_its_own_noise():
    y = 100 * (np.arange(400) % 4) + np.random.default_rng(0).normal(size=400)
    np.testing.assert_allclose(posterior_mean(quick_fit(y, n_states=4), "sigma"), 1, atol=0.2)


@pytest.mark.parametrize("size", [1e9, 1e20])
def test_one_huge_row_spares_the_other_states(size):
    y = np.random.default_rng(0).normal(6.0 * STATES[:, None], size=(240, 3))
    y[100] = size
    idata = quick_fit(y, "mvnormal", max_states=5)
    reduced = ph.reduce(idata, adjust=False, draws=200, random_seed=1, progressbar=False)
    np.testing.assert_allclose(posterior_mean(reduced, "mu")[:2], [[0] * 3, [6] * 3], atol=0.3)
    np.testing.assert_allclose(posterior_mean(reduced, "cov")[:2], [np.eye(3)] * 2, atol=0.4)
    np.testing.assert_array_equal(
        np.delete(ph.viterbi(reduced).values, 100), np.delete(STATES, 100)
    )
