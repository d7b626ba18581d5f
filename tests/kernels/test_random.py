import numba
import numpy as np
import pytest
from scipy import stats

from pymc_hmm_overfit.kernels.random import dirichlet, truncated_gamma


@numba.njit
def gammas(rng, shape, upper):
    return np.array([truncated_gamma(rng, shape, upper) for _ in range(5000)])


@numba.njit
def dirichlets(rng, concentration):
    return [dirichlet(rng, concentration) for _ in range(5000)]


@pytest.mark.parametrize("shape", [0.2, 0.9, 1.0, 3.0, 400.0])
@pytest.mark.parametrize("share", [1e-6, 0.1, 0.3, 0.9, 1.0])
def test_truncated_gamma_has_the_conditional_law(shape, share):
    law = stats.gamma(shape)
    draws = gammas(np.random.default_rng(1), shape, law.ppf(share))
    assert stats.kstest(law.cdf(draws) / share, "uniform").pvalue > 1e-4


def test_dirichlet_has_beta_marginals():
    draws = np.array(dirichlets(np.random.default_rng(1), np.array([0.3, 2.0, 5.0])))
    assert stats.kstest(draws[:, 0], stats.beta(0.3, 7).cdf).pvalue > 1e-3


def test_sparse_dirichlet_stays_on_the_simplex_near_its_vertices():
    draws = np.array(dirichlets(np.random.default_rng(1), np.full(10, 1e-3)))
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    assert np.median(draws.max(axis=1)) > 0.999
