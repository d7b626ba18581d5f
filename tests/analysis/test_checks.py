import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import point_posterior, quick_fit

P = oracles.sticky(2, 0.9)
STATES = oracles.simulate_states(np.random.default_rng(0), P, 1500)


def with_mass(rng, values, *masses):
    return np.where(rng.random(len(values)) < 0.3, rng.choice(masses, len(values)), values)


SERIES = {
    "gamma": lambda rng: with_mass(rng, rng.gamma(3, 1 + 5 * STATES), 0),
    "beta": lambda rng: with_mass(rng, rng.beta(2 + 8 * STATES, 5), 0, 1),
    "zero_inflated_poisson": lambda rng: with_mass(rng, rng.poisson(2 + 6 * STATES), 0),
    "bernoulli": lambda rng: rng.random(len(STATES)) < 0.1 + 0.7 * STATES,
    "vonmises": lambda rng: rng.vonmises(3.1 - 2 * STATES, 9 - 8 * STATES),
}


def assert_standard_normal(residuals):
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(residuals).max() < 4.5
    assert float(residuals.std()) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("emission", SERIES)
def test_residuals_of_point_masses_counts_and_angles_are_standard_normal(emission):
    idata = quick_fit(SERIES[emission](np.random.default_rng(1)), emission, n_states=2, draws=10)
    for kind in ("forecast", "ordinary"):
        assert_standard_normal(ph.pseudo_residuals(idata, kind, random_seed=2))


def test_each_channel_of_a_users_model_has_its_own_kind_of_residual():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"angle": SERIES["vonmises"](rng), "count": rng.poisson(1 + 4 * STATES)})
    table["censored"] = rng.normal(STATES).clip(-0.25, 1.25)
    with pm.Model():
        emission = ph.Channels(
            pm.VonMises.dist([3.1, 1.1], [9, 1]),
            pm.Poisson.dist([1, 5]),
            pm.Censored.dist(pm.Normal.dist([0, 1]), -0.25, 1.25),
        )
        ph.HiddenMarkov("y", P, emission, observed=table)
        residuals = ph.pseudo_residuals(point_posterior(unused=0), random_seed=2)
    for channel in table:
        assert_standard_normal(residuals.sel(channel=channel))


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
@pytest.mark.parametrize("form", ["blank", "dropped and reversed"])
def test_arviz_takes_the_terms_of_a_series_with_a_gap(form):
    y = pd.Series(oracles.normal_series(0, [0, 3], 120)[0], pd.date_range("2020", periods=120))
    y.iloc[5] = np.nan
    idata = quick_fit(y if form == "blank" else y.dropna()[::-1], n_states=2)
    before = ph.viterbi(idata)
    options = {"progressbar": False, "random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    pm.sample_posterior_predictive(idata, ph.model_of(idata), extend_inferencedata=True, **options)
    result = ph.compute_log_likelihood(ph.compute_log_likelihood(idata))
    places = az.loo_pit(result)["y"]
    assert places.size == az.loo(result).n_data_points == 119
    ranks = (y.rank() / 120)[places.indexes["time"]]  # a fresh series ignores a step's neighbours
    assert abs(places.values - ranks).mean() < 0.08
    xr.testing.assert_equal(ph.viterbi(result), before)


def test_predictive_sampling_in_place_leaves_a_result_whole():
    y = pd.Series(oracles.normal_series(0, [0, 3], 60)[0], pd.date_range("2020", periods=60))
    idata = quick_fit(y.drop(y.index[5]), n_states=2, autoregression=1, draws=3)
    before = ph.state_probabilities(idata)
    pm.sample_posterior_predictive(
        idata,
        ph.model_of(idata),
        progressbar=False,
        extend_inferencedata=True,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    xr.testing.assert_equal(ph.state_probabilities(idata), before)
    result = ph.compute_log_likelihood(idata)
    assert result.posterior_predictive.indexes["time"].equals(y.index.delete([0, 5, 6]))


def test_terms_that_would_pass_the_limit_are_those_of_fewer_draws(monkeypatch):
    idata = quick_fit(ph.datasets.load_nile(), n_states=2, draws=800, chains=2)
    whole = ph.compute_log_likelihood(idata).log_likelihood["y"]
    monkeypatch.setattr("pymc_hmm_overfit.analysis.checks.MAX_RESULT_BYTES", whole.nbytes // 2)
    with pytest.warns(UserWarning, match="1 in 8"):
        thinned = ph.compute_log_likelihood(idata)
    assert list(thinned.posterior["draw"]) == list(range(0, 800, 8))
    np.testing.assert_allclose(thinned.log_likelihood["y"], whole[:, ::8])
