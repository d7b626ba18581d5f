import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import point_posterior, quick_fit

Y, STATES = oracles.normal_series(0, [0, 3], 420)
X = np.random.default_rng(1).normal(size=len(Y))
TABLE = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(Y)), "y": Y, "x": X})[:90]
SHORT = {"n_states": 2, "draws": 10, "tune": 30}


def forward(tables, matrices):
    """Return the filtered law (step, state) from a uniform start, and each step's log density."""
    matrices = np.broadcast_to(matrices, (len(tables), 2, 2))
    logs, laws, terms = np.log([0.5, 0.5]), [], []
    for step, row in enumerate(tables):
        if step:
            logs = np.logaddexp.reduce(logs[:, None] + oracles.log(matrices[step]))
        terms.append(logsumexp(logs + np.nan_to_num(row)))
        laws.append(np.exp(logs := logs + np.nan_to_num(row) - terms[-1]))
    return np.array(laws), np.array(terms)


def batch(idata, data):
    return ph.state_probabilities(idata, "filtered", data=data)


@pytest.fixture(scope="module")
def plain():
    return quick_fit(pd.Series(Y[:60], pd.period_range("2000-01", periods=60, freq="M")), **SHORT)


def test_numbers_one_by_one_and_in_bulk_match_a_forward_pass_by_hand(plain):
    y, live = np.where(np.arange(len(Y)) % 50 == 20, np.nan, Y), ph.online(plain)
    y[:60] = Y[:60]
    parts = [*map(live.update, y[60:380]), live.update(y[380:410]), *map(live.update, y[410:])]
    drawn = az.extract(plain).transpose("sample", ...)
    by_draw = [
        forward(stats.norm.logpdf(y[:, None], mu, sigma), matrix)
        for mu, sigma, matrix in zip(
            *(drawn[k].values for k in ("mu", "sigma", "transition")), strict=True
        )
    ]
    laws, terms = map(np.array, zip(*by_draw, strict=True))
    np.testing.assert_allclose(np.concatenate(parts), laws.mean(axis=0)[60:], atol=1e-10)
    months = pd.period_range("2005-01", periods=360, freq="M")
    assert [label for part in parts for label in part.indexes["time"]] == list(months)
    totals = terms[:, 60:].sum(axis=1)
    weights = np.exp(totals - totals.max())
    assert live.score == pytest.approx(logsumexp(totals) - np.log(20))
    assert live.effective_draws == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    ahead = live.forecast(2)
    twice = np.einsum("di,dij,djk->k", laws[:, -1], *[drawn["transition"].values] * 2) / 20
    np.testing.assert_allclose(ahead["probability"][1], twice)
    assert str(ahead["time"].values[0])[:7] == "2035-01"


def test_a_refit_is_due_once_the_process_has_moved_and_memory_stays_flat(plain):
    live, sizes = ph.online(plain), []
    assert not live.refit_due
    for _ in range(2):
        live.update(Y + 5)
        sizes.append(len(pickle.dumps(live)))
    assert live.refit_due
    assert "refit is due" in repr(live)
    assert sizes[1] <= sizes[0] + 16


@pytest.mark.parametrize(
    "options",
    [
        {"formula": ["y ~ x + lag(y, 2)", "transition ~ x"]},
        {"formula": "y ~ cyclic(day, 7)", "autoregression": 2, "dwell": "negative_binomial"},
    ],
)
def test_rows_with_covariates_lags_and_gaps_equal_the_batch_filter(options):
    table = TABLE.drop([62, 63, 75]).drop(columns=["x"] * ("dwell" in options))
    idata = quick_fit(table[:60], time="day", **SHORT | options)
    live, parts = ph.online(idata), []
    for _, row in table[60:66].iterrows():
        parts.append(live.update(row))
    live = pickle.loads(pickle.dumps(live))
    parts += [live.update(table.iloc[66].to_dict()), live.update(table[67:])]
    np.testing.assert_allclose(np.concatenate(parts), batch(idata, table)[60:], atol=1e-10)
    assert live.score == pytest.approx(ph.score(idata, table[60:], continues=True))
    settings = {"future": {"x": [0.5, 1, 2]} if "x" in table else None, "random_seed": 0}
    found, expected = live.forecast(3, **settings), ph.forecast(idata, 3, data=table, **settings)
    for name in ("y", "probability"):
        np.testing.assert_allclose(found[name], expected[name])
    np.testing.assert_array_equal(found["time"], expected["time"])


