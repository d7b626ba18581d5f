import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles

A = np.array([0.3, 1.0, 4.0])


def test_truncated_draws_match_rejection_sampling():
    proposals = np.random.default_rng(0).dirichlet(A, size=200_000)
    expected = proposals[proposals.min(axis=1) >= 0.05]
    found = pm.draw(ph.TruncatedDirichlet.dist(A, 0.05, size=4000), random_seed=1)
    assert (stats.ks_2samp(found, expected).pvalue > 1e-3).all()


def test_exponential_draws_match_rejection_sampling():
    rng = np.random.default_rng(0)
    proposals = rng.dirichlet(np.ones(3), size=100_000)
    expected = proposals[np.log(rng.random(100_000)) < -0.2 * ((1 / proposals).sum(axis=1) - 9)]
    found = pm.draw(ph.ExponentialSimplex.dist(0.2, 3, shape=(4000, 3)), random_seed=1)
    assert (stats.ks_2samp(found, expected).pvalue > 1e-3).all()


def test_densities_up_to_their_constants():
    points = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0.01, 0.49, 0.5]])
    truncated = pm.logp(ph.TruncatedDirichlet.dist(A, 0.05), points).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(
        np.diff(truncated[:2]), np.diff(stats.dirichlet(A).logpdf(points[:2].T))
    )
    assert truncated[2] == -np.inf
    exponential = pm.logp(ph.ExponentialSimplex.dist(0.2, 3), points).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(exponential, -0.2 * (1 / points).sum(axis=1))


def test_the_transform_covers_the_support_with_the_right_jacobian():
    with pm.Model() as model:
        rows = ph.TruncatedDirichlet("P", A, lower=0.1, shape=(2, 3))
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))
    transform, inputs = model.rvs_to_transforms[rows], rows.owner.inputs

    def apply(method, x):
        return getattr(transform, method)(pm.math.constant(x), *inputs).eval(mode="FAST_COMPILE")

    np.testing.assert_allclose(apply("backward", np.array([50.0, 0])), [0.8, 0.1, 0.1])
    ratios = []
    for x in np.random.default_rng(0).normal(size=(2, 2)):
        np.testing.assert_allclose(apply("forward", apply("backward", x)), x)
        jacobian = oracles.finite_differences(lambda x: apply("backward", x)[:2], x)
        ratios.append(np.linalg.slogdet(jacobian)[1] - apply("log_jac_det", x))
    np.testing.assert_allclose(ratios, 0, atol=1e-6)


def test_hyperpriors_and_impossible_floors_are_refused():
    with pm.Model():
        scale = pm.HalfNormal("scale")
        with pytest.raises(ValueError, match="`a` cannot have a prior"):
            ph.TruncatedDirichlet("P", scale * A, 0.1)
        with pytest.raises(ValueError, match="`c` cannot have a prior"):
            ph.ExponentialSimplex("P", scale, 3)
    with pytest.raises(ValueError, match="below 1 / 3"):
        ph.TruncatedDirichlet.dist(A, 0.4)
