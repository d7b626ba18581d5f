"""The scaled algorithms for a batch of draws, in which the first three arrays gain a leading axis.

All but the last return the log-likelihoods (draw,) first. Where one is NaN, scaling would have lost
paths: that draw's table is then left as it was, and its other results mean nothing.
"""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.paths import relative, trace_back, viterbi_path
from pymc_hmm_overfit.kernels.random import uniform
from pymc_hmm_overfit.kernels.scaled import backward, forward, swap_last_axes
from pymc_hmm_overfit.kernels.simd import Lanes, load, store

SMOOTHED, FILTERED, PREDICTED, HELD_OUT = range(4)
"""What a state's probability is conditioned on: all steps, those up to it, before it, or beside."""


@kernel
def log_likelihoods(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, work: Floats, lanes: Lanes
) -> Floats:
    """Return those alone."""
    values = np.empty(len(tables))
    for i in range(len(tables)):
        values[i] = forward(tables[i], transitions[i], initials[i], bounds, work, lanes)
    return values


@subroutine
def _weigh_states(
    transition: Floats, bounds: Ints, work: Floats, kind: int, out: Floats, lanes: Lanes
) -> None:
    """Follow ``forward``: fill ``out`` with weights in proportion to the probabilities."""
    zero, one = simd.full(lanes, 0.0), simd.full(lanes, 1.0)
    if kind in (FILTERED, PREDICTED):
        for t in range(len(out)):
            emitted = load(work, (1, t), zero) if kind == FILTERED else one
            store(out, t, load(work, (0, t), zero) * emitted)
        return
    reverse = swap_last_axes(transition)
    for s in range(len(bounds) - 1):
        last = bounds[s + 1] - 1
        future = one / simd.total(load(work, (0, last), zero) * load(work, (1, last), zero))
        for t in range(last, bounds[s] - 1, -1):
            onward = load(work, (1, t), zero) * future
            store(out, t, load(work, (0, t), zero) * (future if kind == HELD_OUT else onward))
            future = simd.vecmat(onward, reverse, t * (len(reverse) > 1))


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
    """Overwrite ``tables`` with the state probabilities of this kind."""
    zero, values = simd.full(lanes, 0.0), np.empty(len(tables))
    for i in range(len(tables)):
        rows = tables[i]
        values[i] = forward(rows, transitions[i], initials[i], bounds, work, lanes)
        if not np.isnan(values[i]):
            _weigh_states(transitions[i], bounds, work, kind, rows, lanes)
            for t in range(0 if kind == SMOOTHED else len(rows)):
                store(rows, t, load(rows, t, zero) / simd.total(load(rows, t, zero)))
    return values


@kernel
def log_predictions(
    tables: Floats,
    transitions: Floats,
    initials: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
    kind: int,
) -> tuple[Floats, Floats]:
    """Also return each value's log density (draw, time) under state probabilities of this kind."""
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    values, terms = np.empty(len(tables)), np.empty(tables.shape[:2])
    for i in range(len(tables)):
        table, rows = tables[i], work[0]
        values[i] = forward(table, transitions[i], initials[i], bounds, work, lanes)
        if not np.isnan(values[i]):
            _weigh_states(transitions[i], bounds, work, kind, rows, lanes)
            for t in range(len(table)):
                logs, weights = load(table, t, nowhere), load(rows, t, zero)
                share = simd.total(weights * relative(logs)) / simd.total(weights)
                terms[i, t] = simd.largest(logs) + np.log(share)
    return values, terms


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

    Also returns each move's count in the shape of ``transitions``, and the paths (draw, time).
    """
    values, moves = np.empty(len(tables)), np.zeros(transitions.shape)
    paths, levels = np.empty(tables.shape[:2], np.int64), np.empty(tables.shape[1])
    zero, indicators = simd.full(lanes, 0.0), np.zeros((tables.shape[2], len(lanes)))
    for j in range(len(indicators)):
        indicators[j, j] = 1.0
    for i in range(len(tables)):
        rng, path, table, counts = streams[i], paths[i], tables[i], moves[i]
        values[i] = forward(table, transitions[i], initials[i], bounds, work, lanes)
        if np.isnan(values[i]):
            continue
        for t in range(len(levels)):
            levels[t] = uniform(rng)
        trace_back(transitions[i], bounds, levels, work, path, lanes)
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
    """Overwrite ``tables`` with smoothed probabilities. Also return the slopes in the matrices."""
    values, slopes = np.empty(len(tables)), np.zeros(transitions.shape)
    unused = np.zeros(tables.shape[2])
    for i in range(len(tables)):
        values[i] = forward(tables[i], transitions[i], initials[i], bounds, work, lanes)
        if not np.isnan(values[i]):
            backward(transitions[i], bounds, work, tables[i], slopes[i], unused, lanes)
    return values, slopes


@kernel
def viterbi_paths(
    tables: Floats, transitions: Floats, initials: Floats, bounds: Ints, work: Floats, lanes: Lanes
) -> Ints:
    """Return the most probable path of each draw, as (draw, time). Overwrites ``tables``."""
    paths = np.empty(tables.shape[:2], np.int64)
    for i in range(len(tables)):
        viterbi_path(tables[i], transitions[i], initials[i], bounds, paths[i], lanes)
    return paths
