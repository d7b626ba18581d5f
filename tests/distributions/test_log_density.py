import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.testing import assert_no_rvs
from pytensor.scan.op import Scan
from scipy import stats

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from tests import oracles
from tests.helpers import INTERPRETED, point_posterior

P = np.array([[0.7, 0.3], [0.2, 0.8]])
HALVES = np.full(2, 0.5)
MEANS = np.array([0.0, 2.0])


def observed_logp(y, transition, emission, **options):
    with pm.Model() as model:
        ph.HiddenMarkov("y", transition, emission, observed=y, **options)
    assert not model.free_RVs
    return model.logp().eval(mode="FAST_COMPILE")


def normal_table(y):
    return np.nan_to_num(stats.norm(MEANS).logpdf(np.reshape(y, (-1, 1))))


def gradient_check(model, step=1e-6, **tolerance):
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = pm.blocking.DictToArrayBijection.map(model.initial_point()).data
    point += np.random.default_rng(0).normal(0, 0.01, size=point.size)
    value, gradient = function(point)
    assert np.isfinite(value)
    expected = oracles.finite_differences(lambda x: function(x)[0], point, step)
    np.testing.assert_allclose(gradient, expected, **(tolerance or {"atol": 1e-6}))


@pytest.mark.parametrize(
    ("initial", "law"), [("uniform", HALVES), ("stationary", [0.4, 0.6]), ([0, 1], [0, 1])]
)
@pytest.mark.parametrize("y", [[0.3], [0.3, 1.0], [0.1, np.nan, 2.0], [np.nan, np.nan]])
def test_matches_enumeration(initial, law, y):
    expected = oracles.enumerated_log_likelihood(normal_table(y), P, law)
    for emission in (pm.Normal.dist(MEANS), [pm.Normal.dist(mean) for mean in MEANS]):
        assert observed_logp(y, P, emission, initial=initial) == pytest.approx(expected, abs=1e-12)


def test_one_state_is_independent_data():
    found = observed_logp([0.5, 1.5], [[1.0]], pm.Normal.dist([1.0]))
    assert found == pytest.approx(2 * stats.norm.logpdf(0.5))


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan, 4],
        [1, None, 4],
        np.array([1, np.nan, 4], "float32"),
        np.ma.array([1, -7, 4], mask=[0, 1, 0]),
        pd.Series([1, pd.NA, 4], dtype="Int64", index=pd.date_range("2020", periods=3)),
        pd.DataFrame({"count": [1, np.nan, 4]}),
        xr.DataArray([1, np.nan, 4], dims="day"),
        pytensor.shared(np.array([1, np.nan, 4])),
    ],
)
def test_a_gap_in_counts_of_any_container_squares_the_matrix(y):
    first, last = stats.poisson([1, 5]).pmf([[1], [4]])
    expected = np.log((HALVES * first) @ P @ P @ last)
    assert observed_logp(y, P, pm.Poisson.dist([1, 5])) == pytest.approx(expected)


def test_an_unsized_dist_scores_any_length_and_any_batch():
    y = np.random.default_rng(0).normal(size=(3, 4))
    logp = pm.logp(ph.HiddenMarkov.dist(P, pm.Normal.dist(MEANS)), y)
    assert_no_rvs(logp)
    expected = [oracles.enumerated_log_likelihood(normal_table(row), P, HALVES) for row in y]
    np.testing.assert_allclose(logp.eval(), expected)


def test_each_series_of_a_batch_can_have_its_own_parameters():
    rng = np.random.default_rng(0)
    y, matrices = rng.normal(size=(3, 4)), rng.dirichlet([1, 1], size=(3, 2))
    shifts = rng.normal(size=(3, 1))
    found = observed_logp(y + shifts, matrices, pm.Normal.dist(MEANS + shifts[..., None]))
    parts = zip(map(normal_table, y), matrices, [HALVES] * 3, strict=True)
    assert found == pytest.approx(sum(oracles.enumerated_log_likelihood(*p) for p in parts))


def test_sequences_add_up():
    parts = np.split(np.random.default_rng(0).normal(size=54), [1, 4])
    expected = sum(oracles.log_space_forward(normal_table(y), P, HALVES) for y in parts)
    for order in (parts, parts[::-1]):
        lengths = [len(y) for y in order]
        found = observed_logp(np.concatenate(order), P, pm.Normal.dist(MEANS), lengths=lengths)
        assert found == pytest.approx(expected)


