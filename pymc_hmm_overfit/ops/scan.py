"""The definition of the log-likelihood: the forward algorithm as a ``pytensor.scan``."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

# Stands in for log(0) inside the recursion, where a true infinity would make gradients NaN.
_IMPOSSIBLE = -1e290


def _log(probability: TensorVariable) -> TensorVariable:
    positive = probability > 0
    return pt.where(positive, pt.log(pt.where(positive, probability, 1.0)), _IMPOSSIBLE)


def _log_sum(terms: TensorVariable) -> TensorVariable:
    best = disconnected_grad(terms.max(axis=0))
    return best + pt.log(pt.exp(terms - best).sum(axis=0))


def forward_scan(
    log_emission: TensorVariable,
    transition: TensorVariable,
    initial: TensorVariable,
    bounds: TensorVariable,
) -> TensorVariable:
    """Return the log-likelihood, with the states summed out.

    Parameters
    ----------
    log_emission : TensorVariable, shape (time, state)
    transition : TensorVariable, shape (1 or time, state, next_state)
    initial : TensorVariable, shape (state,)
    bounds : TensorVariable, shape (sequence + 1,)
        The first step of each sequence, then the number of steps.
    """

    def advance(
        density: TensorVariable,
        restarts: TensorVariable,
        which: TensorVariable,
        weight: TensorVariable,
        log_transition: TensorVariable,
        log_initial: TensorVariable,
    ) -> TensorVariable:
        moves = pt.where(restarts, log_initial, log_transition[which])
        return pt.specify_shape(_log_sum(weight[:, None] + moves) + density, weight.type.shape)

    steps = pt.arange(log_emission.shape[0])
    weights = pytensor.scan(
        advance,
        sequences=[
            pt.where(pt.isneginf(log_emission), _IMPOSSIBLE, log_emission),
            pt.zeros_like(steps)[bounds[:-1]].set(1),
            steps % transition.shape[0],
        ],
        outputs_info=[pt.zeros_like(initial) - pt.log(initial.shape[0].astype(initial.dtype))],
        non_sequences=[_log(transition), _log(initial)],
        return_updates=False,
    )
    total = _log_sum(weights[-1])
    return pt.where(total <= _IMPOSSIBLE / 2, -np.inf, total)
