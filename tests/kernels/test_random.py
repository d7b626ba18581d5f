import numba
import numpy as np
import pytest
from scipy import stats

from pymc_hmm_overfit.kernels import random
from pymc_hmm_overfit.kernels.random import dirichlet, new_streams, truncated_gamma


def streams(count=1):
    return new_streams(np.random.default_rng(1), count)


@numba.njit
def gammas(rng, shape, upper):
    return np.array([truncated_gamma(rng, shape, upper) for _ in range(5000)])


@numba.njit
def dirichlets(rng, concentration):
    return [dirichlet(rng, concentration) for _ in range(5000)]


def test_each_stream_is_numpys_sfc64_and_goes_on_where_it_stopped():
    ours, seeds = streams(3), np.random.default_rng(1).integers(2**63, size=3)
    expected = [np.random.Generator(np.random.SFC64(seed)).random(1000) for seed in seeds]
    found = np.hstack([random.uniforms(ours, 400), random.uniforms(ours, 600)])
    np.testing.assert_array_equal(found, expected)


def test_normal_variates_have_the_right_body_and_tails_and_are_independent():
    draws = random.normals(streams(2), 200_000)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-3
    beyond = int((abs(draws) > 3.5).sum())
    assert stats.binomtest(beyond, draws.size, 2 * stats.norm.sf(3.5)).pvalue > 1e-3
    assert abs(np.corrcoef([*draws[:, 1:], draws[0, :-1]]) - np.eye(3)).max() < 0.01


@pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 3.0, 1e6])
def test_gamma_variates(shape):
    (draws,) = random.gammas(streams(), np.full((1, 100_000), shape))
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [0.2, 0.9, 1.0, 3.0, 400.0])
@pytest.mark.parametrize("share", [1e-6, 0.1, 0.3, 0.9, 1.0])
def test_truncated_gamma_has_the_conditional_law(shape, share):
    law = stats.gamma(shape)
    draws = gammas(streams()[0], shape, law.ppf(share))
    assert stats.kstest(law.cdf(draws) / share, "uniform").pvalue > 1e-4


def test_dirichlet_has_beta_marginals():
    draws = np.array(dirichlets(streams()[0], np.array([0.3, 2.0, 5.0])))
    assert stats.kstest(draws[:, 0], stats.beta(0.3, 7).cdf).pvalue > 1e-3


def test_sparse_dirichlet_stays_on_the_simplex_near_its_vertices():
    draws = np.array(dirichlets(streams()[0], np.full(10, 1e-3)))
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    assert np.median(draws.max(axis=1)) > 0.999