def test_time_varying_matrices_regression_and_known_states_together():
    rng = np.random.default_rng(0)
    y, trend, matrices = rng.normal(size=5), rng.normal(size=5), rng.dirichlet([1, 1], size=(5, 2))
    table = normal_table(y - trend)
    table[1, 0] = table[4, 1] = -np.inf
    options = {"time_varying": True, "lengths": [2, 3], "known_states": [-1, 1, -1, -1, 0]}
    found = observed_logp(y, matrices, pm.Normal.dist(MEANS + trend[:, None]), **options)
    assert found == pytest.approx(
        oracles.enumerated_log_likelihood(table, matrices, HALVES, [2, 3])
    )


def test_missing_channels_leave_the_others_in_the_likelihood():
    y = np.array([[0.1, 1], [np.nan, 3], [np.nan, np.nan], [2.0, np.nan]])
    table = normal_table(y[:, 0]) + np.nan_to_num(stats.poisson([1, 4]).logpmf(y[:, 1:]))
    found = observed_logp(y, P, ph.Channels(pm.Normal.dist(MEANS), pm.Poisson.dist([1, 4])))
    assert found == pytest.approx(oracles.enumerated_log_likelihood(table, P, HALVES))


@pytest.mark.parametrize("last", [[2.0, 1.0], [2.0, np.nan]])
def test_mvnormal_sums_out_missing_channels(last):
    y, cov = np.array([[0.1, 1], [np.nan, np.nan], last]), np.array([[1, 0.6], [0.6, 2]])
    table = np.zeros((3, 2))
    for t, state in [(0, 0), (0, 1), (2, 0), (2, 1)]:
        seen = ~np.isnan(y[t])
        law = stats.multivariate_normal(np.full(seen.sum(), MEANS[state]), cov[seen][:, seen])
        table[t, state] = law.logpdf(y[t, seen])
    found = observed_logp(y, P, pm.MvNormal.dist(np.outer(MEANS, [1, 1]), cov))
    assert found == pytest.approx(oracles.enumerated_log_likelihood(table, P, HALVES))


def test_an_unreachable_best_state_gives_the_exact_value():
    cycle = 0.8 * np.eye(3) + 0.2 * np.roll(np.eye(3), 1, axis=1)
    found = observed_logp([0, 20], cycle, pm.Normal.dist([0, 10, 20], 0.1), initial=[1, 0, 0])
    assert found == pytest.approx(np.log(0.2) + stats.norm(0, 0.1).logpdf([0, 10]).sum(), rel=1e-14)


def test_an_outlier_gives_the_exact_value():
    y = np.append(np.random.default_rng(0).normal(size=500), 1e4)
    expected = oracles.log_space_forward(normal_table(y), P, HALVES)
    assert observed_logp(y, P, pm.Normal.dist(MEANS)) == pytest.approx(expected, rel=1e-13)


def test_an_absorbing_state_has_a_finite_gradient_and_can_make_data_impossible():
    with pm.Model() as model:
        leave, p = pm.Beta("leave", 2, 2), pm.Beta("p", 2, 2)
        emission = pm.Bernoulli.dist(pt.stack([p, 0.0]))
        ph.HiddenMarkov("y", [[1 - leave, leave], [0, 1]], emission, observed=[1, 1, 0, 0])
    gradient_check(model)
    dist = ph.HiddenMarkov.dist([[0.5, 0.5], [0, 1]], pm.Bernoulli.dist([1, 0]))
    assert pm.logp(dist, [1, 0, 1]).eval() == -np.inf


@pytest.mark.parametrize("sd", [0.03, 100])
def test_gradient_survives_densities_far_from_one(sd):
    _, states = oracles.normal_series(0, [0, 1], 2000)
    y = sd * np.random.default_rng(0).normal(states[:, None], size=(2000, 6))
    with pm.Model() as model:
        mu = pm.Normal("mu", [[0], [1]], shape=(2, 6))
        emission = pm.MvNormal.dist(sd * mu, sd**2 * np.eye(6))
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.ones((2, 2))), emission, observed=y)
    gradient_check(model, 1e-5, atol=1e-3)


