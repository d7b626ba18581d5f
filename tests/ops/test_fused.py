import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import ancestors
from scipy import stats

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.ops.fused import FusedForwardBackward
from tests import oracles

P, Y = oracles.sticky(3, 0.7), np.array([0, 3, np.nan, 1, 2000])
LAWS = {
    "normal": (lambda x: pm.Normal.dist(x[0], x[1, 0]), lambda x: stats.norm(x[0], x[1, 0]).logpdf),
    "poisson": (lambda x: pm.Poisson.dist(x[0]), lambda x: stats.poisson(x[0]).logpmf),
    "student": (
        lambda x: pm.StudentT.dist(x[2], mu=x[0], sigma=x[1]),
        lambda x: stats.t(x[2], x[0], x[1]).logpdf,
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_kernel_and_definition_match_scipy_and_finite_differences(law):
    ours, theirs = LAWS[law]
    x, point = pt.tensor(shape=(3, 3)), np.array([[0.5, 2, 1500], [300, 1, 2], [1.5, 4, 1e3]])
    logp = pm.logp(ph.HiddenMarkov.dist(P, ours(x), lengths=[2, 3]), pt.constant(Y))

    def expected(x):
        table = np.nan_to_num(theirs(x)(Y[:, None]))
        return oracles.enumerated_log_likelihood(table, P, np.full(3, 1 / 3), [2, 3])

    function = pytensor.function([x], [logp, pt.grad(logp, x)], mode="FAST_COMPILE")
    value, gradient = function(point)
    assert value == pytest.approx(expected(point), rel=1e-12)
    slopes = oracles.finite_differences(expected, point, 1e-5)
    np.testing.assert_allclose(gradient, slopes, atol=1e-6, rtol=1e-6)

    nodes = [v.owner for v in ancestors([logp]) if v.owner and hasattr(v.owner.op, "core_op")]
    (node,) = [node for node in nodes if isinstance(node.op.core_op, FusedForwardBackward)]
    both = [*node.outputs, *node.op.core_op.definition(*node.inputs)]
    results = pytensor.function([x], both, mode="FAST_COMPILE")(point)
    for by_kernel, by_definition in zip(results[:4], results[4:], strict=True):
        np.testing.assert_allclose(by_kernel, by_definition, atol=1e-12)


def test_parameters_out_of_range_and_a_rate_of_zero():
    rates = pt.tensor(shape=(3,))
    logp = pm.logp(ph.HiddenMarkov.dist(P, pm.Poisson.dist(rates)), [0, 3, 0])
    function = pm.compile([rates], [logp, pt.grad(logp, rates)], mode="FAST_COMPILE")
    assert all(np.isfinite(result).all() for result in function([0, 1, 2]))
    assert function([-1, 1, 2])[0] == -np.inf
