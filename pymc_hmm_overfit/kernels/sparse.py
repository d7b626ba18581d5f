"""The recursions on a graph of cells, for chains with many cells and few moves out of each.

Weights are held as logarithms but summed as plain numbers. A sum too small to trust is taken again
in logarithms, so nothing is lost. ``tables`` are (draw, time, column), ``chances``
(draw, 1 or time, entry) and ``initials`` (draw, 1 or sequence, cell).
"""

from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.random import pick, uniform
from pymc_hmm_overfit.kernels.simd import lanes_for, load, store

_BLOCK = 8
_LANES = lanes_for(_BLOCK)
_TRUSTED = 1e-140  # thirty digits above the weights that `simd.exp` drops
_NEGLIGIBLE = 1e-14
_PIECE = 1024


class Edges(NamedTuple):
    """Edges ``offsets[j]:offsets[j + 1]`` join cell ``j`` to ``others``, at these ``entries``."""

    offsets: Ints
    others: Ints
    entries: Ints


@subroutine
def _blocks(size: int) -> Floats:
    return np.full(((size + _BLOCK - 1) // _BLOCK, _BLOCK), -np.inf)


@inline
def _raise(logs: Floats, plain: Floats) -> float:
    """Fill ``plain`` with the weights over the largest, and return the logarithm of that."""
    best = floor = simd.full(_LANES, -1e308)
    for block in range(len(logs)):
        best = simd.maximum(load(logs, block, floor), best)
    largest = simd.largest(best)
    for block in range(len(logs)):
        store(plain, block, simd.exp(load(logs, block, floor) - largest))
    return largest


@subroutine
def _exact_terms(logs: Floats, edges: Edges, chance: Floats, cell: int, terms: Floats) -> float:
    """Fill ``terms`` with what each edge brings, over the most; return the logarithm of that."""
    first, count, best = edges.offsets[cell], len(terms), -1e308
    for e in range(count):
        terms[e] = logs[edges.others[first + e]]
        if terms[e] > -np.inf:
            terms[e] += np.log(chance[edges.entries[first + e]])
            best = max(best, terms[e])
    for e in range(count):
        terms[e] = np.exp(terms[e] - best) if terms[e] > best - 50 else 0.0
    return best


@kernel
def messages(
    tables: Floats,
    columns: Ints,
    chances: Floats,
    initials: Floats,
    bounds: Ints,
    edges: Edges,
    backwards: bool,
) -> tuple[Floats, Floats]:
    """Return the log-likelihoods, and the log weights (draw, time, cell) that reach each step.

    Backwards, with the edges reversed and initial weights of one, these are the future's.
    """
    size, offsets, others, entries = len(columns), edges.offsets, edges.others, edges.entries
    values, out = np.zeros(len(tables)), np.empty((len(tables), tables.shape[1], size))
    logs, plain, sums, scratch = _blocks(size), _blocks(size), _blocks(size), np.empty(len(others))
    flat_logs, flat_plain, flat_sums = logs.reshape(-1), plain.reshape(-1), sums.reshape(-1)
    zero = simd.full(_LANES, 0.0)
    for i in range(len(tables)):
        for s in range(len(bounds) - 1):
            best = 0.0
            for position in range(bounds[s + 1] - bounds[s]):
                t = bounds[s + 1] - 1 - position if backwards else bounds[s] + position
                step = min(t + backwards, chances.shape[1] - 1)
                for j in range(size):
                    total = 0.0 if position else initials[i, min(s, initials.shape[1] - 1), j]
                    for e in range(offsets[j], offsets[j + 1] if position else 0):
                        total += (
                            flat_plain[np.uint64(others[e])]
                            * chances[i, step, np.uint64(entries[e])]
                        )
                    flat_sums[j] = total
                for block in range(len(sums)):
                    store(plain, block, simd.log(load(sums, block, zero)))
                for j in range(size):
                    if position and flat_sums[j] < _TRUSTED:
                        terms = scratch[: offsets[j + 1] - offsets[j]]
                        most = _exact_terms(flat_logs, edges, chances[i, step], j, terms)
                        flat_plain[j] = most - best + np.log(terms.sum())
                for j in range(size):
                    out[i, t, j] = flat_plain[j]
                    flat_logs[j] = flat_plain[j] + tables[i, t, np.uint64(columns[j])]
                best = _raise(logs, plain)
                values[i] += best
            values[i] += np.log(flat_plain[:size].sum())
    return values, out


@kernel
def normalise(rows: Floats) -> Floats:
    """Turn log weights (row, cell) into probabilities, and return the logarithms of their sums."""
    size, n_rows = rows.shape[1], max(1, _PIECE // rows.shape[1])
    terms, sums, totals = _blocks(n_rows * size), _blocks(n_rows), np.empty(len(rows))
    flat_terms, flat_sums, zero = terms.reshape(-1), sums.reshape(-1), simd.full(_LANES, 0.0)
    for start in range(0, len(rows), n_rows):  # a piece at a time, so that short rows fill vectors
        count = min(n_rows, len(rows) - start)
        for t in range(np.uint64(count)):
            row, first, best = np.uint64(start + t), np.uint64(t * size), -1e308
            for j in range(np.uint64(size)):
                best = max(best, rows[row, j])
            for j in range(np.uint64(size)):
                flat_terms[first + j] = rows[row, j] - best
            totals[row] = best
        for block in range((count * size + _BLOCK - 1) // _BLOCK):
            store(terms, block, simd.exp(load(terms, block, zero)))
        for t in range(np.uint64(count)):
            row, first, total = np.uint64(start + t), np.uint64(t * size), 0.0
            for j in range(np.uint64(size)):
                total += flat_terms[first + j]
            flat_sums[t], share = total, 1 / max(total, 1e-300)
            for j in range(np.uint64(size)):
                rows[row, j] = flat_terms[first + j] * share
        for block in range((count + _BLOCK - 1) // _BLOCK):
            store(sums, block, simd.log(load(sums, block, zero)))
        for t in range(count):
            totals[start + t] += flat_sums[t]
    return totals


@kernel
def expected_moves(
    filtered: Floats, smoothed: Floats, chances: Floats, bounds: Ints, edges: Edges
) -> Floats:
    """Return the mean use of each entry, from log filtered weights and smoothed probabilities."""
    size, offsets, others, entries = smoothed.shape[2], edges.offsets, edges.others, edges.entries
    moves, scratch = np.zeros(chances.shape), np.empty(len(others))
    logs, plain = _blocks(size), _blocks(size)
    flat_logs, flat_plain = logs.reshape(-1), plain.reshape(-1)
    for i in range(len(moves)):
        for s in range(len(bounds) - 1):
            for t in range(bounds[s] + 1, bounds[s + 1]):
                for j in range(size):
                    flat_logs[j] = filtered[i, t - 1, j]
                _raise(logs, plain)
                step = min(t, chances.shape[1] - 1)
                for j in range(size):
                    if smoothed[i, t, j] > _NEGLIGIBLE:
                        first, last, total = offsets[j], offsets[j + 1], 0.0
                        for e in range(first, last):
                            scratch[e] = flat_plain[others[e]] * chances[i, step, entries[e]]
                            total += scratch[e]
                        if total < _TRUSTED:
                            terms = scratch[first:last]
                            _exact_terms(flat_logs, edges, chances[i, step], j, terms)
                            total = terms.sum()
                        share = smoothed[i, t, j] / total
                        for e in range(first, last):
                            moves[i, step, entries[e]] += scratch[e] * share
    return moves


@kernel
def trace_back(
    filtered: Floats, chances: Floats, bounds: Ints, edges: Edges, streams: Streams
) -> tuple[Ints, Floats]:
    """Return paths of cells (draw, time), and their use of each entry.

    Each is drawn from log filtered weights, or, given no streams, is the best under these scores.
    """
    paths, moves = np.empty(filtered.shape[:2], np.int64), np.zeros(chances.shape)
    size = filtered.shape[2]
    scratch, certain = np.empty(max(size, len(edges.others))), np.ones(1)
    everyone = Edges(np.array([0, size]), np.arange(size), np.zeros(size, np.int64))
    for i in range(len(paths)):
        for s in range(len(bounds) - 1):
            cell = 0
            for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
                inner, step = t < bounds[s + 1] - 1, min(t + 1, chances.shape[1] - 1)
                into, chance = (edges, chances[i, step]) if inner else (everyone, certain)
                terms = scratch[: into.offsets[cell + 1] - into.offsets[cell]]
                if _exact_terms(filtered[i, t], into, chance, cell, terms) <= -1e308:
                    raise ValueError("No state path is possible under these parameters.")
                choice = pick(terms, uniform(streams[i])) if len(streams) else np.argmax(terms)
                edge = into.offsets[cell] + choice
                moves[i, step, into.entries[edge]] += inner
                paths[i, t] = cell = into.others[edge]
    return paths, moves


@kernel
def best_scores(
    scores: Floats, log_chances: Floats, log_initials: Floats, bounds: Ints, edges: Edges
) -> None:
    """Turn log emissions (draw, time, cell) into the log weight of the best path to each cell."""
    for i in range(len(scores)):
        for s in range(len(bounds) - 1):
            for t in range(bounds[s], bounds[s + 1]):
                inner, step = t > bounds[s], min(t, log_chances.shape[1] - 1)
                for j in range(scores.shape[2]):
                    best = -np.inf if inner else log_initials[i, s % log_initials.shape[1], j]
                    for e in range(edges.offsets[j], edges.offsets[j + 1] if inner else 0):
                        before = scores[i, t - 1, edges.others[e]]
                        best = max(best, before + log_chances[i, step, edges.entries[e]])
                    scores[i, t, j] += best
