"""The algorithms for a batch of draws, in which the first three arrays gain a leading axis."""

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.inference import run_filter, smooth, swap_last_axes
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.paths import relative, sample_path, viterbi_path
from pymc_hmm_overfit.kernels.simd import Lanes, load, store

SMOOTHED, FILTERED, PREDICTED, HELD_OUT = range(4)
"""What a state's probability is conditioned on: all steps, those up to it, before it, or beside."""


@kernel
def log_likelihoods(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, lanes: Lanes
) -> Floats:
    """Return the log-likelihoods (draw,)."""
    work, values = np.empty((2, *tables.shape[1:])), np.empty(len(tables))
    for i in range(len(tables)):
        values[i] = run_filter(tables[i], transitions[i], initials[i], bounds, work, lanes)[0]
    return values


@subroutine
def _hold_out(transition: Floats, bounds: Ints, work: Floats, lanes: Lanes) -> None:
    """Follow a scaled ``run_filter``: weight ``work[0]`` by the evidence of the later steps."""
    zero, reverse = simd.full(lanes, 0.0), swap_last_axes(transition)
    predicted, emission = work[0], work[1]
    for s in range(len(bounds) - 1):
        last = bounds[s + 1] - 1
        future = simd.full(lanes, 1.0)
        future /= simd.total(load(predicted, last, zero) * load(emission, last, zero))
        for t in range(last, bounds[s] - 1, -1):
            store(predicted, t, load(predicted, t, zero) * future)
            future = simd.vecmat(load(emission, t, zero) * future, reverse, t * (len(reverse) > 1))


@subroutine
def _weigh_states(
    table: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    kind: int,
    work: Floats,
    lanes: Lanes,
) -> tuple[Floats, bool]:
    """Return weights (time, state) in proportion to the probabilities, and if they are logs."""
    total, in_logs = run_filter(table, transition, initial, bounds, work, lanes)
    if not np.isfinite(total):
        raise ValueError(
            "The data are impossible under a draw. Is this the model that was sampled?"
        )
    if kind == SMOOTHED or (kind == HELD_OUT and in_logs):
        smooth(transition, bounds, work, in_logs, lanes)
        return work[int(kind == HELD_OUT)], kind == HELD_OUT
    if kind == HELD_OUT:
        _hold_out(transition, bounds, work, lanes)
    if kind == FILTERED:
        zero = simd.full(lanes, 0.0)
        for t in range(len(table)):
            ahead, density = load(work, (0, t), zero), load(work, (1, t), zero)
            store(work, (0, t), ahead + density if in_logs else ahead * density)
    return work[0], in_logs


@kernel
def probabilities(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, lanes: Lanes, kind: int
) -> Floats:
    """Overwrite ``tables`` with the state probabilities of this kind, and return them."""
    zero, work = simd.full(lanes, 0.0), np.empty((2, *tables.shape[1:]))
    for i in range(len(tables)):
        table = tables[i]
        rows, in_logs = _weigh_states(table, transitions[i], initials[i], bounds, kind, work, lanes)
        for t in range(len(table)):
            row = relative(load(rows, t, zero - np.inf)) if in_logs else load(rows, t, zero)
            store(table, t, row if kind == SMOOTHED else row / simd.total(row))
    return tables


@kernel
def log_predictions(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, lanes: Lanes, kind: int
) -> Floats:
    """Return each observation's log density (draw, time) under state probabilities of this kind."""
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    work, terms = np.empty((2, *tables.shape[1:])), np.empty(tables.shape[:2])
    for i in range(len(tables)):
        table = tables[i]
        rows, in_logs = _weigh_states(table, transitions[i], initials[i], bounds, kind, work, lanes)
        for t in range(len(table)):
            joint = load(table, t, nowhere)
            if in_logs:
                row = load(rows, t, nowhere)
                joint += row - simd.largest(row)
                mass, factor = simd.total(relative(row)), zero + 1.0
            else:
                factor = load(rows, t, zero)
                mass = simd.total(factor)
            terms[i, t] = simd.largest(joint) + np.log(simd.total(factor * relative(joint)) / mass)
    return terms


@kernel
def sample_paths(
    tables: Floats,
    transitions: Floats,
    initials: Floats,
    bounds: Ints,
    lanes: Lanes,
    rng: Generator,
) -> Ints:
    """Return a random path for each draw, as (draw, time)."""
    work, uniforms = np.empty((2, *tables.shape[1:])), np.empty(tables.shape[1])
    paths = np.empty(tables.shape[:2], np.int64)
    for i in range(len(tables)):
        for t in range(len(uniforms)):
            uniforms[t] = rng.random()
        sample_path(tables[i], transitions[i], initials[i], bounds, uniforms, work, paths[i], lanes)
    return paths


@kernel
def viterbi_paths(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, lanes: Lanes
) -> Ints:
    """Return the most probable path of each draw, as (draw, time)."""
    paths = np.empty(tables.shape[:2], np.int64)
    for i in range(len(tables)):
        for t, state in enumerate(
            viterbi_path(tables[i], transitions[i], initials[i], bounds, lanes)
        ):
            paths[i, t] = state
    return paths
