"""The stationary law of a transition matrix, for tensors and arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.nodes import solve_stationary
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.ops.base import KernelOp
from pymc_hmm_overfit.validation import check_probabilities, check_square


class Stationary(KernelOp):
    """The solution of ``law @ transition == law`` that sums to one."""

    gufunc_signature = "(k,k)->(k)"

    def make_node(self, *inputs: Any) -> Apply:
        """Take one (state, next_state) matrix."""
        transition = pt.as_tensor(inputs[0]).astype("float64")
        return Apply(self, [transition], [pt.dvector(shape=transition.type.shape[1:])])

    def definition(self, *inputs: TensorVariable) -> Sequence[TensorVariable]:
        """Return the law as the solution of a linear system."""
        (transition,) = inputs
        return [pt.linalg.solve((_generator(transition) + 1).T, pt.ones_like(transition[0]))]

    def build_kernel(self) -> Callable[..., Any]:
        """Return the subtraction-free solver."""
        return solve_stationary

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Return one entry per state."""
        return [input_shapes[0][1:]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Differentiate the linear system, scaled so that a chain that rarely moves keeps it."""
        (transition,), (law,), (cotangent,) = inputs, outputs, cotangents
        generator = _generator(transition)
        rate = pt.maximum(pt.diagonal(generator), 1e-300)
        centred = (cotangent - cotangent @ law) / rate
        potential = pt.linalg.solve(generator / rate[:, None] + law, centred)
        return [law[:, None] * (potential - potential[:, None])]


def _generator(transition: TensorVariable) -> TensorVariable:
    """Return ``I - transition``, with the diagonal found without cancellation."""
    moves = transition * (1 - pt.eye(transition.shape[0]))
    return pt.diag(moves.sum(axis=1)) - moves


def _check_unique(transition: Floats) -> None:
    """Check that some state can be reached from every state, which makes the law unique."""
    n_states = transition.shape[-1]
    reaches = (transition > 0) | np.eye(n_states, dtype=bool)
    for _ in range(n_states.bit_length()):
        reaches = reaches @ reaches
    if not reaches.all(axis=-2).any(axis=-1).all():
        raise ValueError(
            "`transition` has no unique stationary distribution, because some states can never "
            'reach each other. In place of initial="stationary", give "uniform" or a vector.'
        )


def stationary_distribution(P: ArrayLike | TensorVariable) -> Any:
    """Return the long-run share of time that a Markov chain spends in each state.

    Parameters
    ----------
    P : array_like or TensorVariable, shape (..., state, next_state)
        Transition matrices, with rows that sum to one.

    Returns
    -------
    ndarray or TensorVariable, shape (..., state)
        A differentiable tensor if ``P`` is a tensor, and otherwise an array.

    Examples
    --------
    >>> ph.stationary_distribution([[0.9, 0.1], [0.3, 0.7]])
    array([0.75, 0.25])
    """
    if isinstance(P, Constant):
        return pt.constant(stationary_distribution(P.data))
    if isinstance(P, Variable):
        check_square(P.type.shape)
        return Blockwise(Stationary())(P)
    transition = np.asarray(P, dtype=float)
    check_square(transition.shape)
    check_probabilities("transition", transition)
    _check_unique(transition)
    return stationary_laws(transition)
