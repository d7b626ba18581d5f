import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import softmax

import pymc_hmm_overfit as ph
from tests import oracles


@pytest.mark.parametrize("concentration", [1.0, 0.05, 1e-3])
def test_law_is_left_unchanged_by_a_step(concentration):
    matrices = np.random.default_rng(0).dirichlet(np.full(10, concentration), size=(4, 50, 10))
    blank = pt.dtensor4()
    laws = ph.stationary_distribution(blank).eval({blank: matrices})
    np.testing.assert_allclose(laws.sum(axis=-1), 1)
    np.testing.assert_allclose(np.einsum("...i,...ij->...j", laws, matrices), laws, atol=1e-14)


def test_a_chain_that_almost_never_moves_keeps_its_precision():
    np.testing.assert_allclose(ph.stationary_distribution([[1, 1e-200], [3e-200, 1]]), [0.75, 0.25])


def test_an_absorbing_state_takes_all_the_mass():
    np.testing.assert_array_equal(ph.stationary_distribution([[0.5, 0.5], [0, 1]]), [0, 1])


def test_several_laws_are_refused():
    with pytest.raises(ValueError, match="no unique stationary"):
        ph.stationary_distribution(np.eye(2))


@pytest.mark.parametrize("stickiness", [0, 40])
def test_gradient_matches_finite_differences(stickiness):
    rng = np.random.default_rng(0)
    point, weights = rng.normal(size=(3, 3)) + stickiness * np.eye(3), rng.normal(size=3)
    logits = pt.dmatrix()
    score = ph.stationary_distribution(pt.special.softmax(logits, axis=1)) @ weights
    expected = oracles.finite_differences(
        lambda x: ph.stationary_distribution(softmax(x, axis=1)) @ weights, point
    )
    found = pytensor.function([logits], pt.grad(score, logits))(point)
    np.testing.assert_allclose(found, expected, atol=1e-7)
