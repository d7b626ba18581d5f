import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.order.threshold import count_groups
from tests import oracles
from tests.helpers import best_order, posterior_mean, quick_fit

Y, STATES = oracles.normal_series(0, [0, 3, 6], 600)


def observations(emission, states, rng):
    if emission == "normal":
        return rng.normal(3.0 * states)
    if emission == "poisson":
        return rng.poisson(np.array([2, 9, 20])[states]).astype(float)
    if emission == "categorical":
        return (
            np.where(rng.random(len(states)) < 0.75, states, rng.integers(5, size=len(states)))
            * 1.0
        )
    return rng.normal(2.0 * np.eye(3)[states]) @ np.triu(np.ones((3, 3)))


@pytest.mark.parametrize("emission", ["normal", "poisson", "categorical", "mvnormal"])
@pytest.mark.parametrize("order", [1, 3])
def test_each_family_with_gaps_and_several_sequences(emission, order):
    rng = np.random.default_rng(order)
    y = observations(emission, STATES % order, rng)
    y[rng.random(y.shape) < 0.1] = np.nan
    result = ph.order_posterior(quick_fit(np.split(y, [1, 250]), emission, max_states=5))
    assert result["probability"].sel(order=order) > 0.6
    assert result["probability"].sum() == pytest.approx(1)
    assert result["n_states"].dims == ("chain", "draw")
    assert result["n_states"].median() == order


@pytest.mark.parametrize("emission", ["normal", "mvnormal"])
def test_units_change_neither_the_order_nor_the_states(emission):
    y = observations(emission, STATES, np.random.default_rng(0))
    fits = [quick_fit(x, emission, max_states=5) for x in (y, y * 1e-6, y * 1e6, y + 1e9)]
    orders = [ph.order_posterior(idata)["probability"] for idata in fits]
    states = [
        ph.state_probabilities(ph.reduce(i, random_seed=1, draws=300, progressbar=False))
        for i in fits
    ]
    for order, probabilities in zip(orders[1:], states[1:], strict=True):
        np.testing.assert_allclose(order, orders[0], atol=0.02)
        np.testing.assert_allclose(probabilities, states[0], atol=0.03)


@pytest.mark.parametrize("emission", ["normal", "mvnormal"])
@pytest.mark.parametrize("sd", [0.4, 0.7, 1.0, 2.0])
def test_rounding_adds_no_states(emission, sd):
    y, _ = oracles.normal_series(1, [0.3, 0.3 + 6 * sd], 2000, sds=sd)
    assert best_order(quick_fit(np.round(y), emission, max_states=6)) == 2


def test_repeated_values_collapse_no_standard_deviation():
    y = np.random.default_rng(0).normal(3, size=240)
    y[100:140] = 5.0
    assert quick_fit(y, max_states=4).posterior["sigma"].min() > 0.02


def test_an_outlier_gets_a_state_and_spares_the_others():
    y, _ = oracles.normal_series(2, [0, 3], 500)
    reduced = ph.reduce(
        quick_fit(np.append(y, 1e4), max_states=5), random_seed=1, progressbar=False
    )
    np.testing.assert_allclose(posterior_mean(reduced, "mu"), [0, 3, 1e4], atol=0.2)
    np.testing.assert_allclose(posterior_mean(reduced, "sigma")[:2], 1, atol=0.1)


def test_levels_far_apart_keep_their_own_noise():
    y, states = oracles.normal_series(3, [0, 1000], 200, stay=0.5)
    reduced = ph.reduce(quick_fit(y, max_states=6), random_seed=1, progressbar=False)
    np.testing.assert_allclose(posterior_mean(reduced, "sigma"), [1, 1], atol=0.2)
    np.testing.assert_array_equal(ph.state_probabilities(reduced), np.eye(2)[states])


def test_many_short_sequences_that_start_alike_add_no_states():
    rng = np.random.default_rng(0)
    states = np.maximum.accumulate(rng.random((400, 5)) < [0, 0.2, 0.2, 0.2, 0.2], axis=1)
    idata = quick_fit(list(rng.normal(3.0 * states)), max_states=4)
    assert best_order(idata) == 2
    assert posterior_mean(ph.reduce(idata, random_seed=1, progressbar=False), "initial")[0] > 0.97


