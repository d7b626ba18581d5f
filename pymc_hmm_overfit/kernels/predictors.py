"""Any law whose parameters follow linear predictors: its table, gradient and Hessian.

A *history* is the present state, then the states at each lag, as the digits of one number.
"""

from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine, summing
from pymc_hmm_overfit.kernels.tracing import CHUNK, run

PREDICTOR, X, ROW, GROUP, OWN = range(5)
"""The fields of a column. Its ``X`` is -1 for an intercept, and its ``ROW`` -1 for an offset."""
BY_STATE, ALL_AT_ONCE = -2, -1
_LEAST_WEIGHT = 1e-7


class Problem(NamedTuple):
    """The data and the design. Coefficients are ``theta`` (row, state)."""

    given: Floats  # (1 or state, datum, step): the observation, and anything else known
    scored: Bools  # (step,)
    x: Floats  # (covariate, step)
    columns: Ints  # (column, field)
    varying: Bools  # (predictor,)
    segments: Ints  # the bounds of stretches in which no level changes
    levels: Ints  # (group, segment), -1 for a level without a coefficient
    lagged: Floats  # (lag, step): earlier values on the first predictor's scale, or NaN
    pulls: Ints  # (lag, field): where the autoregressive coefficients are
    circular: bool
    carry_over: bool  # whether a deviation counts if it was made in an earlier stay


class Stage(NamedTuple):
    """Blocks of coefficients that are independent given all the others."""

    members: Ints  # (block, position): flat indexes into theta, then -1
    positions: Ints  # (row * state,): each coefficient's position in its block, or -1
    split: int  # BY_STATE, ALL_AT_ONCE, or the group that has one block for each level


class _Work(NamedTuple):
    buffer: Floats
    steps: Ints
    slopes: Floats  # (term, CHUNK): of a predictor, in a coefficient
    terms: Ints  # (term, 2): that predictor, and the coefficient's flat index


