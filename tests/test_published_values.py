"""Log-likelihoods and state probabilities that other software and books report."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.optimize import minimize

import pymc_hmm_overfit as ph
from tests.helpers import point_posterior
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
    function = model.logp_dlogp_function(ravel_inputs=True)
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
        y = reference_data(name)["count"]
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
    assert model.logp().eval() == pytest.approx(-508.63592, abs=1e-4)
    reference = reference_data("fedfunds_ref_probs")
    for kind in ("predicted", "filtered", "smoothed"):
        found = ph.state_probabilities(point_posterior(unused=0), kind, model=model)
        np.testing.assert_allclose(found.sel(state=0), reference[f"{kind}_low"], atol=1e-5)


def test_federal_funds_with_a_switching_lag():
    rate = ph.datasets.load_fedfunds().to_numpy()
    emission = pm.Normal.dist(
        [0.724457, -0.0988764] + rate[:-1, None] * [0.7631424, 1.061174], 0.6915759
    )
    found = log_likelihood(
        rate[1:], two_states(0.6378175, 0.1306295), emission, initial="stationary"
    )
    assert found == pytest.approx(-264.71069, abs=1e-4)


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

    payoff = np.roll(trials["Pacc"].to_numpy(), 1)
    with pm.Model() as model:
        free = pm.Flat("free", shape=10)
        P = switching(free[0] + free[1] * payoff, free[2] + free[3] * payoff)
        emission = ph.Channels(
            pm.Normal.dist(free[4:6], pt.exp(free[6:8])), pm.Bernoulli.dist(logit_p=free[8:])
        )
        ph.HiddenMarkov(
            "y", P, emission, initial=[0, 1], lengths=lengths, time_varying=True, observed=y
        )
    assert maximum(model, [-2, 0, -2, 0, 5.5, 6.4, -1.5, -1.5, 0, 2])[0] == pytest.approx(
        -248.972219, abs=1e-4
    )


def test_elk():
    tracks = reference_data("elk")
    water = (
        (tracks["dist_water_m"] - tracks["dist_water_m"].mean()) / tracks["dist_water_m"].std()
    ).to_numpy()
    with pm.Model() as model:
        free = pm.Flat("free", shape=15)
        mean, sd, kappa = pt.exp(free[:2]), pt.exp(free[2:4]), pt.exp(free[4:6])
        emission = ph.Channels(
            pm.HurdleGamma.dist(pt.sigmoid(free[6:8]), mu=mean, sigma=sd),
            pm.VonMises.dist(free[8:10], kappa),
        )
        ph.HiddenMarkov(
            "y",
            switching(free[10] + free[11] * water, free[12] + free[13] * water),
            emission,
            initial=[pt.sigmoid(free[14]), pt.sigmoid(-free[14])],
            lengths=tracks.groupby("id", sort=False).size(),
            time_varying=True,
            observed=tracks[["step_km", "angle"]],
        )
    found, free = maximum(
        model, [*np.log([0.4, 3, 0.4, 4, 0.5, 0.3]), 5, 5, -3, 0, -2, 0, -1, 0, 0]
    )
    assert found == pytest.approx(-1884.7466, abs=1e-3)
    np.testing.assert_allclose(free[10:14], [-2.0369, -0.3664, -0.7010, 1.0588], atol=2e-3)
