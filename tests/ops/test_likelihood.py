import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from tests import oracles
from tests.helpers import INTERPRETED

INPUTS = [pt.dmatrix(), pt.dtensor3(), pt.dvector(), pt.lvector()]


def test_kernel_matches_scan_matches_enumeration():
    op = ForwardBackward(3)
    by_scan = pytensor.function(INPUTS, op.definition(*INPUTS), mode=INTERPRETED)
    by_kernel = pytensor.function(INPUTS, op(*INPUTS))
    from_python = pytensor.function(INPUTS, op(*INPUTS), mode="FAST_COMPILE")
    models = [oracles.random_model(seed, harsh) for seed in range(80) for harsh in (False, True)]
    for model in (model for model in models if len(model[2]) == 3):
        values = (*model[:3], np.cumsum([0, *model[3]]))
        scan = by_scan(*values)
        assert scan[0] == pytest.approx(oracles.enumerated_log_likelihood(*model))
        for kernel in (by_kernel(*values), from_python(*values)):
            for ours, theirs, scale in zip(kernel, scan, (1, 1, *model[1:3]), strict=True):
                np.testing.assert_allclose(ours * scale, theirs * scale, atol=1e-9)
    impossible = (np.array([[-np.inf, 0, 0]]), np.eye(3)[None], np.eye(3)[0], [0, 1])
    assert by_scan(*impossible)[0] == by_kernel(*impossible)[0] == -np.inf


@pytest.mark.parametrize(
    ("shapes", "bounds", "message"),
    [
        ([(4, 2), (1, 3, 3), (3,)], [0, 4], "number of states"),
        ([(4, 3), (2, 3, 3), (3,)], [0, 4], "one matrix per step"),
        ([(4, 3), (1, 3, 3), (3,)], [0, 5], "lengths"),
        ([(4, 3), (1, 3, 3), (3,)], [0, 6, 4], "lengths"),
    ],
)
def test_wrong_shapes_never_reach_the_kernel(shapes, bounds, message):
    function = pytensor.function(INPUTS, ForwardBackward(3)(*INPUTS))
    with pytest.raises(ValueError, match=message):
        function(*map(np.ones, shapes), bounds)