@subroutine
def _new_work(problem: Problem) -> _Work:
    size, n_terms = len(problem.varying), (len(problem.columns) + 1) * (len(problem.lagged) + 1)
    buffer = np.ones((problem.given.shape[1] + 1 + size * (size + 5) // 2, CHUNK))
    terms = np.empty((n_terms, 2), np.int64)
    return _Work(buffer, np.empty(CHUNK, np.int64), np.empty((n_terms, CHUNK)), terms)


@inline
def _locate(fields: Ints, c: int, levels: Ints, segment: int, state: int, size: int) -> int:
    """Return the flat index of a column's coefficient, -1 for an offset and -2 for none."""
    level = levels[fields[c, GROUP], segment] if fields[c, GROUP] >= 0 else 0
    if fields[c, ROW] < 0 or level < 0:
        return -1 if level >= 0 else -2
    return (fields[c, ROW] + level) * size + state * fields[c, OWN]


@summing
def _predict(
    theta: Floats, problem: Problem, history: int, segment: int, count: int, work: _Work
) -> int:
    """Fill the buffer's inputs at the first ``count`` steps, and return the number of terms."""
    given, _, x, columns, varying, _, levels, lagged, pulls, circular, carry_over = problem
    buffer, steps, slopes, terms = work
    size, first, n_terms = theta.shape[1], given.shape[1], 0
    state, counts = history // size ** len(lagged), True
    for datum in range(first):
        source, row = given[min(state, len(given) - 1), datum], buffer[datum]
        for i in range(count):
            row[i] = source[np.uint64(steps[i])]
    for predictor in range(len(varying)):
        for i in range(count if varying[predictor] else 1):
            buffer[first + predictor, i] = 0.0
    for lag in range(len(lagged) + 1):
        earlier, opening = history // size ** (len(lagged) - lag) % size, n_terms
        target = slopes[n_terms]
        if lag:  # the first term of a lag is the deviation that its coefficient multiplies
            for i in range(count):
                target[i] = -lagged[lag - 1, steps[i]]
            n_terms += 1
        for c in range(len(columns)):
            predictor, index = (
                columns[c, PREDICTOR],
                _locate(columns, c, levels, segment, earlier, size),
            )
            if index == -2 or (lag and predictor):
                continue
            slope, coefficient = slopes[n_terms], theta.flat[index] if index >= 0 else 1.0
            if columns[c, X] < 0:
                for i in range(count):
                    slope[i] = 1.0
            else:
                source = x[columns[c, X]]
                for i in range(count):
                    slope[i] = source[np.uint64(max(steps[i] - lag, 0))]
            target = target if lag else buffer[first + predictor]
            for i in range(count if varying[predictor] else 1):
                target[i] += coefficient * slope[i]
            terms[n_terms, 0], terms[n_terms, 1] = predictor, index
            n_terms += 1
        if lag:
            index = _locate(pulls, lag - 1, levels, segment, state, size)
            terms[opening, 0], terms[opening, 1], phi = 0, index, theta.flat[index]
            gain, location = buffer[first + len(varying)], buffer[first]
            counts &= carry_over | (earlier == state)
            for i in range(count):
                seen = counts & (not np.isnan(target[i]))
                gain[i], target[i] = -phi * seen, -target[i] if seen else 0.0
            for i in range(count if circular else 0):
                gain[i], target[i] = gain[i] * np.cos(target[i]), np.sin(target[i])
            for i in range(count):
                location[i] += phi * target[i]
            for term in range(opening + 1, n_terms):
                for i in range(count):
                    slopes[term, i] *= gain[i]
    return n_terms


@kernel
def fill_tables(address: int, thetas: Floats, problem: Problem, tables: Floats) -> None:
    """Write log densities into ``tables`` (draw, step, history), at the steps that are scored.

    Given one table for several draws, each draw fills its own segment.
    """
    paired = len(tables) < len(thetas)
    work, segments = _new_work(problem), problem.segments
    steps, values = work.steps, work.buffer[problem.given.shape[1] + len(problem.varying)]
    for segment in range(len(segments) - 1):
        for start in range(segments[segment], segments[segment + 1], CHUNK):
            count = np.int64(0)
            for t in range(start, min(start + CHUNK, segments[segment + 1])):
                steps[count] = t
                count += problem.scored[t]
            for draw in range(len(tables)):
                theta, table = thetas[segment if paired else draw], tables[draw]
                for history in range(table.shape[1]):
                    _predict(theta, problem, history, segment, count, work)
                    run(address, work.buffer, count)
                    for i in range(count):
                        table[np.uint64(steps[i]), history] = values[i]


@summing
def _accumulate(
    work: _Work,
    weights: Floats,
    sizes: tuple[int, int, int, int],
    positions: Ints,
    gradient: Floats,
    information: Floats,
) -> float:
    """Add one chunk's derivatives by the chain rule, and return its weighted log density."""
    buffer, _, slopes, terms = work
    count, n_terms, first, size = sizes
    value = 0.0
    for i in range(count):
        value += weights[i] * buffer[first, i]
    for a in range(n_terms):
        if terms[a, 1] < 0 or positions[terms[a, 1]] < 0:
            continue
        p, at, total = terms[a, 0], positions[terms[a, 1]], 0.0
        for i in range(count):
            total += weights[i] * slopes[a, i] * buffer[first + 1 + p, i]
        gradient[at] += total
        for b in range(a + 1):
            other = positions[terms[b, 1]]
            if terms[b, 1] >= 0 and other >= 0:
                low, high, total = min(p, terms[b, 0]), max(p, terms[b, 0]), 0.0
                row = first + 1 + size + low * (2 * size - low - 1) // 2 + high
                for i in range(count):
                    total += weights[i] * slopes[a, i] * slopes[b, i] * buffer[row, i]
                information[at, other] -= total
                information[other, at] -= total * (a != b)
    return value


@subroutine
def derivatives(
    address: int, theta: Floats, problem: Problem, stage: Stage, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each block's weighted log density, its gradient, and minus its Hessian."""
    work, segments, size = _new_work(problem), problem.segments, len(problem.varying)
    n_blocks, width = stage.members.shape
    values, gradients = np.zeros(n_blocks), np.zeros((n_blocks, width))
    information, chosen = np.zeros((n_blocks, width, width)), np.empty(CHUNK)
    steps, scored, per_state = work.steps, problem.scored, weights.shape[1] // theta.shape[1]
    for segment in range(len(segments) - 1):
        for start in range(segments[segment], segments[segment + 1], CHUNK):
            for history in range(weights.shape[1]):
                count = np.uint64(0)
                for t in range(start, min(start + CHUNK, segments[segment + 1])):
                    weight = weights[np.uint64(t), history]
                    steps[count], chosen[count] = t, weight
                    count += np.uint64((weight > _LEAST_WEIGHT) & scored[np.uint64(t)])
                if count:
                    block = history // per_state if stage.split == BY_STATE else 0
                    block += problem.levels[stage.split, segment] if stage.split >= 0 else 0
                    n_terms = _predict(theta, problem, history, segment, np.int64(count), work)
                    run(address, work.buffer, count)
                    sizes = (np.int64(count), n_terms, problem.given.shape[1] + size, size)
                    values[block] += _accumulate(
                        work, chosen, sizes, stage.positions, gradients[block], information[block]
                    )
    return values, gradients, information
