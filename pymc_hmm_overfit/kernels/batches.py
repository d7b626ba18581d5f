"""The algorithms for a batch of draws, in which the first three arrays gain a leading axis."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.inference import forward_backward, run_filter, smooth, swap_last_axes
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.paths import relative, sample_path, viterbi_path
from pymc_hmm_overfit.kernels.random import uniform
from pymc_hmm_overfit.kernels.simd import Lanes, load, store

SMOOTHED, FILTERED, PREDICTED, HELD_OUT = range(4)
"""What a state's probability is conditioned on: all steps, those up to it, before it, or beside."""
IMPOSSIBLE = "The data are impossible under a draw. Is this the model that was sampled?"


@kernel
def log_likelihoods(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, work: Floats, lanes: Lanes
) -> Floats:
    """Return the log-likelihoods (draw,)."""
    values = np.empty(len(tables))
    for i in range(len(tables)):
        values[i] = run_filter(tables[i], transitions[i], initials[i], bounds, work, lanes)[0]
    return values


@subroutine
def _look_back(
    transition: Floats, bounds: Ints, work: Floats, held_out: bool, out: Floats, lanes: Lanes
) -> None:
    """Follow a scaled ``run_filter``: smooth into ``out``, without the cost of derivatives."""
    zero, reverse = simd.full(lanes, 0.0), swap_last_axes(transition)
    predicted, emission = work[0], work[1]
    for s in range(len(bounds) - 1):
        last = bounds[s + 1] - 1
        future = simd.full(lanes, 1.0)
        future /= simd.total(load(predicted, last, zero) * load(emission, last, zero))
        for t in range(last, bounds[s] - 1, -1):
            onward = load(emission, t, zero) * future
            store(out, t, load(predicted, t, zero) * (future if held_out else onward))
            future = simd.vecmat(onward, reverse, t * (len(reverse) > 1))


@subroutine
def _weigh_states(
    table: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    kind: int,
    work: Floats,
    out: Floats,
    lanes: Lanes,
) -> bool:
    """Fill ``out`` with weights in proportion to the probabilities, and tell if they are logs."""
    total, in_logs = run_filter(table, transition, initial, bounds, work, lanes)
    if not np.isfinite(total):
        raise ValueError(IMPOSSIBLE)
    if kind in (SMOOTHED, HELD_OUT):
        if not in_logs:
            _look_back(transition, bounds, work, kind == HELD_OUT, out, lanes)
            return False
        smooth(transition, bounds, work, in_logs, lanes)
    zero = simd.full(lanes, 0.0)
    for t in range(len(table)):
        first, second = load(work, (0, t), zero), load(work, (1, t), zero)
        if kind == FILTERED:
            first = first + second if in_logs else first * second
        store(out, t, second if kind == HELD_OUT else first)
    return in_logs and kind != SMOOTHED


@kernel
def probabilities(
    tables: Floats,
    transitions: Floats,
    initials: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
    kind: int,
) -> Floats:
    """Overwrite ``tables`` with the state probabilities of this kind, and return them."""
    zero = simd.full(lanes, 0.0)
    for i in range(len(tables)):
        rows = tables[i]
        in_logs = _weigh_states(rows, transitions[i], initials[i], bounds, kind, work, rows, lanes)
        for t in range(0 if kind == SMOOTHED else len(rows)):
            row = relative(load(rows, t, zero - np.inf)) if in_logs else load(rows, t, zero)
            store(rows, t, row / simd.total(row))
    return tables


@kernel
def log_predictions(
    tables: Floats,
    transitions: Floats,
    initials: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
    kind: int,
) -> Floats:
    """Return each observation's log density (draw, time) under state probabilities of this kind."""
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    terms = np.empty(tables.shape[:2])
    for i in range(len(tables)):
        table, rows = tables[i], work[0]
        in_logs = _weigh_states(table, transitions[i], initials[i], bounds, kind, work, rows, lanes)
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
def sampled_counts(
    tables: Floats,
    transitions: Floats,
    initials: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
    streams: Streams,
) -> tuple[Floats, Floats, Ints]:
    """Draw a path for each draw, and overwrite ``tables`` with its indicators.

    Returns the log-likelihoods, the number of each move in the shape of ``transitions``, and the
    paths (draw, time).
    """
    values, moves = np.empty(len(tables)), np.zeros(transitions.shape)
    paths, levels = np.empty(tables.shape[:2], np.int64), np.empty(tables.shape[1])
    zero, indicators = simd.full(lanes, 0.0), np.zeros((tables.shape[2], len(lanes)))
    for j in range(len(indicators)):
        indicators[j, j] = 1.0
    for i in range(len(tables)):
        rng, path, table, counts = streams[i], paths[i], tables[i], moves[i]
        for t in range(len(levels)):
            levels[t] = uniform(rng)
        values[i] = sample_path(
            table, transitions[i], initials[i], bounds, levels, work, path, lanes
        )
        for s in range(len(bounds) - 1):
            for t in range(bounds[s], bounds[s + 1]):
                store(table, t, load(indicators, path[t], zero))
                if t > bounds[s]:
                    counts[t * (len(counts) > 1), path[t - 1], path[t]] += 1
    return values, moves, paths


@kernel
def expected_counts(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, work: Floats, lanes: Lanes
) -> tuple[Floats, Floats]:
    """Overwrite ``tables`` with smoothed probabilities; return log-likelihoods and mean moves."""
    values, moves, zero = np.empty(len(tables)), np.empty(transitions.shape), simd.full(lanes, 0.0)
    for i in range(len(tables)):
        table, transition, counts = tables[i], transitions[i], moves[i]
        values[i], weights, slopes, _ = forward_backward(
            table, transition, initials[i], bounds, work, lanes
        )
        for t in range(len(table)):
            store(table, t, load(weights, t, zero))
        for cell in range(counts.size):
            counts.flat[cell] = slopes.flat[cell] * transition.flat[cell]
    return values, moves


@kernel
def viterbi_paths(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, work: Floats, lanes: Lanes
) -> Ints:
    """Return the most probable path of each draw, as (draw, time). Overwrites ``tables``."""
    paths = np.empty(tables.shape[:2], np.int64)
    for i in range(len(tables)):
        viterbi_path(tables[i], transitions[i], initials[i], bounds, paths[i], lanes)
    return paths
