"""Log-likelihoods and state probabilities that other software and books report."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from statsmodels.tsa.regime_switching.tests import results

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.draws.fitted import read_fit
from tests.helpers import INTERPRETED, point_posterior, quick_fit
from tests.oracles import reference_data


def two_states(stay_first, leave_second):
    return [[stay_first, 1 - stay_first], [leave_second, 1 - leave_second]]


def model_of(y, transition, emission, **options):
    with pm.Model() as model:
        ph.HiddenMarkov("y", transition, emission, observed=y, **options)
    return model


def log_likelihood(*arguments, **options):
    return model_of(*arguments, **options).logp().eval(mode="FAST_COMPILE")


def maximum(model, start):
    """Climb the log-likelihood of a model whose one free variable is flat."""
    function = model.logp_dlogp_function(ravel_inputs=True, mode=INTERPRETED)
    function.set_extra_values({})
    result = minimize(lambda x: [-part for part in function(x)], start, jac=True)
    return -result.fun, result.x


def switching(leave_first, leave_second):
    a, b = pt.sigmoid(leave_first), pt.sigmoid(leave_second)
    return pt.stack([pt.stack([1 - a, a], axis=-1), pt.stack([b, 1 - b], axis=-1)], axis=-2)


def test_earthquakes():
    P = [
        [0.9546243, 0.0244426, 0.02093313],
        [0.04976679, 0.8993673, 0.05086592],
        [0, 0.196642, 0.80335799],
    ]
    emission = pm.Poisson.dist([13.14573, 19.72101, 29.71437])
    found = log_likelihood(ph.datasets.load_earthquakes(), P, emission, initial="stationary")
    assert found == pytest.approx(-329.4603, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "rates", "expected"),
    [
        ("earthquakes", [15, 26], -342.3183),
        ("earthquakes", [11, 14, 20, 30], -327.8316),
        ("fetal_lamb", [0.05, 0.5, 3.4], -166.4879),
    ],
)
def test_poisson_maxima(name, rates, expected):
    k = len(rates)
    with pm.Model() as model:
        free = pm.Flat("free", shape=k * k + k)
        P = pt.special.softmax(free[k:].reshape((k, k)), axis=1)
        y = (
            ph.datasets.load_earthquakes()
            if name == "earthquakes"
            else reference_data(name)["count"]
        )
        ph.HiddenMarkov("y", P, pm.Poisson.dist(pt.exp(free[:k])), initial="stationary", observed=y)
    rng = np.random.default_rng(0)
    starts = [np.append(np.log(rates), 3 * np.eye(k) + rng.normal(size=(k, k))) for _ in range(4)]
    assert max(maximum(model, start)[0] for start in starts) == pytest.approx(expected, abs=1e-4)


def test_fetal_lamb():
    y, emission = reference_data("fetal_lamb")["count"], pm.Poisson.dist([0.25636541, 3.11475432])
    found = log_likelihood(y, two_states(0.98872128, 0.31033853), emission, initial="stationary")
    assert found == pytest.approx(-177.5188, abs=1e-4)


def test_federal_funds_and_statas_state_probabilities():
    emission = pm.Normal.dist([3.70877, 9.556793], 2.107562)
    model = model_of(
        ph.datasets.load_fedfunds(),
        two_states(0.9820939, 0.0503587),
        emission,
        initial="stationary",
    )
    assert model.logp().eval(mode=INTERPRETED) == pytest.approx(-508.63592, abs=1e-4)
    reference = pd.read_csv(files(results) / "results_predict_fedfunds.csv")
    for kind, column in {"predicted": "p", "filtered": "f", "smoothed": "sm"}.items():
        found = ph.state_probabilities(point_posterior(unused=0), kind, model=model)
        np.testing.assert_allclose(found.sel(state=0), reference[f"const_{column}1"], atol=1e-5)


def test_nile_with_an_absorbing_state():
    with pm.Model() as model:
        free = pm.Flat("free", shape=5)
        emission = pm.Normal.dist(100 * free[:2], pt.exp(free[2:4]))
        y = ph.datasets.load_nile()
        ph.HiddenMarkov("y", switching(free[4], -np.inf), emission, initial=[1, 0], observed=y)
    found, free = maximum(model, [11, 8, 5, 5, -3])
    assert found == pytest.approx(-629.8045, abs=1e-4)
    np.testing.assert_allclose(100 * free[:2], [1097.15, 850.76], atol=0.01)


def test_depmix_speed():
    trials = reference_data("speed")
    y, lengths = trials[["rt", "corr"]], trials.groupby("sequence").size()
    emission = ph.Channels(
        pm.Normal.dist([5.52, 6.39], [0.202, 0.24]), pm.Bernoulli.dist([0.528, 0.902])
    )
    found = log_likelihood(y, two_states(0.899, 0.084), emission, initial=[0, 1], lengths=lengths)
    assert found == pytest.approx(-296.115107102, abs=1e-6)


def assert_fit_reproduces(idata, published, log_likelihood, tolerance=1e-4, **stored):
    """Check each published value against its 99% interval, and the likelihood at them all."""
    for name, value in published.items():
        draws = idata.posterior[name].values.reshape(-1, *np.shape(value))
        errors = np.angle(np.exp(1j * (draws - value))) if name == "angle_mu" else draws - value
        low, high = np.quantile(errors, [0.005, 0.995], axis=0)
        assert ((low <= 0) & (high >= 0)).all(), name
    point = idata.isel(chain=[0], draw=[0], missing_dims="ignore").copy(deep=True)
    for name, value in (published | stored).items():
        point["posterior"][name].values[0, 0] = value
    found = read_fit(point).log_likelihoods()[0]
    assert found == pytest.approx(log_likelihood, abs=tolerance)


def two_state_fit(y, emission="normal", **options):
    return quick_fit(y, emission, n_states=2, draws=1000, thin=1, **options)


def off_diagonal(first, second):
    return np.array([[0, first], [second, 0]])


def test_fit_of_federal_funds_with_a_switching_lag():
    rate = ph.datasets.load_fedfunds()
    idata = two_state_fit(rate, formula="y ~ lag(y, 1)", shared="sigma", initial="stationary")
    intercepts, slopes = np.array([0.724457, -0.0988764]), np.array([0.7631424, 1.061174])
    published = {
        "mu_Intercept": intercepts,
        "mu_lag(y, 1)": slopes,
        "sigma": 0.6915759,
        "transition": two_states(0.6378175, 0.1306295),
    }
    assert_fit_reproduces(idata, published, -264.71069, mu=intercepts + slopes * rate[:-1].mean())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnknownMarkWarning")
def test_fit_of_hamiltons_gnp():
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

    idata = two_state_fit(rgnp, autoregression=4, shared=["sigma", "phi"], initial="stationary")
    published = {
        "mu": [-0.358811, 1.163516],
        "sigma": np.exp(-0.262658),
        "phi": [0.013486, -0.057521, -0.246983, -0.212923],
        "transition": two_states(0.754673, 0.095915),
    }
    assert_fit_reproduces(idata, published, -181.26339)


def test_fit_of_speed_with_the_previous_payoff():
    """Only the maximum is published. The parameters are those at which a search finds it."""
    trials = reference_data("speed")
    idata = two_state_fit(
        trials,
        {"rt": "normal", "corr": "bernoulli"},
        individual="sequence",
        formula="transition ~ lag(Pacc, 1)",
        initial="estimated",
    )
    published = {
        "rt_mu": [5.5217, 6.3937],
        "rt_sigma": [0.2029, 0.2374],
        "corr_p": [0.5257, 0.9043],
        "transition_Intercept": off_diagonal(-4.2184, 3.376),
        "transition_lag(Pacc, 1)": off_diagonal(9.12, -15.813),
    }
    typical = trials.groupby("sequence")["Pacc"].shift().mean()
    logits = published["transition_Intercept"] + typical * published["transition_lag(Pacc, 1)"]
    stored = {"transition": softmax(logits, 1), "initial": [0, 1]}
    assert_fit_reproduces(idata, published, -248.972219, **stored)


def test_fit_of_elk():
    tracks = reference_data("elk")
    water = (tracks["dist_water_m"] - tracks["dist_water_m"].mean()) / tracks["dist_water_m"].std()
    idata = two_state_fit(
        tracks.assign(water=water),
        {"step_km": "gamma", "angle": "vonmises"},
        individual="id",
        formula="transition ~ water",
        initial="estimated",
    )
    # The chance of a zero is not published. There is one, in about 500 steps of state 0.
    mu, sigma = np.array([0.3521, 3.3381]), np.array([0.3745, 4.3107])
    published = {
        "step_km_mu": mu,
        "step_km_sigma": sigma,
        "angle_mu": [-2.9914, 0.1363],
        "angle_kappa": [0.5929, 0.2198],
        "transition_Intercept": off_diagonal(-2.0369, -0.7010),
        "transition_water": off_diagonal(-0.3664, 1.0588),
        "initial": [0.3113, 0.6887],
    }
    typical = water[tracks[["step_km", "angle"]].notna().any(axis=1)].mean()
    logits = published["transition_Intercept"] + typical * published["transition_water"]
    stored = {"step_km_alpha": (mu / sigma) ** 2, "step_km_psi": [0.998, 1 - 1e-12]}
    assert_fit_reproduces(
        idata, published, -1884.7466, 1e-3, transition=softmax(logits, 1), **stored
    )
