"""Forecasts, against a plain forward pass that goes on through missing values."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_hmm_overfit as ph
from tests.analysis import by_hand
from tests.analysis.by_hand import LATER, OPTIONS, TRAINING
from tests.helpers import point_posterior, quick_fit, repeated

FUTURE = pd.DataFrame({"id": np.repeat(["ann", "bob", "cy"], 3), "x": np.linspace(-3, 8, 9) % 5})


def future_for(model):
    return FUTURE if model is by_hand.with_formulas else None


def extended(table, name):
    return pd.concat([table[table["id"] == name], FUTURE[FUTURE["id"] == name]], ignore_index=True)


@pytest.mark.parametrize("data", [None, LATER], ids=["training", "new"])
@pytest.mark.parametrize("model", OPTIONS)
def test_every_individuals_probabilities_are_exact(model, data):
    idata, table = by_hand.fitted(model), TRAINING if data is None else data
    found = ph.forecast(idata, 3, sequence=None, future=future_for(model), data=data)
    assert found["individual"].values.tolist() == table["id"].unique().tolist()
    for name, last_day in table.groupby("id")["day"].max().items():
        own = found.sel(individual=name)
        expected = by_hand.expected(model, idata, extended(table, name))["predicted"]
        np.testing.assert_allclose(own["probability"], expected.mean(axis=0)[-3:], atol=1e-9)
        assert own["time"].values.tolist() == [last_day + 1, last_day + 2, last_day + 3]


@pytest.mark.parametrize("model", OPTIONS)
def test_simulated_values_follow_their_predictive_laws(model):
    idata = repeated(by_hand.fitted(model), 400)
    found = ph.forecast(idata, 3, future=future_for(model), data=LATER, random_seed=1)
    (draw,), rows = by_hand.each_draw(repeated(idata, 1)), extended(LATER, "cy")
    places = []
    for values in found["y"].values.reshape(400, 3, -1)[:150]:
        rows.loc[len(rows) - 3 :, ["y", "n"][: values.shape[1]]] = values
        places.append(by_hand.recursions(model, draw, rows)["place"][-3:])
    assert stats.kstest(np.ravel(places), "uniform").pvalue > 0.01
    np.testing.assert_allclose(
        found["state"][0].mean("draw"), found["probability"][:, 1], atol=0.08
    )


@pytest.mark.parametrize(
    "model", [by_hand.with_formulas, by_hand.with_a_lag, by_hand.autoregressive]
)
def test_without_noise_each_value_is_the_mean_given_its_states_and_its_past(model):
    idata = repeated(by_hand.fitted(model), 12)
    name = "y_sigma" if model is by_hand.with_formulas else "sigma"
    draw, rows = by_hand.each_draw(idata)[0], extended(LATER, "cy")
    idata.posterior[name] = xr.full_like(idata.posterior[name], 1e-5)
    found = ph.forecast(idata, 3, future=future_for(model), data=LATER, random_seed=1)
    for values, states in zip(found["y"].values[0], found["state"].values[0], strict=True):
        rows.loc[len(rows) - 3 :, "y"] = y = values.reshape(3, -1)[:, 0]
        cells = 2 * states[1:] + states[:-1] if model is by_hand.autoregressive else states[1:]
        np.testing.assert_allclose(y[1:], model(draw, rows).means[[-2, -1], cells], atol=1e-4)


def test_a_missing_or_needless_future_is_refused():
    with pytest.raises(ValueError, match=r"future of \['x'\]"):
        ph.forecast(by_hand.fitted(by_hand.with_formulas), 3)
    with pytest.raises(ValueError, match="3 rows, but 4"):
        ph.forecast(by_hand.fitted(by_hand.with_formulas), 4, future=FUTURE)
    with pytest.raises(ValueError, match="only for the covariates"):
        ph.forecast(by_hand.fitted(by_hand.plain), 3, future=FUTURE)


@pytest.mark.parametrize("centred_inside", [False, True])
def test_a_centred_covariate_has_its_effect_or_is_refused(centred_inside):
    values, idata = np.arange(6.0), point_posterior(b=[2, 2])
    with pm.Model():
        x = pm.Data("x", values)
        mu = pm.Normal("b", shape=2) * (x - (x.mean() if centred_inside else 2.5))[:, None]
        emission = pm.Normal.dist(mu, 1e-3)
        ph.HiddenMarkov("y", np.full((2, 2), 0.5), emission, observed=2 * (values - 2.5))
        if centred_inside:
            with pytest.raises(ValueError, match=r"x\.mean\(\)"):
                ph.forecast(idata, 2, future={"x": [10, 20]})
        else:
            found = ph.forecast(idata, 2, future={"x": [10, 20]})
            np.testing.assert_allclose(found["y"][0, 0], [15, 35], atol=0.01)


def test_a_users_model_goes_on_from_new_data_and_for_every_series():
    P, y = np.array([[0.7, 0.3], [0.2, 0.8]]), np.array([[0.0, -9], [0, 9]])
    idata = point_posterior(mu=[-9, 9])
    with pm.Model():
        ph.HiddenMarkov("y", P, pm.Normal.dist(pm.Normal("mu", shape=2)), observed=y[0])
        np.testing.assert_allclose(ph.forecast(idata, 1, data=y[1])["probability"][0], P[1])
    with pm.Model(coords={"animal": ["elk", "deer"]}):
        emission = pm.Normal.dist(pm.Normal("mu", shape=2))
        ph.HiddenMarkov("y", P, emission, observed=y, dims=("animal", "day"))
        found = ph.forecast(idata, 1, sequence=None)["probability"]
    np.testing.assert_allclose(found.sel(individual=["elk", "deer"], step=1), P)


@pytest.mark.parametrize(
    "times", [pd.date_range("2001", periods=63, freq="MS"), 1990 + np.arange(63) / 12]
)
def test_future_rows_are_matched_by_their_times(times):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"when": times, "x": np.arange(63) % 3 * 10.0})
    training = table[:60].assign(y=rng.normal(table["x"][:60], 0.1))
    idata = quick_fit(training, time="when", formula="y ~ x", n_states=1)
    found = ph.forecast(idata, 3, future=table[::-1], random_seed=1)["y"].mean(["chain", "draw"])
    np.testing.assert_allclose(found, [0, 10, 20], atol=0.2)
    with pytest.raises(ValueError, match="no row for when"):
        ph.forecast(idata, 3, future=table[:3])
