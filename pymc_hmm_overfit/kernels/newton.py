"""Newton steps on blocks of coefficients: to the mode, or as the proposals of Metropolis steps."""

from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.kernels.predictors import Problem, Stage, derivatives
from pymc_hmm_overfit.kernels.random import normal, uniform

_FULL_STEPS = 0.75
"""The share of proposals that take the whole step. Shorter ones get out of the tails."""
_LONGEST_STEP = 3.0
"""In widths of the prior, so that no step lands where a density is all rounding error."""
_LONGEST_MOVE = 10.0
"""The same for a proposal with its noise, which a nearly singular Hessian can make any size."""


class Shape(NamedTuple):
    """The log prior of a coefficient ``x``, which every kind of prior is a case of.

    It is ``constant - precision (x - mean) ** 2 / 2 + slope x - rate exp(power x)
    - count log(1 + exp(x)) + kappa cos(x - mean)`` where ``x >= lower``. Proposals take its
    curvature to be at least ``ridge``.
    """

    constant: float = 0.0
    mean: float = 0.0
    precision: float = 0.0
    slope: float = 0.0
    rate: float = 0.0
    power: float = 0.0
    count: float = 0.0  # type: ignore[assignment]
    kappa: float = 0.0
    lower: float = -np.inf
    ridge: float = 0.0


_LOWER, _PRECISION = map(Shape._fields.index, ("lower", "precision"))


class Priors(NamedTuple):
    """The prior of each row of ``theta``."""

    shapes: Floats  # (row, field of Shape)
    variances: Ints  # (row,): the row that holds this one's variance, or -1
    own: Bools  # (row,): whether each state has its own value


class _Local(NamedTuple):
    values: Floats  # (block,)
    steps: Floats  # (block, position)
    roots: Floats  # (block, position, position): the Cholesky factor of the information


@subroutine
def _log_prior(theta: Floats, priors: Priors, index: int) -> tuple[float, float, float]:
    """Return the log density of one coefficient, its slope, and minus its curvature."""
    (row, state), x = divmod(index, theta.shape[1]), theta.flat[index]
    constant, mean, precision, slope, rate, power, count, kappa, lower, ridge = priors.shapes[row]
    if priors.variances[row] >= 0:
        precision = 1 / theta[priors.variances[row], state]
        constant = np.log(precision) / 2 - LOG_ROOT_TWO_PI
    value = constant - precision * (x - mean) ** 2 / 2 + slope * x
    first, second = slope - precision * (x - mean), precision
    if rate:
        term = rate * np.exp(power * x)
        value, first, second = value - term, first - power * term, second + power**2 * term
    if count:
        share = 1 / (1 + np.exp(-x))
        value -= count * (max(x, 0) + np.log1p(np.exp(-abs(x))))
        first, second = first - count * share, second + count * share * (1 - share)
    if kappa:
        value, first = value + kappa * np.cos(x - mean), first - kappa * np.sin(x - mean)
    return value if x >= lower else -np.inf, first, max(second, ridge)


@kernel
def log_priors(thetas: Floats, priors: Priors) -> Floats:
    """Return each coefficient's log prior density, in the shape of ``thetas``."""
    values = np.empty(thetas.shape)
    for draw in range(len(thetas)):
        for index in range(thetas[draw].size):
            values[draw].flat[index] = _log_prior(thetas[draw], priors, index)[0]
    return values


@subroutine
def _factor(matrix: Floats, floor: Floats) -> None:
    """Overwrite the lower triangle with its Cholesky factor, made positive definite if need be."""
    size, damping, diagonal = len(floor), 0.0, np.empty(len(floor))
    for a in range(size):
        diagonal[a] = abs(matrix[a, a]) + floor[a]
    for _ in range(40):
        sound = True
        for a in range(size):
            for b in range(a + 1):
                total = diagonal[a] * (1 + damping) if a == b else matrix[b, a]
                for c in range(b):
                    total -= matrix[a, c] * matrix[b, c]
                matrix[a, b] = np.sqrt(total) if a == b else total / matrix[b, b]
            sound &= matrix[a, a] ** 2 > min(floor[a], 1e-3 * diagonal[a]) / 2
        if sound:
            return
        damping = 4 * damping + 0.01


@subroutine
def _solve(root: Floats, vector: Floats, transposed: bool) -> None:
    """Overwrite ``vector`` with its product by the inverse of ``root``, or of its transpose."""
    size = len(vector)
    for i in range(size):
        a = size - 1 - i if transposed else i
        for b in range(a + 1 if transposed else 0, size if transposed else a):
            vector[a] -= (root[b, a] if transposed else root[a, b]) * vector[b]
        vector[a] /= root[a, a]


@subroutine
def _expand(
    address: int, theta: Floats, problem: Problem, priors: Priors, stage: Stage, weights: Floats
) -> _Local:
    values, steps, roots = derivatives(address, theta, problem, stage, weights)
    floor = np.empty(steps.shape[1])
    for block in range(len(values)):
        for at, index in enumerate(stage.members[block]):
            value, first, floor[at] = (
                _log_prior(theta, priors, index) if index >= 0 else (0.0, 0.0, 1.0)
            )
            values[block] += value
            steps[block, at] += first
        _factor(roots[block], floor)
        _solve(roots[block], steps[block], False)
        _solve(roots[block], steps[block], True)
        reach = _LONGEST_STEP
        for at in range(len(floor)):
            reach = max(reach, abs(steps[block, at]) * np.sqrt(floor[at]))
        for at in range(len(floor)):
            steps[block, at] *= _LONGEST_STEP / reach
    return _Local(values, steps, roots)


