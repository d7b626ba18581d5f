"""Decoding, checking and scoring other data than those fitted, against a plain forward pass."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import pymc_hmm_overfit as ph
from tests.analysis import by_hand
from tests.analysis.by_hand import LATER, OPTIONS, TRAINING
from tests.helpers import quick_fit, repeated

ONE = LATER[LATER["id"] == "bob"]


@pytest.fixture(scope="module", params=[*OPTIONS, "reopened", "user's"])
def case(request, tmp_path_factory):
    """A model by hand, its draws, the new rows, and the arguments that pass these."""
    if request.param == "user's":
        idata = by_hand.fitted(by_hand.plain)
        with pm.Model() as model:
            emission = pm.Normal.dist(pm.Normal("mu", shape=2), pm.HalfNormal("sigma", shape=2))
            P = pm.Dirichlet("transition", np.ones((2, 2)))
            ph.HiddenMarkov("y", P, emission, observed=TRAINING["y"].to_numpy()[90:])
        idata = az.from_dict({"posterior": {k: v.values for k, v in idata.posterior.items()}})
        return by_hand.plain, idata, ONE, {"data": ONE["y"].to_numpy(), "model": model}
    model = by_hand.with_formulas if request.param == "reopened" else request.param
    idata = by_hand.fitted(model)
    if request.param == "reopened":
        idata.to_netcdf(file := tmp_path_factory.mktemp("saved") / "fit.nc")
        with az.from_netcdf(file) as opened:
            idata = opened.load()
    return model, idata, LATER, {"data": LATER}


def test_state_probabilities_and_paths(case):
    model, idata, rows, given = case
    expected = by_hand.expected(model, idata, rows)
    for kind in ("smoothed", "filtered", "predicted"):
        found = ph.state_probabilities(idata, kind, **given)
        np.testing.assert_allclose(found, expected[kind].mean(axis=0), atol=1e-9)
    np.testing.assert_array_equal(ph.viterbi(idata, per_draw=True, **given)[0], expected["path"])
    np.testing.assert_array_equal(ph.viterbi(repeated(idata, 1), **given), expected["path"][0])
    drawn = ph.sample_states(repeated(idata, 2000), random_seed=1, **given)
    np.testing.assert_allclose(drawn[0].mean("draw"), expected["smoothed"][0, :, 1], atol=0.04)


def test_segments_are_the_runs_of_the_best_path(case):
    model, idata, rows, given = case
    expected = by_hand.expected(model, first := repeated(idata, 1), rows)
    found, (path,), (laws,) = ph.segments(first, **given), expected["path"], expected["smoothed"]
    changes = (np.diff(path) != 0) | (rows["id"] != rows["id"].shift()).to_numpy()[1:]
    runs = np.split(np.arange(len(rows)), np.flatnonzero(changes) + 1)
    days = np.arange(len(rows)) if "model" in given else rows["day"].to_numpy()
    assert found[["start", "end", "state", "steps"]].to_numpy().tolist() == [
        [days[run[0]], days[run[-1]], path[run[0]], len(run)] for run in runs
    ]
    np.testing.assert_allclose(found["probability"], [laws[run, path[run]].mean() for run in runs])
    if "model" not in given:
        assert found["individual"].tolist() == [rows["id"][run[0]] for run in runs]


def test_terms_and_residuals(case):
    model, idata, rows, given = case
    expected = by_hand.expected(model, idata, rows)
    scored = ~np.isnan(expected["place"][0])
    for by in ("ahead", "step"):
        found = ph.compute_log_likelihood(idata, by, **given).log_likelihood["y"][0]
        np.testing.assert_allclose(found, expected[by][:, scored], atol=1e-9)
    found = ph.compute_log_likelihood(idata, "sequence", **given).log_likelihood["y"][0]
    np.testing.assert_allclose(found.T, pd.DataFrame(expected["ahead"].T).groupby(rows["id"]).sum())
    residuals = ph.pseudo_residuals(idata, **given).values.reshape(len(rows), -1)[:, 0]
    np.testing.assert_allclose(residuals, stats.norm.ppf(expected["place"].mean(axis=0)), atol=1e-7)


@pytest.mark.parametrize("continues", [False, True])
def test_score(case, continues):
    model, idata, rows, given = case
    table = pd.concat([TRAINING, rows], keys=["old", "new"]) if continues else rows
    new = table.index.get_level_values(0) == "new" if continues else slice(None)
    totals = by_hand.expected(model, idata, table)["ahead"][:, new].sum(axis=1)
    found = ph.score(idata, continues=continues, **given)
    assert found == pytest.approx(logsumexp(totals) - np.log(len(totals)), abs=1e-8)


def test_a_continued_score_counts_the_days_in_between():
    idata, rows = by_hand.fitted(by_hand.plain), ONE.copy()
    rows.loc[:4, "y"] = np.nan
    table = pd.concat([TRAINING, rows])
    totals = by_hand.expected(by_hand.plain, idata, table)["ahead"][:, len(TRAINING) :].sum(axis=1)
    assert ph.score(idata, ONE[5:], continues=True) == pytest.approx(logsumexp(totals) - np.log(3))
    with pytest.raises(ValueError, match="overlaps"):
        ph.score(idata, TRAINING, continues=True)


def test_results_are_on_the_new_rows_in_their_own_order():
    idata, shuffled = by_hand.fitted(by_hand.with_formulas), LATER.sample(frac=1, random_state=0)
    found = ph.state_probabilities(idata, data=shuffled[shuffled.columns[::-1]])
    np.testing.assert_allclose(found, ph.state_probabilities(idata, data=LATER)[shuffled.index])
    assert found["time"].values.tolist() == shuffled["day"].tolist()
    assert found["individual"].values.tolist() == shuffled["id"].tolist()
    pd.testing.assert_frame_equal(
        *(
            ph.segments(idata, data=rows).sort_values(["individual", "start"], ignore_index=True)
            for rows in (shuffled, LATER)
        )
    )


def test_a_new_individual_gets_the_populations_law():
    table = TRAINING[["id", "day", "y"]]
    layout = {"individual": "id", "time": "day", "draws": 3, "chains": 1}
    idata = quick_fit(table, n_states=2, formula="y ~ (1 | id)", **layout)
    (effects,) = (v for v in idata.posterior.values() if "id" in v.dims)

    def model(draw, rows):
        own = draw[effects.name][:, 1] if rows["id"].iloc[0] == "bob" else 0
        return by_hand.plain(draw | {"mu": draw["mu"] + own}, rows)

    expected = by_hand.expected(model, idata, LATER)["smoothed"].mean(axis=0)
    np.testing.assert_allclose(ph.state_probabilities(idata, data=LATER), expected, atol=1e-9)


def test_categories_are_matched_by_label():
    idata = quick_fit("aaaabbbbcb" * 20, "categorical", n_states=2, draws=3, chains=1)
    draws, codes = by_hand.each_draw(idata), [1, 1, 1, 2]
    totals = [
        by_hand.oracles.log_space_forward(np.log(x["p"].T[codes]), x["transition"], [0.5, 0.5])
        for x in draws
    ]
    assert ph.score(idata, "bbbc") == pytest.approx(logsumexp(totals) - np.log(3))
    model = ph.build_model("bbbc", emission="categorical", n_states=2)
    found = ph.compute_log_likelihood(idata, "sequence", model=model).log_likelihood["y"]
    np.testing.assert_allclose(found.values.ravel(), totals)
    with pytest.raises(ValueError, match="'x'"):
        ph.score(idata, "xxxy")
    with pytest.raises(ValueError, match="'x'"):
        ph.viterbi(idata, model=ph.build_model("xxxy", emission="categorical", n_states=2))
