import numba
import numpy as np
import pytest

from pymc_hmm_overfit.kernels import simd


@numba.njit
def exp_and_log(rows, lanes):
    results, zero = np.empty((2, *rows.shape)), simd.full(lanes, 0.0)
    for i in range(len(rows)):
        simd.store(results, (0, i), simd.exp(simd.minimum(simd.load(rows, i, zero), 700.0)))
        simd.store(results, (1, i), simd.log(simd.load(rows, i, zero)))
    return results


@pytest.mark.parametrize("width", [3, 8])
def test_exp_and_log_match_numpy(width):
    rng = np.random.default_rng(0)
    special = [0, 1, 5e-324, 1e-310, 1.7e308, np.inf, -np.inf, -1, np.nan]
    spread = [np.exp(rng.uniform(-740, 709, 2000)), rng.uniform(-392, 700, 2000)]
    rows = np.resize(np.concatenate([special, *spread, rng.uniform(0.5, 2, 2000)]), (2003, width))
    exp, log = exp_and_log(rows, simd.lanes_for(width))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(exp, np.exp(np.fmin(rows, 700)), rtol=1e-15)
        np.testing.assert_allclose(log, np.log(rows), rtol=1e-15)
