"""The functions that PyTensor's nodes run. They check shapes, and take arrays of any layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import laws
from pymc_hmm_overfit.kernels.inference import forward_backward
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.paths import sample_path
from pymc_hmm_overfit.kernels.random import move_on_simplex, uniform
from pymc_hmm_overfit.kernels.simd import lanes_for
from pymc_hmm_overfit.kernels.stationary import stationary_law

_MOVES_PER_ENTRY = 60


@subroutine
def _checked(
    log_emission: Floats, transition: Floats, initial: Floats, bounds: Ints, n_states: int
) -> tuple[Floats, Floats, Floats, Ints]:
    """Return the four arrays as kernels need them, after the checks that kernels leave out."""
    n_steps = len(log_emission)
    sizes = (log_emission.shape[1], transition.shape[1], transition.shape[2], len(initial))
    if min(sizes) != n_states or max(sizes) != n_states:
        raise ValueError("`transition`, `emission` and `initial` differ in their number of states.")
    if len(transition) != 1 and len(transition) != n_steps:
        raise ValueError("A time-varying `transition` needs one matrix per step.")
    valid = bounds[0] == 0 and bounds[-1] == n_steps
    for s in range(len(bounds) - 1):
        valid &= bounds[s] < bounds[s + 1]
    if not valid:
        raise ValueError("`lengths` must be positive and add up to the number of steps.")
    # Copies are writable, so that constants do not each need their own build of the kernel.
    return np.ascontiguousarray(log_emission), transition.copy(), initial.copy(), bounds.copy()


def likelihood_kernel(n_states: int) -> Callable[..., Any]:
    """Return a function from the four arrays to the log-likelihood and its three gradients."""
    lanes = lanes_for(n_states)

    @kernel
    def value_and_gradients(
        log_emission: Floats, transition: Floats, initial: Floats, bounds: Ints
    ) -> tuple[Floats, ...]:
        arrays = _checked(log_emission, transition, initial, bounds, n_states)
        work = np.empty((2, *log_emission.shape))
        value, d_emission, d_transition, d_initial = forward_backward(*arrays, work, lanes)
        return np.array(value), d_emission, d_transition, d_initial

    return value_and_gradients


def _run(name: str, *arguments: Any) -> Any:
    """Call a function of ``laws``. Numba caches closures over names, not functions."""


@overload(_run, prefer_literal=True, strict=False)
def _look_up(name: Any, *arguments: Any) -> Callable[..., Any]:
    function = getattr(laws, name.literal_value)
    return lambda name, *arguments: function(*arguments)


def fused_kernel(n_states: int, law: str) -> Callable[..., Any]:
    """Return ``likelihood_kernel`` with the law's ``theta`` for the table, and the data last."""
    lanes, fill, differentiate = lanes_for(n_states), f"{law}_table", f"{law}_gradient"

    @kernel
    def value_and_gradients(
        rows: Floats, transition: Floats, initial: Floats, bounds: Ints, values: Floats
    ) -> tuple[Floats, ...]:
        theta, y = rows.copy(), values.copy().reshape(-1, 1)
        table = np.empty((len(y), theta.shape[1]))
        arrays = _checked(table, transition, initial, bounds, n_states)
        _run(fill, theta, y, table, lanes)
        work = np.empty((2, *table.shape))
        value, weights, d_transition, d_initial = forward_backward(*arrays, work, lanes)
        d_theta = _run(differentiate, theta, y, weights, table, lanes)
        return np.array(value), d_theta, d_transition, d_initial

    return value_and_gradients


def path_kernel(n_states: int) -> Callable[..., Any]:
    """Return a function from the four arrays, and a uniform number per step, to a random path."""
    lanes = lanes_for(n_states)

    @kernel
    def draw_path(
        log_emission: Floats, transition: Floats, initial: Floats, bounds: Ints, uniforms: Floats
    ) -> Ints:
        arrays = _checked(log_emission.copy(), transition, initial, bounds, n_states)
        if len(uniforms) != len(log_emission):
            raise ValueError("`known_states` and `emission` differ in their number of steps.")
        work = np.empty((2, len(log_emission), n_states))
        states = np.empty(len(log_emission), np.int64)
        sample_path(*arrays, uniforms.copy(), work, states, lanes)
        return states

    return draw_path


@kernel
def solve_stationary(transition: Floats) -> Floats:
    """Return the stationary law (state,) of ``transition`` (state, next_state)."""
    if transition.shape[0] != transition.shape[1]:
        raise ValueError("`transition` must end in two axes of equal length.")
    return stationary_law(transition.copy())


@kernel
def draw_on_simplex(concentration: Floats, barrier: Floats, lower: Floats, seed: Ints) -> Floats:
    """Return a draw from the law of ``move_on_simplex``. The last three arrays have no axes."""
    rng = np.full(4, np.uint64(seed.item()))
    for _ in range(20):  # as SFC64 is seeded
        uniform(rng)
    size = len(concentration)
    point = np.full(size, 1 / size)
    moves = _MOVES_PER_ENTRY * size
    move_on_simplex(rng, point, concentration.copy(), barrier.item(), lower.item(), moves)
    return point