def test_each_individual_goes_on_from_its_own_end_and_a_new_one_starts_afresh():
    table = pd.DataFrame(
        {"id": np.repeat(list("abc"), 30), "t": np.tile(range(30), 3), "y": Y[:90]}
    )
    is_old = (table["t"] < 20) & (table["id"] != "c")
    options = {"individual": "id", "time": "t", "formula": "y ~ (1 | id)"}
    idata = quick_fit(table[is_old], **SHORT | options)
    live, expected = ph.online(idata), batch(idata, table)
    for rows in (~is_old & (table["t"] < 25), table["t"] >= 25):
        new = table[rows].sample(frac=1, random_state=0)
        found = live.update(new)
        np.testing.assert_allclose(found, expected[new.index.values], atol=1e-10)
        assert found["individual"].values.tolist() == new["id"].tolist()
    expected = ph.forecast(idata, 1, data=table, sequence=0)["probability"]
    np.testing.assert_allclose(live.forecast(1, individual="a")["probability"], expected)
    with pytest.raises(ValueError, match="No data have been seen"):
        live.forecast(1, individual="z")


@pytest.mark.parametrize(
    ("emission", "y"),
    [("categorical", np.array(["lo", "hi"])[STATES[:70]]), ("mvnormal", np.c_[Y, X][:70])],
)
def test_one_label_or_one_vector_is_one_step(emission, y):
    live = ph.online(idata := quick_fit(y[:60], emission, **SHORT))
    parts = [live.update(value) for value in y[60:]]
    np.testing.assert_allclose(np.concatenate(parts), batch(idata, y)[60:], atol=1e-10)
    assert parts[-1]["time"].item() == 69


def test_a_refused_value_changes_nothing():
    counts = np.random.default_rng(0).poisson(1 + 6 * STATES[:62])
    live = ph.online(idata := quick_fit(counts[:60], "poisson", **SHORT))
    live.update(counts[60])
    for wrong in (-1, 2.5, np.inf, [3, -1]):
        with pytest.raises(ValueError, match=r"counts|finite"):
            live.update(wrong)
    np.testing.assert_allclose(live.update(counts[61]), batch(idata, counts)[61:])


@pytest.mark.parametrize("one_by_one", [True, False])
def test_a_state_that_has_underflowed_can_still_come_back(one_by_one):
    y, matrix = np.repeat([0.0, 20, 0], [5, 5, 8]), np.array([[0.9, 0.1], [0, 1]])
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        ph.HiddenMarkov("y", matrix, pm.Normal.dist(mu), initial="uniform", observed=y[:10])
    live = ph.online(point_posterior(mu=[0, 20]), model=model)
    found = np.concatenate([*map(live.update, y[10:] if one_by_one else [y[10:]])])
    expected = forward(stats.norm.logpdf(y[:, None], [0, 20]), matrix)[0][10:]
    np.testing.assert_allclose(found, expected, atol=1e-10)
    assert found[-1, 0] > 0.99


def test_a_users_model_takes_its_covariates_by_name_and_can_be_pickled():
    with pm.Model() as model:
        x, mu, b = pm.Data("x", X[:30]), pm.Normal("mu", shape=2), pm.Normal("b")
        stay = pm.math.sigmoid(1 + b * x)[:, None, None]
        matrices = stay * np.eye(2) + (1 - stay) * (1 - np.eye(2))
        emission = pm.Normal.dist(mu + b * x[:, None])
        ph.HiddenMarkov(
            "y", matrices, emission, initial="uniform", time_varying=True, observed=Y[:30]
        )
    live = ph.online(point_posterior(2, mu=[0, 3], b=0.7), model=model)
    first = live.update({"y": Y[30], "x": X[30]})
    rest = (live := pickle.loads(pickle.dumps(live))).update({"y": Y[31:40], "x": X[31:40]})
    matrices = np.array([oracles.sticky(2, stay) for stay in expit(1 + 0.7 * X[:41])])
    tables = stats.norm.logpdf(Y[:40, None], [0, 3] + 0.7 * X[:40, None])
    laws = forward(tables, matrices[:40])[0]
    np.testing.assert_allclose(np.concatenate([first, rest]), laws[30:])
    ahead = live.forecast(1, future={"x": X[40:41]})
    np.testing.assert_allclose(ahead["probability"][0], laws[-1] @ matrices[40])
    with pytest.raises(ValueError, match="no column 'x'"):
        live.update(1.0)
