"""The Ops in JAX. This module is imported only when a graph is compiled for JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.link.jax.dispatch import jax_funcify

from pymc_hmm_overfit.kernels.log_space import LARGEST_LOG_DERIVATIVE
from pymc_hmm_overfit.kernels.scaled import SMALLEST_WEIGHT
from pymc_hmm_overfit.ops.base import KernelOp, kernel_of
from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from pymc_hmm_overfit.ops.path import SamplePath
from pymc_hmm_overfit.ops.simplex import DrawOnSimplex

NATIVE = (ForwardBackward, SamplePath, DrawOnSimplex)


class _Arithmetic(NamedTuple):
    """How weights are held and combined: as they are, or as logarithms."""

    from_plain: Callable[..., Any]
    from_log: Callable[..., Any]
    to_plain: Callable[..., Any]
    to_log: Callable[..., Any]
    times: Callable[..., Any]
    over: Callable[..., Any]
    total: Callable[..., Any]


def _capped_exp(x: jax.Array) -> jax.Array:
    return jnp.exp(jnp.minimum(x, LARGEST_LOG_DERIVATIVE))


_SCALED = _Arithmetic(jnp.asarray, jnp.exp, jnp.asarray, jnp.log, jnp.multiply, jnp.divide, jnp.sum)
_IN_LOGS = _Arithmetic(
    jnp.log, jnp.asarray, _capped_exp, jnp.asarray, jnp.add, jnp.subtract, jax.nn.logsumexp
)


def _messages(
    use: _Arithmetic, density: jax.Array, moves: jax.Array, first: jax.Array, restarts: jax.Array
) -> jax.Array:
    """Return the weights (time, state) that reach each step. Run backwards, it smooths."""

    def advance(weight: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
        ahead = use.total(use.times(weight[:, None], moves[t if len(moves) > 1 else 0]), axis=0)
        ahead = jnp.where(restarts[t], first, use.over(ahead, use.total(weight)))
        return use.times(ahead, density[t]), ahead

    return jax.lax.scan(advance, first, jnp.arange(len(density)))[1]


def _smooth(
    use: _Arithmetic, table: jax.Array, transition: jax.Array, initial: jax.Array, starts: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """Return whether scaling is exact here, and the outputs of ``ForwardBackward``."""
    best = table.max(axis=1, keepdims=True)
    density, moves = use.from_log(table - best), use.from_plain(transition)
    # Both directions share one loop, since a loop's steps cost more than their arithmetic.
    ahead, future = jax.vmap(partial(_messages, use))(
        jnp.stack([density, density[::-1]]),
        jnp.stack([moves, jnp.roll(moves, -1, axis=0)[::-1].mT]),
        use.from_plain(jnp.stack([initial, jnp.ones_like(initial)])),
        jnp.stack([starts, jnp.roll(starts, -1)[::-1]]),
    )
    weight, onward = use.times(ahead, density), use.times(density, future[::-1])
    mass = use.total(weight, axis=1, keepdims=True)
    onward = use.over(onward, use.total(use.times(ahead, onward), axis=1, keepdims=True))
    before, moved = jnp.roll(use.over(weight, mass), 1, axis=0), ~starts[:, None]
    if use is _SCALED and len(moves) == 1:
        d_transition = ((before * moved).T @ onward)[None]
    else:
        pairs = moved[..., None] * use.to_plain(use.times(before[..., None], onward[:, None]))
        d_transition = pairs if len(moves) > 1 else pairs.sum(axis=0, keepdims=True)
    value = (use.to_log(mass) + best).sum()
    d_initial = jnp.where(moved, 0, use.to_plain(onward)).sum(axis=0)
    exact = (jnp.where(moved, jnp.minimum(ahead, mass), mass) > SMALLEST_WEIGHT).all()
    return exact, (value, use.to_plain(use.times(ahead, onward)), d_transition, d_initial)


def _outputs(table: jax.Array, transition: jax.Array, initial: jax.Array, bounds: jax.Array) -> Any:
    starts = jnp.zeros(len(table), bool).at[bounds[:-1]].set(True)

    def redo_in_logs(state: Any) -> Any:
        # The barrier keeps this work inside the loop, where it is usually skipped.
        _, *inputs = jax.lax.optimization_barrier((state[0], table, transition, initial, starts))
        value, *gradients = _smooth(_IN_LOGS, *inputs)[1]
        possible = value > -np.inf
        gradients = [jnp.where(possible, gradient, 0) for gradient in gradients]
        return True, (jnp.where(possible, value, -np.inf), *gradients)

    # Over a batch, `cond` would always run both forms, but a loop runs only if a series needs it.
    first_try = _smooth(_SCALED, table, transition, initial, starts)
    return jax.lax.while_loop(lambda state: ~state[0], redo_in_logs, first_try)[1]


def _keep_gradients(*primals: Any) -> tuple[Any, Any]:
    outputs = _outputs(*(primal.value for primal in primals))
    return outputs, outputs[1:]


def _pull_back(gradients: Any, cotangents: Any) -> tuple[Any, ...]:
    if not all(isinstance(c, jax.custom_derivatives.SymbolicZero) for c in cotangents[1:]):
        raise NotImplementedError("Take second derivatives with PyTensor, before going to JAX.")
    return (*(cotangents[0] * gradient for gradient in gradients), None)


_forward_backward = jax.custom_vjp(_outputs)
_forward_backward.defvjp(_keep_gradients, _pull_back, symbolic_zeros=True)


@jax_funcify.register(ForwardBackward)
def _likelihood_form(op: ForwardBackward, **_: Any) -> Callable[..., Any]:
    return lambda *inputs: _forward_backward(*map(jnp.asarray, inputs))


@jax_funcify.register(SamplePath)
@jax_funcify.register(DrawOnSimplex)
def _random_form(op: KernelOp, node: Any, **_: Any) -> Callable[..., Any]:
    """Call the kernel on the host, since a random draw needs no gradient."""
    dtype = jax.dtypes.canonicalize_dtype(node.outputs[0].dtype)  # 32 bits, if JAX is set so

    def on_host(*inputs: Any) -> np.ndarray:
        exact = (np.array(x, given.dtype) for x, given in zip(inputs, node.inputs, strict=True))
        return kernel_of(op)(*exact).astype(dtype)

    def draw(*inputs: Any) -> jax.Array:
        (shape,) = op.infer_shape(node, [jnp.shape(x) for x in inputs])
        result = jax.ShapeDtypeStruct(shape, dtype)
        return jax.pure_callback(on_host, result, *inputs, vmap_method="sequential")

    return draw
