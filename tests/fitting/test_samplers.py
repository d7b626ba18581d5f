"""The samplers against the PyMC model, against each other and against simulation."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.fitting.samplers import gibbs
from tests import calibration, oracles
from tests.helpers import quick_fit

Y, STATES = oracles.normal_series(0, [0, 4], 120)
RNG = np.random.default_rng(0)
PAIRS = np.column_stack([Y, RNG.normal(Y / 2)])
PAIRS[::7, 0] = PAIRS[::11, 1] = np.nan
DATA = {
    "normal": np.round(Y),
    "poisson": RNG.poisson(2 + 8 * STATES),
    "categorical": np.digitize(Y, [1, 3]),
    "mvnormal": PAIRS,
    "mixture": Y,
    "translated": Y,
    "discrete": RNG.poisson(2 + 8 * STATES),
}


@pytest.mark.parametrize("emission", DATA)
def test_draws_have_the_models_variables_and_its_likelihood(emission):
    idata = quick_fit(DATA[emission], emission, n_states=2, lengths=[20, 100], draws=10)
    model = ph.build_model(DATA[emission], emission=emission, n_states=2, lengths=[20, 100])
    assert {variable.name for variable in model.unobserved_RVs} == set(idata.posterior)
    point = idata.posterior.isel(chain=1, draw=7)
    terms = [
        pm.logp(model["y"], model.rvs_to_values[model["y"]], warn_rvs=False),
        *model.deterministics,
    ]
    values = pm.compile(model.free_RVs, terms, mode="FAST_COMPILE", on_unused_input="ignore")(
        *(point[rv.name].values for rv in model.free_RVs)
    )
    assert values[0] == pytest.approx(float(idata.sample_stats["loglik"][1, 7]))
    for variable, value in zip(model.deterministics, values[1:], strict=True):
        np.testing.assert_allclose(value, point[variable.name], atol=1e-9)


def assert_same_posterior(first, second, names):
    a, b = (
        az.summary(idata, var_names=names, kind="all", round_to="none") for idata in (first, second)
    )
    for statistic in ("mean", "sd"):
        error = np.hypot(a[f"mcse_{statistic}"], b[f"mcse_{statistic}"])
        assert (abs(a[statistic] - b[statistic]) <= 4.5 * error).all()


@pytest.mark.parametrize(
    ("emission", "options"),
    [
        ("normal", {"initial": "stationary", "lengths": [10] * 12}),
        (
            "poisson",
            {
                "transition_prior": ph.TruncatedDirichlet.dist([0.5, 0.5], 0.08),
                "lengths": [10] * 12,
            },
        ),
        ("mvnormal", {"transition_prior": ph.ExponentialSimplex.dist(0.3, 2)}),
    ],
)
def test_gibbs_and_nuts_agree(emission, options):
    y = DATA[emission] * (1e6 if emission == "normal" else 1)
    fits = [
        quick_fit(y, emission, n_states=2, sampler=sampler, draws=draws, tune=400, **options)
        for sampler, draws in [("gibbs", 4000), ("nuts", 700)]
    ]
    assert_same_posterior(*fits, list(fits[0].posterior))


def test_tempering_and_gibbs_agree():
    options = {"n_states": 2, "initial": "stationary", "lengths": [10] * 12, "draws": 2000}
    fits = [quick_fit(Y, sampler=sampler, **options) for sampler in ("gibbs", "tempering")]
    assert_same_posterior(*fits, ["mu", "sigma", "transition"])
    statistics = fits[1].sample_stats
    assert (statistics["round_trips"] > 10).all()
    assert 0.4 < statistics["swap_rate"].min() <= statistics["swap_rate"].max() < 0.9


@pytest.mark.parametrize("case", calibration.CASES)
def test_simulation_based_calibration(case):
    for name, ranks in calibration.ranks(case, replicates=200).items():
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3, name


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
    whole, sweep = quick_fit(Y, max_states=2), gibbs.GibbsChain.sweep

    def interrupted(chain, *arguments):
        if chain.n_draws >= 60:
            raise KeyboardInterrupt
        sweep(chain, *arguments)

    monkeypatch.setattr(gibbs.GibbsChain, "round_length", 30)
    monkeypatch.setattr(gibbs.GibbsChain, "sweep", interrupted)
    np.testing.assert_array_equal(
        quick_fit(Y, max_states=2).posterior["mu"], whole.posterior["mu"][:, :60]
    )
