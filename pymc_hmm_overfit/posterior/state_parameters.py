"""Refits any emission whose states each own a slice of the model's free variables.

Only tables of log emissions are evaluated: scores come from finite differences.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.posterior.evidence import generic_log_occam
from pymc_hmm_overfit.posterior.model_emissions import ModelEmissions
from pymc_hmm_overfit.posterior.record import Draws

_NUDGE = 1e-6
_HALVINGS = 5
_ENOUGH_STEPS = 5
"""A state with fewer steps than this mostly shows its prior."""


@dataclass(frozen=True)
class StateParameters:
    """A ``Refitter`` whose parameters (parameter, state) stay within the range that was drawn."""

    evaluate: Callable[[Floats], Floats]
    drawn: Floats  # (draw, parameter, state)
    lower: Floats  # (parameter, 1)
    upper: Floats
    simplices: list[slice]
    observed: Bools

    @classmethod
    def of(cls, draws: Draws, emissions: ModelEmissions) -> Self | None:
        """Return the refitter, or None if the states are not alike slices of free variables."""
        best = draws.best_of(32)
        variables = emissions.evaluator.reached(emissions.components)
        # Shared variables stay at the best draw, and the others are overwritten in place.
        current = {rv: values[best : best + 1].copy() for rv, values in variables.items()}
        evaluator = replace(emissions.evaluator, values={**emissions.evaluator.values, **current})
        table = replace(emissions, evaluator=evaluator).table
        views, parts, simplices = [], [], []
        for rv, values in variables.items():
            axis = _state_axis(current[rv], values[best - 1], table, draws.n_states)
            if axis is not None:
                views.append(np.moveaxis(current[rv], axis, -1)[0])
                parts.append(np.moveaxis(values, axis, -1).reshape(len(values), -1, draws.n_states))
                if parts[-1].shape[1] > 1 and np.allclose(parts[-1].sum(axis=1), 1):
                    stop = sum(part.shape[1] for part in parts)
                    simplices.append(slice(stop - parts[-1].shape[1], stop))
        if not views:
            return None
        ends = np.cumsum([part.shape[1] for part in parts])[:-1]

        def evaluate(parameters: Floats) -> Floats:
            n_used = parameters.shape[1]
            padded = parameters[:, np.arange(draws.n_states) % n_used]
            for view, rows in zip(views, np.split(padded, ends), strict=True):
                view[...] = rows.reshape(view.shape)
            return np.ascontiguousarray(table(0)[:, :n_used])

        drawn = np.concatenate(parts, axis=1)
        if not np.allclose(evaluate(drawn[best, :, ::-1])[:, ::-1], emissions.table(best)):
            return None
        counts = draws.occupancy * draws.series.observed.sum()
        busy = drawn.mT[counts >= min(_ENOUGH_STEPS, counts.max())]
        limits = busy.min(axis=0)[:, None], busy.max(axis=0)[:, None]
        return cls(evaluate, drawn, *limits, simplices, draws.series.observed)

    def table(self, parameters: Floats) -> Floats:
        """Return the log emissions (time, state)."""
        return self.evaluate(self._within_range(parameters))

    def _within_range(self, parameters: Floats) -> Floats:
        parameters = parameters.clip(self.lower, self.upper)
        for rows in self.simplices:
            parameters[rows] /= parameters[rows].sum(axis=0)
        return parameters

    def _finite_table(self, parameters: Floats) -> Floats:
        return np.fmax(self.table(parameters), -1e100)

    def estimate(self, parameters: Floats, weights: Floats) -> tuple[Floats, float]:
        """Take one scoring step for each state, shortened until it gains."""
        parameters, span = self._within_range(parameters), self.upper - self.lower
        table = self._finite_table(parameters)
        nudges = np.where(2 * parameters > self.lower + self.upper, -_NUDGE, _NUDGE)
        scores = np.empty((weights.shape[1], len(parameters), len(weights)))
        for row, unit in enumerate(np.eye(len(parameters))[..., None]):
            nudged = self._finite_table(parameters + unit * nudges * span)
            scores[:, row] = ((nudged - table) / nudges[row]).T.clip(-1e8, 1e8)
        weighted = scores * weights.T[:, None]
        slope = weighted.sum(axis=-1)
        free = ~np.where(slope.T > 0, parameters >= self.upper, parameters <= self.lower).T
        information = weighted @ scores.mT * (free[:, None] & free[..., None]) + np.eye(len(span))
        step = span * np.matvec(np.linalg.pinv(information), slope * free).T

        fit, pending = np.einsum("tk,tk->k", weights, table), np.ones(weights.shape[1], dtype=bool)
        for halvings in range(_HALVINGS):
            trial = self._within_range(parameters + step * pending / 2**halvings)
            gains = np.einsum("tk,tk->k", weights, self._finite_table(trial)) > fit - 1e-6
            parameters, pending = np.where(gains, trial, parameters), pending & ~gains
            if not pending.any():
                break
        n_parameters = len(parameters) - len(self.simplices)
        return parameters, generic_log_occam(self.observed @ weights, n_parameters)


def _state_axis(
    current: Floats, other: Floats, table: Callable[[int], Floats], n_states: int
) -> int | None:
    """Return the axis of ``current`` (1, ...) whose first slice alters just the first state."""
    before = table(0)
    for axis in np.flatnonzero(np.array(other.shape) == n_states):
        first = np.moveaxis(current[0], axis, 0)[:1]
        kept = first.copy()
        first[...] = np.moveaxis(other, axis, 0)[:1]
        changed = (table(0) != before).any(axis=0)
        first[...] = kept
        if changed[0] and not changed[1:].any():
            return int(axis) + 1
    return None