def test_gradient_through_a_batch_with_gaps_and_a_stationary_start():
    y = np.array([[1.0, np.nan, 0.2], [np.nan, 3.0, 0.5]])
    with pm.Model() as model:
        emission = pm.Gamma.dist(pm.LogNormal("alpha", [0, 1]), 1)
        matrices = pm.Dirichlet("P", np.ones((2, 2, 2)))
        ph.HiddenMarkov("y", matrices, emission, initial="stationary", observed=y)
    gradient_check(model)


def test_sparse_prior_draws_have_a_finite_log_density():
    matrices = np.random.default_rng(0).dirichlet(np.full(10, 1e-3), size=(100, 10))
    blank = pt.tensor(shape=(100, 10, 10))
    dist = ph.HiddenMarkov.dist(blank, pm.Normal.dist(np.arange(10)), initial="stationary")
    assert np.isfinite(pm.logp(dist, np.arange(10.0)).eval({blank: matrices})).all()


@pytest.fixture(scope="module")
def small_model():
    with pm.Model() as model:
        emission = pm.Normal.dist(pm.Normal("mu", MEANS))
        ph.HiddenMarkov("y", pm.Dirichlet("P", 1 + P), emission, observed=[0.1, 2.3, 1.1, -0.4])
    return model


def test_value_and_gradient_come_from_one_kernel_node(small_model):
    function = pm.compile(small_model.value_vars, [small_model.logp(), small_model.dlogp()])
    ops = [node.op for node in function.maker.fgraph.apply_nodes]
    assert sum(isinstance(op, ForwardBackward) for op in ops) == 1
    assert not any(isinstance(op, Scan) for op in ops)


def test_the_graph_to_compile_does_not_grow_with_the_data():
    def n_nodes(n_steps):
        with pm.Model() as model:
            emission = pm.Laplace.dist(pm.Normal("mu", MEANS), 1)
            ph.HiddenMarkov("y", P, emission, observed=np.linspace(0, 1, n_steps))
        return len(pm.compile(model.value_vars, model.dlogp()).maker.fgraph.apply_nodes)

    assert n_nodes(100) == n_nodes(10_000)


def test_hessian_matches_finite_differences(small_model):
    point = small_model.initial_point()
    slope = small_model.compile_dlogp([small_model["mu"]], mode=INTERPRETED)
    expected = oracles.finite_differences(lambda mu: slope(point | {"mu": mu}), point["mu"])
    hessian = small_model.compile_d2logp([small_model["mu"]], negate_output=False, mode=INTERPRETED)
    np.testing.assert_allclose(hessian(point), expected, atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda dist: dist, ph.Channels])
@pytest.mark.parametrize("kind", ["censored", "custom"])
def test_emissions_whose_density_pymc_derives(kind, wrap):
    y = np.array([0.5, 2.0, 0.7])
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=2)
        if kind == "censored":
            emission = pm.Censored.dist(pm.Normal.dist(mu), 0.5, None)
            table = np.vstack([stats.norm(MEANS).logcdf(0.5), normal_table(y[1:])])
        else:
            emission = pm.CustomDist.dist(
                mu, dist=lambda m, size: pm.Normal.dist(m, size=size).exp()
            )
            table = stats.lognorm(1, scale=np.exp(MEANS)).logpdf(y[:, None])
        ph.HiddenMarkov("y", P, wrap(emission), observed=y[:, None])
    found = model.compile_logp(mode=INTERPRETED)({"mu": np.array(MEANS, float)})
    assert found == pytest.approx(oracles.enumerated_log_likelihood(table, P, HALVES))
    smoothed = ph.state_probabilities(point_posterior(mu=MEANS), model=model)
    np.testing.assert_allclose(smoothed, oracles.enumerated_marginals(table, P, HALVES))


def test_data_of_another_length_can_be_swapped_in():
    with pm.Model() as model:
        y, lengths = pm.Data("data", [0.1, 2.0]), pm.Data("lengths", [2])
        series = ph.HiddenMarkov("y", P, pm.Normal.dist(MEANS), observed=y, lengths=lengths)
        logp = model.compile_logp()
        pm.set_data({"data": [0.5, 1.0, 2.5], "lengths": [1, 2]})
    table = normal_table([0.5, 1.0, 2.5])
    assert logp({}) == pytest.approx(oracles.enumerated_log_likelihood(table, P, HALVES, [1, 2]))
    assert pm.draw(series).shape == (3,)