def test_mass_at_the_largest_order_asks_for_more_states():
    with pytest.warns(ph.TooFewStatesWarning, match="Raise `max_states`"):
        ph.order_posterior(quick_fit(Y, max_states=2))


@pytest.mark.parametrize("emission", ["normal", "mixture", "translated"])
def test_skewed_noise_makes_states_but_no_regimes(emission):
    _, states = oracles.normal_series(4, [0, 1], 1000)
    y = 3 * states + np.random.default_rng(0).gamma(1.5, size=1000)
    idata = quick_fit(y, emission, max_states=6)
    assert best_order(idata, "regimes") == 2
    if emission != "normal":
        assert ph.order_posterior(idata).attrs["method"] == "regimes"


def test_overdispersed_counts_make_no_regimes():
    _, states = oracles.normal_series(5, [0, 1], 1000)
    y = np.random.default_rng(0).negative_binomial(3, np.array([0.6, 0.2])[states])
    assert best_order(quick_fit(y, "discrete", max_states=4)) == 2


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.ConvergenceWarning")
@pytest.mark.parametrize(
    ("emission", "noise"),
    [
        (pm.Normal.dist, "standard_normal"),
        (lambda mu, sigma: pm.StudentT.dist(1, mu=mu, sigma=sigma), "standard_cauchy"),
        (pm.Gumbel.dist, "gumbel"),
    ],
)
def test_a_users_model_of_any_family(emission, noise):
    """The draws suit normal noise. Under the last two noises, a normal law needs more states."""
    draws = quick_fit(Y + 6 * STATES, max_states=6, draws=40).posterior
    idata = az.from_dict({"posterior": {name: draws[name].values for name in draws}})
    y = 9 * STATES + getattr(np.random.default_rng(1), noise)(size=len(Y))
    with pm.Model():
        mu, sigma = pm.Normal("mu", shape=6), pm.HalfNormal("sigma", shape=6)
        ph.HiddenMarkov(
            "y", pm.Dirichlet("transition", np.ones((6, 6))), emission(mu, sigma), observed=y
        )
        assert best_order(idata) == best_order(idata, "regimes") == 3
    by_normals = best_order(quick_fit(y, max_states=12), adjust=False)
    assert (by_normals > 3) == (noise != "standard_normal")


def paper_rule(stationary, parameters, u, c):
    kept = [j for j, mass in enumerate(stationary) if mass >= u * c]
    groups = []
    for j in kept:
        near = {
            i
            for i in kept
            if stationary[i] * ((parameters[j] - parameters[i]) ** 2).sum() <= u * c**0.5
        }
        touching = [group for group in groups if group & near]
        groups = [group for group in groups if not group & near] + [near.union(*touching)]
    return len(groups)


def test_threshold_counts_match_the_rule_written_with_sets():
    rng = np.random.default_rng(0)
    stationary, parameters = rng.dirichlet(np.ones(6), size=600), rng.normal(size=(600, 6, 2))
    expected = [paper_rule(*draw, 0.05, 2.0) for draw in zip(stationary, parameters, strict=True)]
    assert len(set(expected)) > 3
    np.testing.assert_array_equal(count_groups(stationary, parameters, 0.05, 2.0), expected)


def test_threshold_in_the_papers_study_and_its_choices():
    y = np.random.default_rng(0).normal(
        4.0 * oracles.simulate_states(np.random.default_rng(1), [[0.6, 0.4], [0.7, 0.3]], 1000)
    )
    idata = quick_fit(y, max_states=2, transition_prior=3, priors={"sigma": 1})
    with pytest.warns(ph.TooFewStatesWarning):
        result = ph.order_posterior(idata, "threshold")
    assert result["probability"].sel(order=2) > 0.9
    assert result.attrs == pytest.approx(
        {
            "u": float(ph.marginal_risk(idata).mean()),
            "c": np.log(1000) ** 0.5,
            "method": "threshold",
        }
    )
    by_rate = ph.order_posterior(idata, "threshold", u="rate", c="sqrt_log_n_over_k")
    assert by_rate.attrs["u"] == pytest.approx((1000 / np.log(1000)) ** (-2 / 12))
    assert by_rate.attrs["c"] == pytest.approx(np.log(1000) ** 0.5 / 2)
    assert ph.order_posterior(idata, "threshold", u=1.0)["probability"].sel(order=0) == 1
