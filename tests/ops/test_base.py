from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import get_mode
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.ops.base import KernelOp, graph_lock
from tests.helpers import INTERPRETED

Y = np.array([[0.1, 2.3, np.nan, -0.4], [1.0, 0.2, 3.0, 2.0]])
POINT = np.array([[0.3, -1.0], [0.5, 1.2], [0.0, 2.0]])


def value_and_gradient(y, emission=pm.Normal, **options):
    x = pt.tensor(shape=(3, 2))
    P = pt.special.softmax(x[:2], axis=1)
    dist = ph.HiddenMarkov.dist(P, emission.dist(x[2], 1), initial="stationary", **options)
    logp = pm.logp(dist, y).sum()
    return [x], [logp, pt.grad(logp, x)]


def holds(kind, outputs):
    ops = [variable.owner.op for variable in ancestors(outputs) if variable.owner]
    return any(isinstance(getattr(op, "core_op", op), kind) for op in ops)


def assert_agrees_with_the_kernel(inputs, outputs, y, **options):
    assert holds(Scan, outputs)
    assert not holds(KernelOp, outputs)
    found = pm.compile(inputs, outputs, mode=INTERPRETED, accept_inplace=True)(POINT)
    expected = pm.compile(*value_and_gradient(y, **options), mode="FAST_COMPILE")(POINT)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


@pytest.mark.parametrize("y", [Y[0], Y])
def test_the_switch_runs_the_scan_in_place_of_every_kernel(y):
    graph = value_and_gradient(y, lengths=[1, 3], kernel=False)
    assert_agrees_with_the_kernel(*graph, y, lengths=[1, 3])


def test_the_scan_checks_the_lengths():
    graph = value_and_gradient(Y[0], lengths=[1, 2], kernel=False)
    with pytest.raises(ValueError, match="`lengths`"):
        pm.compile(*graph, mode=INTERPRETED)(POINT)


@pytest.mark.parametrize(("mode", "emission"), [("PYTORCH", pm.Normal), ("MLX", pm.Laplace)])
def test_a_backend_without_a_kernel_gets_the_scan(mode, emission):
    graph = FunctionGraph(*value_and_gradient(Y[0], emission))
    get_mode(mode).optimizer.rewrite(graph)
    assert_agrees_with_the_kernel(graph.inputs, graph.outputs, Y[0], emission=emission)


def test_threads_that_hold_the_lock_leave_the_flags_alone():
    def work(n_steps):
        with graph_lock():
            dist = ph.HiddenMarkov.dist(np.eye(2), pm.Normal.dist([0, 1]), shape=n_steps)
            return pm.draw(dist, mode="FAST_COMPILE").size

    def flags():
        return pytensor.config.traceback__limit, pytensor.config.cxx, pytensor.config.mode

    before = flags()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 9))) == list(range(1, 9))
    assert flags() == before