@inline
def _put(theta: Floats, priors: Priors, index: int, value: float) -> None:
    row, state = divmod(index, theta.shape[1])
    for j in range(state, state + 1 if priors.own[row] else theta.shape[1]):
        theta[row, j] = value


@subroutine
def _length(root: Floats, vector: Floats) -> float:
    """Return the squared length of ``vector`` in the metric of the information."""
    square = 0.0
    for a in range(len(vector)):
        total = 0.0
        for b in range(a, len(vector)):
            total += root[b, a] * vector[b]
        square += total * total
    return square


@kernel
def metropolis(
    address: int,
    thetas: Floats,
    problem: Problem,
    priors: Priors,
    stage: Stage,
    weights: Floats,
    streams: Streams,
) -> None:
    """Move each block of each draw, by a proposal that is exact where the target is normal."""
    members = stage.members
    moves, shares, back = (
        np.empty(members.shape),
        np.empty(len(members)),
        np.empty(members.shape[1]),
    )
    for draw in range(len(thetas)):
        rng, theta, proposal = streams[draw], thetas[draw], thetas[draw].copy()
        here = _expand(address, theta, problem, priors, stage, weights[draw])
        for block, move in enumerate(moves):
            share = shares[block] = 1.0 if uniform(rng) < _FULL_STEPS else 0.002 ** uniform(rng)
            for at, index in enumerate(members[block]):
                move[at] = normal(rng) * (index >= 0)
                here.values[block] += np.log(here.roots[block, at, at]) - move[at] ** 2 / 2
            _solve(here.roots[block], move, True)
            for at, index in enumerate(members[block]):
                move[at] = share * here.steps[block, at] + np.sqrt(share * (2 - share)) * move[at]
                if index >= 0:
                    _put(proposal, priors, index, theta.flat[index] + move[at])
        there = _expand(address, proposal, problem, priors, stage, weights[draw])
        for block, share in enumerate(shares):
            log_ratio = there.values[block] - here.values[block]
            for at, index in enumerate(members[block]):
                precision = priors.shapes[index // theta.shape[1], _PRECISION]
                if moves[block, at] ** 2 * precision > _LONGEST_MOVE**2:
                    log_ratio = -np.inf
                back[at] = moves[block, at] + share * there.steps[block, at]
                log_ratio += np.log(there.roots[block, at, at])
            log_ratio -= _length(there.roots[block], back) / (2 * share * (2 - share))
            if np.log(uniform(rng)) < log_ratio:
                for index in members[block]:
                    if index >= 0:
                        _put(theta, priors, index, proposal.flat[index])


@subroutine
def _laplace(
    theta: Floats, priors: Priors, members: Ints, root: Floats, occam: Floats, variances: Floats
) -> None:
    unit = np.empty(len(members))
    for at, index in enumerate(members):
        if index >= 0:
            log_width = LOG_ROOT_TWO_PI - np.log(root[at, at])
            occam.flat[index] = _log_prior(theta, priors, index)[0] + log_width
            for other in range(len(unit)):
                unit[other] = other == at
            _solve(root, unit, False)
            for entry in unit:
                variances.flat[index] += entry * entry


@kernel
def climb(
    address: int,
    thetas: Floats,
    problem: Problem,
    priors: Priors,
    stage: Stage,
    weights: Floats,
    laplace: Floats,
    most_steps: int,
    tolerance: float,
) -> None:
    """Move each block towards its mode, shortening any step that loses.

    ``laplace`` (2, draw, row, state) receives each coefficient's term of the log Occam factor, and
    its variance.
    """
    members = stage.members
    for draw in range(len(thetas)):
        theta, shares = thetas[draw], np.ones(len(members))
        here = _expand(address, theta, problem, priors, stage, weights[draw])
        for attempt in range(most_steps):
            trial, promised = theta.copy(), 0.0
            for block, share in enumerate(shares):
                promised = max(promised, share * _length(here.roots[block], here.steps[block]) / 2)
                for at, index in enumerate(members[block]):
                    if index >= 0:
                        lower = priors.shapes[index // theta.shape[1], _LOWER]
                        value = theta.flat[index] + share * here.steps[block, at]
                        _put(trial, priors, index, max(value, lower))
            if promised < tolerance and (attempt or promised < tolerance / 100):
                break
            there = _expand(address, trial, problem, priors, stage, weights[draw])
            for block in range(len(members)):
                gain = there.values[block] - here.values[block]
                if not gain > -1e-9 or np.isnan(there.steps[block, 0]):
                    shares[block] /= 4
                    continue
                # A step that gains little, as along a bound, ends the climb.
                shares[block] = min(1.0, 2 * shares[block]) * (gain > tolerance)
                here.values[block] = there.values[block]
                for at, index in enumerate(members[block]):
                    here.steps[block, at] = there.steps[block, at]
                    for other in range(at + 1):
                        here.roots[block, at, other] = there.roots[block, at, other]
                    if index >= 0:
                        _put(theta, priors, index, trial.flat[index])
        for block in range(len(members)):
            root = here.roots[block]
            _laplace(theta, priors, members[block], root, laplace[0, draw], laplace[1, draw])
