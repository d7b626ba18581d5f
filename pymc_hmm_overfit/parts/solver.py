"""Draws and fits the coefficients of any law, by Newton steps on its weighted log density."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.kernels import newton
from pymc_hmm_overfit.kernels.calls import check_shape, clean
from pymc_hmm_overfit.kernels.newton import Shape
from pymc_hmm_overfit.kernels.predictors import ALL_AT_ONCE, BY_STATE, Problem, Stage, fill_tables
from pymc_hmm_overfit.kernels.random import gammas, normals, uniforms
from pymc_hmm_overfit.kernels.tracing import compiled
from pymc_hmm_overfit.parts.coefficients import Coefficients, Term
from pymc_hmm_overfit.parts.emission import Refit

_TOLERANCE = 0.02
_LARGEST_JOINT_FIT = 150


def _stage(blocks: Any, size: int, split: int) -> Stage:
    members, positions = np.full((len(blocks), max(map(len, blocks))), -1), np.full(size, -1)
    for block, indexes in zip(members, blocks, strict=True):
        block[: len(indexes)], positions[indexes] = indexes, np.arange(len(indexes))
    return Stage(members, positions, split)


class Solver:
    """Works on one layout, with the ``free`` coefficients (row, state) of one number of states.

    ``log_density`` takes the given data, of which only those marked ``varying`` change with the
    step, and then the predictors.
    """

    def __init__(
        self,
        layout: Coefficients,
        log_density: Callable[..., Any],
        varying: tuple[bool, ...],
        problem: Problem,
        free: Bools,
    ) -> None:
        self.layout, self.problem, self._log_density = layout, problem, log_density
        self._varying = (*varying, *map(bool, problem.varying))
        self._free = free & (layout.priors.own[:, None] | (np.arange(free.shape[1]) == 0))
        self._indexes = np.arange(free.size).reshape(free.shape)

    @cached_property
    def _address(self) -> int:
        return compiled(self._log_density, self._varying, len(self.layout.predictors))

    def evaluate(
        self, theta: Floats, function: Any = None, everywhere: bool = False, paired: Any = None
    ) -> Floats:
        """Return the log density, or another function of its arguments, as (draw, step, history).

        It is zero at steps that are not scored, unless asked for ``everywhere``. With ``paired``
        bounds, draw ``i`` is evaluated on sequence ``i`` alone, and the result has one draw.
        """
        check_shape(theta, len(theta), *self._free.shape)
        problem, n_histories = self.problem, theta.shape[2] ** (self.layout.memory + 1)
        if everywhere:
            problem = problem._replace(scored=np.ones_like(problem.scored))
        if paired is not None:
            check_shape(paired, len(theta) + 1)
            problem = problem._replace(segments=paired)
        out = np.zeros((len(theta) if paired is None else 1, len(problem.scored), n_histories))
        address = compiled(function or self._log_density, self._varying, 0)
        fill_tables(address, clean(theta), problem, out)
        return out

    def _stages(self, jointly: bool) -> list[Stage]:
        layout, free, indexes = self.layout, self._free, self._indexes
        local, common = layout.priors.own.copy(), np.ones(len(free), bool)
        local[0] &= not layout.memory  # a location is also needed while other states emit
        stages = []
        for term in layout.terms:
            local[term.rows] &= not (layout.memory and term.predictor == 0)
        for term in layout.populations:
            common[term.variance], common[term.rows] = False, term.group is None
        for split, group in enumerate(layout.groups):
            rows = np.array([np.r_[t.rows] for t in layout.terms if t.group == group]).T
            stages.append(_stage(indexes[rows][:, free[rows[0]]], free.size, split))
        pending = free & common[:, None]
        if jointly and (pending & ~local[:, None]).any() and pending.sum() <= _LARGEST_JOINT_FIT:
            local[:] = False
        by_state, rest = pending & local[:, None], pending & ~local[:, None]
        if by_state.any():
            blocks = [own[mask] for own, mask in zip(indexes.T, by_state.T, strict=True)]
            stages.append(_stage(blocks, free.size, BY_STATE))
        return stages + ([_stage([indexes[rest]], free.size, ALL_AT_ONCE)] if rest.any() else [])

    @cached_property
    def _sampled_stages(self) -> list[Stage]:
        return self._stages(jointly=False)

    @cached_property
    def _fitted_stages(self) -> list[Stage]:
        return self._stages(jointly=True)[::-1]

    def _run(
        self, kernel: Any, stages: Any, theta: Floats, weights: Floats, given: Any, *rest: Any
    ) -> None:
        n_histories = self._free.shape[1] ** (self.layout.memory + 1)
        check_shape(theta, len(weights), *self._free.shape)
        check_shape(weights, len(theta), len(self.problem.scored), n_histories)
        problem = self.problem if given is None else self.problem._replace(given=clean(given))
        for stage in stages:
            kernel(self._address, theta, problem, self.layout.priors, stage, clean(weights), *rest)

    def update(
        self,
        streams: Streams,
        theta: Floats,
        weights: Floats,
        given: Any = None,
        log_prior: Any = None,
    ) -> Floats:
        """Return the next draw. ``log_prior`` is any part of the prior that ``given`` holds."""
        theta = theta.copy()
        self._run(newton.metropolis, self._sampled_stages, theta, weights, given, streams)
        for term in self.layout.populations:
            if term.rows.start in self._partners:
                theta = self._slide(streams, theta, term, log_prior)
            count, scale = self._variance_posterior(theta, term, 0.0)
            self._set_variance(theta, term, scale / gammas(streams, np.full(scale.shape, count)))
        return theta

    def refit(self, theta: Floats, weights: Floats, given: Any = None, skip: Any = ()) -> Refit:
        """Return the mode, with Laplace's Occam factor for all but the rows in ``skip``."""
        theta, layout = theta.copy(), self.layout
        laplace, common = np.zeros((2, *theta.shape)), np.zeros(len(theta))
        self._run(newton.climb, self._fitted_stages, theta, weights, given, laplace, 30, _TOLERANCE)
        for term in layout.populations:
            doubt = laplace[1][:, term.rows]
            if term.rows.start in self._partners:
                theta = self._slide(None, theta, term, None)
                common += self._log_slack(theta, term, doubt)
            count, scale = self._variance_posterior(theta, term, doubt)
            self._set_variance(theta, term, scale / count)
            ratio = layout.predictors[term.predictor].spread ** 2 * count / scale
            terms = np.log(ratio) - ratio + np.log(2 * np.pi / count) / 2
            common += terms @ self._free[term.rows.start]
        occam, by_state = laplace[0].sum(axis=2), layout.priors.own & layout.fixed_rows
        occam[:, list(skip)] = 0
        return Refit(theta, occam @ by_state, common + occam @ ~by_state)

    def _variance_posterior(self, theta: Floats, term: Term, doubt: Any) -> tuple[Floats, Floats]:
        squares = (theta[:, term.rows] ** 2 + doubt).sum(axis=1)
        spread = self.layout.predictors[term.predictor].spread
        return 1 + self._free[term.rows].sum(axis=0) / 2, spread**2 + squares / 2

    def _set_variance(self, theta: Floats, term: Term, values: Floats) -> None:
        theta[:, term.variance] = values if term.own else values[:, :1]

    @cached_property
    def _partners(self) -> dict[int, tuple[Ints, Floats]]:
        """For each random term, the fixed rows that it can mimic, and by what (level, row)."""
        problem, found = self.problem, {}
        for term in (term for term in self.layout.populations if term.group):
            fields = problem.columns[problem.columns[:, 0] == term.predictor]
            ((_, own_x, _, group, _),) = fields[fields[:, 2] == term.rows.start]
            level = np.repeat(problem.levels[group], np.diff(problem.segments))
            x = np.vstack([problem.x, np.ones(len(level))])[:, level >= 0]
            level, rows, loadings = level[level >= 0], [], []
            for _, other_x, row, other_group, own in fields:
                if row >= 0 and other_group < 0 and own >= term.own and self.layout.fixed_rows[row]:
                    sums = (np.bincount(level, x[own_x] * x[i]) for i in (other_x, own_x))
                    loading = next(sums) / np.maximum(next(sums), 1e-300)
                    if np.allclose(loading[level] * x[own_x], x[other_x]):
                        rows.append(row)
                        loadings.append(loading)
            if rows and np.linalg.matrix_rank(loadings) == len(rows):
                found[term.rows.start] = np.array(rows), np.transpose(loadings)
        return found

    def _log_slack(self, theta: Floats, term: Term, doubt: Floats) -> Floats:
        """Return how much freer fixed coefficients are, as group effects can offset them.

        Laplace's factor is found for one block at a time, with the others held.
        ``doubt`` (draw, level, state) is the variance of each effect.
        """
        (rows, loadings), free = self._partners[term.rows.start], self._free[term.rows.start]
        variance, shapes = theta[:, None, term.variance, free], self.layout.priors.shapes
        unshrunk = (doubt[..., free] / variance).clip(1e-12, 1)
        prior = np.diag(
            [max(shape.precision, shape.ridge) for shape in map(Shape._make, shapes[rows])]
        )
        held, loose = (
            np.linalg.slogdet(prior + np.einsum("dls,la,lb->dsab", x, loadings, loadings))[1]
            for x in ((1 / unshrunk - 1) / variance, (1 - unshrunk) / variance)
        )
        return (held - loose).sum(axis=1) / 2

    def _slide(self, streams: Streams | None, theta: Floats, term: Term, log_prior: Any) -> Floats:
        """Trade a group's effects for fixed ones that fit alike, along which steps crawl."""
        rows, loadings = self._partners[term.rows.start]
        covariance = np.linalg.inv(loadings.T @ loadings)
        shift = covariance @ loadings.T @ theta[:, term.rows]
        if streams is not None:
            noise = np.linalg.cholesky(covariance) @ normals(streams, *shift.shape[1:])
            shift += noise * np.sqrt(theta[:, None, term.variance])
        shift = (shift * self._free[term.rows.start])[:, :, slice(None if term.own else 1)]
        moved = theta.copy()
        moved[:, rows] += shift
        moved[:, term.rows] -= loadings @ shift
        before, after = (
            (newton.log_priors(x, self.layout.priors)[:, rows] * self._free[rows]).sum(axis=(1, 2))
            + (log_prior(x) if log_prior else 0.0)
            for x in (theta, moved)
        )
        level = -1.0 if streams is None else np.log1p(-uniforms(streams, 1)[:, 0])
        return np.where((after - before > level)[:, None, None], moved, theta)
