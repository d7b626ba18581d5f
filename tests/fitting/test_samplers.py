"""The samplers against each other, and against a reference posterior."""

import arviz as az
import numpy as np
import pymc as pm

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.samplers import gibbs
from tests import oracles
from tests.helpers import quick_fit

Y, _ = oracles.normal_series(0, [0, 4], 120)


def assert_same_posterior(first, second, names):
    a, b = (
        az.summary(idata, var_names=names, kind="all", round_to="none") for idata in (first, second)
    )
    for statistic in ("mean", "sd"):
        error = np.hypot(a[f"mcse_{statistic}"], b[f"mcse_{statistic}"])
        assert (abs(a[statistic] - b[statistic]) <= 4.5 * error).all()


def test_gibbs_and_nuts_agree():
    """The benchmarks make this comparison for every family and part."""
    options = {"initial": "stationary", "lengths": [10] * 12, "tune": 400}
    fits = [
        quick_fit(1e6 * Y, n_states=2, sampler=sampler, draws=draws, **options)
        for sampler, draws in [("gibbs", 3000), ("nuts", 700)]
    ]
    assert_same_posterior(*fits, list(fits[0].posterior))


def test_tempering_and_gibbs_agree():
    options = {"n_states": 2, "initial": "stationary", "lengths": [10] * 12, "draws": 2000}
    fits = [quick_fit(Y, sampler=sampler, **options) for sampler in ("gibbs", "tempering")]
    assert_same_posterior(*fits, ["mu", "sigma", "transition"])
    statistics = fits[1].sample_stats
    assert (statistics["round_trips"] > 10).all()
    assert 0.4 < statistics["swap_rate"].min() <= statistics["swap_rate"].max() < 0.9


def test_posteriordb_reference_posterior():
    y = oracles.reference_data("stan_hmm_example")["y"]
    reference = oracles.reference_data("stan_ref_posteriors")
    with pm.Model():
        P = pm.Dirichlet("P", np.ones((2, 2)))
        mu = pm.Normal("mu", [3, 10], transform=pm.distributions.transforms.ordered)
        ph.HiddenMarkov("y", P, pm.Normal.dist(mu), observed=y)
        idata = pm.sample(2000, chains=2, random_seed=1, progressbar=False)
    found = az.summary(idata, var_names=["P", "mu"], round_to="none")
    error = np.hypot(found["mcse_mean"].values, reference["mcse_mean"].values)
    assert (abs(found["mean"].values - reference["mean"].values) < 4 * error).all()
    np.testing.assert_allclose(found["sd"], reference["sd"], rtol=0.06)


def test_interrupting_keeps_the_draws_so_far(monkeypatch):
    options = {"max_states": 2, "thin": 1, "cores": 1}
    sweep, calls = gibbs.Batch.sweep, []

    def counted(batch):
        calls.append(batch)
        if len(calls) > limit:
            raise KeyboardInterrupt
        return sweep(batch)

    monkeypatch.setattr(gibbs.Batch, "sweep", counted)
    limit = np.inf
    whole = quick_fit(Y, **options).posterior["mu"]
    limit = 2 * len(calls) - 140
    np.testing.assert_array_equal(quick_fit(Y, **options).posterior["mu"], whole[:, :60])
