import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles

P, HALVES = np.array([[0.7, 0.3], [0.2, 0.8]]), np.full(2, 0.5)
TREND = np.linspace(1, 2, 4)[:, None]


def inflated(y, psi):
    return np.log((1 - psi) * (y == 0) + psi * stats.poisson(3).pmf(y))


LAWS = {
    "poisson": (
        lambda u: pm.Poisson.dist(pt.exp(u)),
        lambda y, u: stats.poisson.logpmf(y, np.exp(u)),
    ),
    "trend": (
        lambda u: pm.Normal.dist(u * TREND, 2),
        lambda y, u: stats.norm.logpdf(y, u * TREND, 2),
    ),
    "normal": (lambda u: pm.Normal.dist(u, u[0]), lambda y, u: stats.norm.logpdf(y, u, u[0])),
    "inflated": (lambda u: pm.ZeroInflatedPoisson.dist(u, 3), inflated),
    "half t": (
        lambda u: pm.HalfStudentT.dist(4, u),
        lambda y, u: stats.t.logpdf(y, 4, 0, u) + np.log(2),
    ),
    "censored": (
        lambda u: pm.Censored.dist(pm.Normal.dist(u), 0, None),
        lambda y, u: np.where(y == 0, stats.norm.logcdf(0, u), stats.norm.logpdf(y, u)),
    ),
    "mixture": (
        lambda u: pm.NormalMixture.dist([0.5, 0.5], u[:, None] * [1, -1], 1),
        lambda y, u: np.log(stats.norm.pdf(y, u) / 2 + stats.norm.pdf(y, -u) / 2),
    ),
    "truncated": (
        lambda u: pm.Truncated.dist(pm.Exponential.dist(scale=u), None, 2),
        lambda y, u: stats.truncexpon.logpdf(y, 2 / u, scale=u),
    ),
    "categorical": (
        lambda u: pm.Categorical.dist(pt.stack([1 - u, u], axis=-1)),
        lambda y, u: stats.bernoulli.logpmf(y, u),
    ),
}


@pytest.mark.parametrize(
    "names", [*([name] * 3 for name in LAWS), [*LAWS] * 2], ids=lambda x: x[-2]
)
def test_like_channels_keep_their_own_parameters_and_gaps(names):
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, np.nan], (2, 4, len(names)), p=[0.4, 0.4, 0.2])
    point, u = rng.uniform(0.1, 0.9, (2, len(names))), pt.tensor(shape=(2, len(names)))
    emission = ph.Channels(*(LAWS[name][0](u[:, i]) for i, name in enumerate(names)))
    logp = pm.logp(ph.HiddenMarkov.dist(P, emission), y).sum()

    def expected(u):
        terms = [LAWS[name][1](y[..., i, None], u[:, i]) for i, name in enumerate(names)]
        return sum(oracles.log_space_forward(table, P, HALVES) for table in np.nansum(terms, 0))

    value, gradient = pm.compile([u], [logp, pt.grad(logp, u)], mode="FAST_COMPILE")(point)
    assert value == pytest.approx(expected(point))
    np.testing.assert_allclose(gradient, oracles.finite_differences(expected, point), atol=1e-5)


@pytest.mark.parametrize("name", ["poisson", "trend", "categorical"])
def test_the_graph_does_not_grow_with_the_channels(name):
    def n_nodes(n_channels):
        u = pt.tensor(shape=(n_channels, 2))
        emission = ph.Channels(*(LAWS[name][0](u[i]) for i in range(n_channels)))
        logp = pm.logp(ph.HiddenMarkov.dist(P, emission), np.ones((4, n_channels)))
        return len(pm.compile([u], pt.grad(logp, u), mode="FAST_COMPILE").maker.fgraph.apply_nodes)

    assert n_nodes(27) == n_nodes(5)


def test_channels_may_differ_in_their_number_of_categories():
    few, many = np.array([[0.5, 0.5], [0.1, 0.9]]), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    emission = ph.Channels(*map(pm.Categorical.dist, [few, many, few]))
    found = pm.logp(ph.HiddenMarkov.dist(P, emission), [[1, 2, 0]]).eval(mode="FAST_COMPILE")
    assert found == pytest.approx(np.log(HALVES @ (few[:, 1] * many[:, 2] * few[:, 0])))
