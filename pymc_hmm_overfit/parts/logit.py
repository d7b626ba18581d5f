"""Rows of probabilities that follow a formula, as multinomial logits against staying.

At typical covariates the rows have the Dirichlet prior of constant ones. That is the likelihood of
one more occasion, whose counts are the prior's parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import softmax

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.formulas import Design
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels.newton import Shape
from pymc_hmm_overfit.kernels.sparse import normalise
from pymc_hmm_overfit.parts.coefficients import LOGIT_EFFECT_SD, Coefficients, Predictor
from pymc_hmm_overfit.parts.emission import Refit, Variables
from pymc_hmm_overfit.parts.problems import problem_for
from pymc_hmm_overfit.parts.pymc_terms import add_normal, add_terms
from pymc_hmm_overfit.parts.rows import MATRIX, Rows
from pymc_hmm_overfit.parts.solver import Solver

_IMPOSSIBLE = 1e-130
_AVERAGED_OCCASIONS = 256


def _log_probability(*arguments: Any) -> Any:
    """Take the count of each outcome, then the logit of each."""
    counts, logits = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
    largest = reduce(np.maximum, [getattr(logit, "value", logit) for logit in logits])
    log_total = np.log(sum(np.exp(logit - largest) for logit in logits)) + largest
    return sum(map(np.multiply, counts, logits)) - sum(counts) * log_total


@dataclass(frozen=True, eq=False)
class LogitRows(Rows):
    """After the probabilities at typical covariates, ``theta`` holds the rows of ``layout``."""

    data: Data
    design: Design
    effect_sd: float = LOGIT_EFFECT_SD
    spread: float = 0.3

    varies = True

    @property
    def n_past(self) -> int:  # type: ignore[override]
        return self.design.memory

    @cached_property
    def layout(self) -> Coefficients:
        """The coefficients of one logit."""
        predictor = Predictor(
            self.name, Shape(ridge=0.05), self.design, self.effect_sd, self.spread
        )
        return Coefficients([predictor])

    @cached_property
    def _allowed(self) -> Bools:
        return self.prior.concentration > 0

    @cached_property
    def _free(self) -> Bools:
        """Which moves (source, state) have coefficients."""
        return (
            self._allowed & ~np.eye(self.n_states, dtype=bool)
            if self.dims == MATRIX
            else self._allowed
        )

    @cached_property
    def _reference(self) -> Ints:
        return (self._allowed + np.eye(*self._allowed.shape) * self._allowed).argmax(axis=1)

    @property
    def _occasions(self) -> Any:
        return slice(None) if self.dims == MATRIX else self.data.bounds[:-1]

    @cached_property
    def _covariates(self) -> tuple[Floats, Ints]:
        """The columns and then the offset (column, occasion), and the levels (group, occasion)."""
        (x,), levels = self.layout.covariates(self.data), self.layout.levels(self.data)
        sequences = self.data.sequence_of[self._occasions]
        return np.nan_to_num(x[:, self._occasions]), levels[:, sequences]

    def on(self, data: Data) -> Self:
        return replace(self, data=data)

    def _logits(self, theta: Floats) -> Floats:
        """Return ``theta`` with logits in place of its probabilities."""
        logits, sources = theta.copy(), np.arange(len(self._allowed))
        logits[:, 0] = np.log(np.maximum(theta[:, 0], _IMPOSSIBLE))
        logits[:, 0] -= logits[:, 0, sources, self._reference, None]
        return logits

    def at(self, theta: Floats, x: Floats, levels: Ints) -> Floats:
        """Return the probabilities for columns and levels of shape (1 or draw, ..., occasion)."""
        flat = theta.reshape(*theta.shape[:2], -1)
        slopes = np.zeros((len(flat), x.shape[1], flat.shape[2]))
        slopes[:, -1] = self._free.ravel()  # of the offset
        for term in self.layout.terms:
            if term.group is None:
                slopes[:, term.columns] = flat[:, term.rows]
        with np.errstate(divide="ignore"):
            logits = x.mT @ slopes + np.log(flat[:, :1])
        for term in self.layout.terms:
            if term.group:
                level = levels[:, self.layout.groups.index(term.group), :, None]
                effects = np.take_along_axis(flat[:, term.rows], level, axis=1) * (level >= 0)
                logits += effects * x[:, term.columns[0], :, None]
        normalise(logits.reshape(-1, self.n_states))
        return logits.reshape(*logits.shape[:2], *theta.shape[2:])

    def chances(self, theta: Floats, matrices: Any = None) -> Floats:
        x, levels = self._covariates
        return self.at(theta, x[None], levels[None])

    def average(self, theta: Floats) -> Floats:
        x, levels = self._covariates
        some = np.random.default_rng(0).permutation(x.shape[1])[:_AVERAGED_OCCASIONS]
        x, levels = x[None, :, some], levels[None, :, some]
        batches = np.array_split(theta, 1 + theta[:, 0].size // 4000)
        return np.concatenate([self.at(batch, x, levels).mean(axis=1) for batch in batches])

    def ahead(self, theta: Floats, windows: Data) -> Floats:
        (x, levels), ends = self.on(windows)._covariates, windows.bounds[1:] - 1
        return self.at(theta, x.T[ends, :, None], levels.T[ends, :, None])[:, 0]

    def start(self) -> Floats:
        theta = self.layout.start(self._allowed.size).reshape(-1, *self._allowed.shape)
        return np.concatenate([super().start(), theta[1:]])

    @cached_property
    def _solver(self) -> Solver:
        data, size = self.data, self.n_states
        layout = Coefficients([self.layout.predictors[0]] * size)
        problem = problem_for(layout, data, np.zeros((1, 1, len(data.values))), np.empty((0, 0)))
        x = np.pad(problem.x[:, self._occasions], [(0, 0), (0, 1)])
        segments = np.searchsorted(np.arange(len(data.values))[self._occasions], problem.segments)
        problem = problem._replace(
            scored=np.ones(x.shape[1], bool),
            x=x,
            segments=np.append(segments, x.shape[1]),
            levels=np.pad(problem.levels, [(0, 0), (0, 1)], constant_values=-1),
        )
        free = np.tile(self._free, (len(self.start()), 1, 1))
        free[0] = self._allowed & (np.arange(size) != self._reference[:, None])
        return Solver(
            layout, _log_probability, (True,) * size, problem, self._stacked(free[None])[0]
        )

    def _stacked(self, theta: Any) -> Any:
        """Return the solver's form: all intercepts, then the other rows of each logit in turn."""
        others = theta[:, 1:].transpose(0, 3, 1, 2).reshape(len(theta), -1, theta.shape[2])
        return np.concatenate([theta[:, 0].mT, others], axis=1)

    def _unstacked(self, stacked: Floats) -> Floats:
        size, (n_draws, _, n_sources) = self.n_states, stacked.shape
        others = stacked[:, size:].reshape(n_draws, size, -1, n_sources).transpose(0, 2, 3, 1)
        probabilities = softmax(stacked[:, :size].mT, axis=2) * self._allowed
        return np.concatenate([probabilities[:, None], others], axis=1)

    def _observations(self, counts: Floats) -> tuple[Floats, Floats]:
        """Return the weights and the given data of one draw, with the prior as a last occasion."""
        given = np.empty((*counts.shape[1:], len(counts) + 1))  # occasions last, for long loops
        np.multiply(counts.transpose(1, 2, 0), self._allowed[..., None], out=given[..., :-1])
        given[..., -1] = self.prior.concentration
        return np.sign(given.sum(axis=1) - 1e-7).T[None], given

    def _log_prior(self, stacked: Floats) -> Floats:
        logits = stacked[:, : self.n_states]
        logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return (self.prior.concentration.T * logs).sum(axis=(1, 2))

    def update(self, streams: Streams, theta: Floats, counts: Floats, firsts: Floats) -> Floats:
        stacked = self._stacked(self._logits(theta))
        for i, own in enumerate(map(self._observations, counts if self.n_states > 1 else [])):
            at = slice(i, i + 1)
            stacked[at] = self._solver.update(streams[at], stacked[at], *own, self._log_prior)
        return self._unstacked(stacked)

    def refit(self, theta: Floats, counts: Floats) -> Refit:
        constant = super().refit(theta, counts)
        if theta.shape[1:] != (start := self.start()).shape:
            theta = np.concatenate([constant.theta, np.tile(start[1:], (len(counts), 1, 1, 1))], 1)
        if self.n_states == 1:
            return constant._replace(theta=theta)
        fits = [
            self._solver.refit(own[None], *self._observations(seen), skip=range(self.n_states))
            for own, seen in zip(self._stacked(self._logits(theta)), counts, strict=True)
        ]
        stacked, by_state, common = map(np.concatenate, zip(*fits, strict=True))
        return Refit(self._unstacked(stacked), constant.by_state + by_state, common)

    def estimated(self, n_states: int) -> Rows:
        rows = super().estimated(n_states)
        return replace(rows, prior=rows.prior._replace(concentration=rows.prior.concentration / 2))

    @property
    def settings(self) -> dict[str, Any]:
        return {f"{self.name}_effect_sd": self.effect_sd, f"{self.name}_spread": self.spread}

    @property
    def coords(self) -> dict[str, Any]:
        return self.layout.coords | (
            {} if self._free.all() else {"move": np.arange(self._free.sum())}
        )

    def variables(self, theta: Floats) -> Variables:
        logits = self._logits(theta)
        found = self.layout.variables(logits if self.dims == MATRIX else logits[:, :, 0], self.dims)
        for term in self.layout.terms if 0 < self._free.sum() < self._free.size else []:
            dims, values = found[term.name]
            found[f"{term.name}_free"] = ("move", *dims[2:]), values[:, self._free]
        return super().variables(theta) | found

    def shown(self, theta: Floats) -> Variables:
        hidden = {self.name, *(term.name for term in self.layout.populations)}
        found = self.variables(theta).items()
        return {
            name: (dims, values)
            for name, (dims, values) in found
            if dims == self.dims and name not in hidden and not name.endswith("variance")
        }

    def pack(self, values: Mapping[str, Floats], n_draws: int) -> Floats:
        theta = self.layout.pack(values, values[self.name][:, None])
        return theta.reshape(n_draws, -1, *self._allowed.shape)

    def _add_free(self, name: str, sd: Any, unit: float, dims: tuple[str, ...]) -> Any:
        """Add coefficients for the free moves alone, and return them among zeros for the others."""
        if self._free.all():
            return add_normal(name, sd, unit, dims)
        coords, at = pm.modelcontext(None).coords, np.nonzero(self._free)
        values = pt.zeros([len(coords[dim]) for dim in dims])
        if self._free.any():
            sd = sd[at] if np.ndim(sd) else sd
            values = values[at].set(add_normal(f"{name}_free", sd, unit, ("move", *dims[2:])))
        return pm.Deterministic(name, values, dims=dims)

    def to_pymc(self) -> Any:
        shape = self._allowed.shape[-len(self.dims) :]
        logits = pt.log(pt.maximum(super().to_pymc(), _IMPOSSIBLE)).reshape(self._allowed.shape)
        logits -= logits[np.arange(len(self._allowed)), self._reference, None]
        logits = logits.reshape(shape)
        (total,), _ = add_terms(self.layout, self.data, [logits], self.dims, self._add_free)
        total = logits + total[self._occasions] * self._free.reshape(shape)
        return pt.special.softmax(total, axis=-1) * self._allowed.reshape(shape)
