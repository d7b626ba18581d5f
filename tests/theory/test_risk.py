import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import point_posterior, quick_fit

P, Q = np.array([[0.6, 0.4], [0.7, 0.3]]), oracles.sticky(3, 0.8)


def on_a_lattice(masses, matrices, length):
    """Sum over every combination of the cells in which each state has these masses."""
    laws = []
    for mass, matrix in zip(masses, matrices, strict=True):
        law = np.linalg.matrix_power(matrix, 500)[0] * mass
        for _ in range(length - 1):
            law = (law @ matrix)[..., None, :] * mass
        laws.append(law.sum(axis=-1))
    return np.abs(laws[0] - laws[1]).sum()


@pytest.mark.parametrize("length", [1, 2, 3])
def test_normal_and_heavy_tailed_emissions(length):
    edges = np.r_[-np.inf, -40, -20, -12, -8, np.linspace(-6, 9, 220), 11, 14, 20, 40, np.inf][
        :, None
    ]
    masses = [
        np.diff(law.cdf(edges), axis=0)
        for law in (stats.norm([0, 4], [1, 0.7]), stats.t(3, [0, 2, 4]))
    ]
    a = ph.HiddenMarkov.dist(P, pm.Normal.dist([0, 4], [1, 0.7]))
    found = ph.marginal_distance(
        a, ph.HiddenMarkov.dist(Q, pm.StudentT.dist(3, mu=[0, 2, 4])), length
    )
    assert float(found) == pytest.approx(on_a_lattice(masses, (P, Q), length), abs=1e-3)
    assert found["mcse"] == 0


@pytest.mark.parametrize("length", [1, 2, 3])
def test_counts(length):
    masses = [stats.poisson(rates).pmf(np.arange(70)[:, None]) for rates in ([2, 20], [1, 5, 22])]
    a = ph.HiddenMarkov.dist(P, pm.Poisson.dist([2, 20]))
    b = ph.HiddenMarkov.dist(Q, pm.Poisson.dist([1, 5, 22]))
    assert float(ph.marginal_distance(a, b, length)) == pytest.approx(
        on_a_lattice(masses, (P, Q), length), abs=1e-4
    )


def shifted_normal_distance(shift, length):
    return 2 * (2 * stats.norm.cdf(shift * np.sqrt(length) / 2) - 1)


@pytest.mark.parametrize("length", [1, 2, 3])
@pytest.mark.parametrize(("sd", "shift"), [(1e-6, 0.05), (1, 1.0), (1e6, 4.0)])
def test_far_apart_states_in_any_units(length, sd, shift):
    means = np.array([0, 1000, 1e6])
    a, b = (ph.HiddenMarkov.dist(Q, pm.Normal.dist(sd * (means + s), sd)) for s in (0, shift))
    expected = shifted_normal_distance(shift, length)
    assert float(ph.marginal_distance(a, b, length)) == pytest.approx(expected, abs=1e-3)


def test_jumps_and_poles_and_large_counts():
    def distance(a, b):
        return float(ph.marginal_distance(*(ph.HiddenMarkov.dist([[1.0]], [x]) for x in (a, b)), 1))

    assert distance(pm.Uniform.dist(0, 1), pm.Uniform.dist(0.25, 1.25)) == pytest.approx(
        0.5, abs=1e-3
    )
    crossing = 0.5 * np.log(2)
    expected = 2 * (stats.gamma(0.5, scale=0.5).cdf(crossing) - stats.gamma(0.5).cdf(crossing))
    assert distance(pm.Gamma.dist(0.5, 1), pm.Gamma.dist(0.5, 2)) == pytest.approx(
        expected, abs=1e-3
    )
    assert distance(pm.Poisson.dist(1e8), pm.Poisson.dist(1e8 + 1e4)) == pytest.approx(
        shifted_normal_distance(1, 1), abs=1e-3
    )


@pytest.mark.parametrize(("channels", "length"), [(2, 2), (0, 5)])
def test_simulation_reports_its_error(channels, length):
    def dist(mean):
        emission = pm.MvNormal.dist([[mean, 0]], np.eye(2)) if channels else pm.Normal.dist([mean])
        return ph.HiddenMarkov.dist([[1.0]], emission)

    found = ph.marginal_distance(dist(0.0), dist(0.3), length)
    assert 0 < found["mcse"] < 0.003
    assert abs(found - shifted_normal_distance(0.3, length)) < 4 * found["mcse"]


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_risk_of_a_draw_is_its_distance(length):
    y, _ = oracles.normal_series(0, [0, 3, 6], 200, stay=0.8)
    idata = quick_fit(y, max_states=5, draws=20)
    truth = ph.HiddenMarkov.dist(Q, pm.Normal.dist([0, 3, 6]))
    risk = ph.marginal_risk(idata, truth, length)
    for index in (0, 9, 19):
        draw = idata.posterior.isel(chain=1, draw=index)
        dist = ph.HiddenMarkov.dist(
            draw["transition"].values, pm.Normal.dist(draw["mu"].values, draw["sigma"].values)
        )
        assert float(risk[1, index]) == pytest.approx(
            float(ph.marginal_distance(dist, truth, length)), abs=1e-3
        )


def test_random_parameters_are_refused():
    with pm.Model():
        random = ph.HiddenMarkov.dist(P, pm.Normal.dist(pm.Normal("mu", shape=2)))
    with pytest.raises(ValueError, match="fixed parameters"):
        ph.marginal_distance(random, random)


def test_mixing_rate_and_the_theorems_conditions():
    y, _ = oracles.normal_series(0, [0, 4], 500, stay=0.7)
    with pm.Model():
        emission = pm.Normal.dist(pm.Normal("mu", shape=2))
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.full((2, 2), 3.0)), emission, observed=y)
        idata = point_posterior(P=P, mu=[0, 4])
        assert ph.mixing_rate(idata).item() == pytest.approx(1 / (1 - 0.6 - 0.3))
        assert ph.check_assumptions(idata).loc["rate", "value"] == pytest.approx(
            500 ** (-1 / 6) * np.log(500)
        )
    right = ph.check_assumptions(quick_fit(y, "mixture", n_states=2))["holds"]
    assert right[["floor", "full rank", "linear independence", "tails", "truncation"]].all()
    heavy = np.random.default_rng(0).standard_cauchy(500)
    wrong = ph.check_assumptions(quick_fit(heavy, n_states=2))["holds"]
    assert not wrong[["floor", "full rank", "tails", "rate"]].any()
    assert not ph.check_assumptions(quick_fit(y, max_states=4, transition_prior=8))["holds"][
        "linear independence"
    ]
