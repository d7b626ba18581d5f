"""Refits any emission whose states each own a slice of the free variables, and share the others.

Only tables of log emissions are evaluated: scores come from finite differences.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.draws.users.reader import Reader
from pymc_hmm_overfit.draws.users.symmetry import Axes
from pymc_hmm_overfit.parts.emission import Emission, Refit

_NUDGE = 1e-6
_HALVINGS = 6
_ENOUGH_STEPS = 5
"""A state with fewer steps than this mostly shows its prior."""
_MOST_ROWS = 60


@dataclass(frozen=True, eq=False)
class Refittable(Emission):
    """``theta`` holds the variables' values, which stay near the range that was drawn."""

    evaluate: Callable[[Floats], Floats]  # from (row, state) to (step, state)
    own: Bools  # (row,)
    lower: Floats  # (row, 1)
    upper: Floats
    simplices: list[slice]

    is_dear = True

    @property
    def n_parameters(self) -> float:
        return float(self.own.sum() - sum(self.own[rows.start] for rows in self.simplices))

    def table(self, theta: Floats) -> Floats:
        return np.array([self._table(rows) for rows in theta])

    def _table(self, rows: Floats) -> Floats:
        return np.fmax(self.evaluate(self._within_range(rows)), -1e100)

    def _within_range(self, rows: Floats) -> Floats:
        rows = rows.clip(self.lower, self.upper)
        for simplex in self.simplices:
            rows[simplex] /= rows[simplex].sum(axis=0)
        return rows

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        # The data pin a parameter to one part in the root of the count, from a prior that is taken
        # to be four times as wide as a single observation allows, about as those of `fit` are.
        occam = -self.n_parameters / 2 * np.log1p(16 * (self.data.observed @ weights)).sum(axis=1)
        return Refit(np.array([*map(self._step, theta, weights)]), occam)

    def _step(self, rows: Floats, weights: Floats) -> Floats:
        """Take one scoring step, shortened until it gains."""
        rows, span, size = self._within_range(rows), self.upper - self.lower, rows.shape[1]
        table = self._table(rows)
        nudges = np.where(2 * rows > self.lower + self.upper, -_NUDGE, _NUDGE)
        scores = np.empty((size, len(rows), len(weights)))
        for row, unit in enumerate(np.eye(len(rows))[..., None]):
            nudged = self._table(rows + unit * nudges * span)
            scores[:, row] = ((nudged - table) / nudges[row]).T.clip(-1e8, 1e8)
        weighted = scores * weights.T[:, None]
        # Shared rows have one unknown for all states.
        unknown = np.arange(len(rows)) + len(rows) * np.arange(size)[:, None] * self.own
        slope, information = np.zeros(rows.size), np.eye(rows.size)
        np.add.at(slope, unknown, weighted.sum(axis=2))
        np.add.at(information, (unknown[..., None], unknown[:, None]), weighted @ scores.mT)
        free = ~np.where(slope > 0, (rows >= self.upper).T.ravel(), (rows <= self.lower).T.ravel())
        step = np.zeros(rows.size)
        step[free] = np.linalg.lstsq(information[free][:, free], slope[free])[0]
        for halvings in range(_HALVINGS):
            trial = self._within_range(rows + span * step[unknown].T / 2**halvings)
            if np.vdot(weights, self._table(trial) - table) > -1e-6:
                return trial
        return rows


def refittable(reader: Reader, axes: Axes, counts: Floats) -> tuple[Refittable, Floats] | None:
    """Return the emission and its draws, or None if a state depends on another's slices.

    ``counts`` (draw, state) are the steps that each state is expected to hold.
    """
    size, drawn = reader.n_states, reader.evaluator.reached(list(axes))
    current = {rv: values[:1].copy() for rv, values in drawn.items()}
    table_of = reader.at(current, reader.evaluator.n_draws)[1].table_of
    if any(len(own) > 1 for own in axes.values()) or not any(axes.values()):
        return None

    def by_state(rv: object, values: Floats) -> Floats:
        return np.moveaxis(values, axes[rv][0], -1) if axes[rv] else values[..., None]

    views = [by_state(rv, values)[0] for rv, values in current.items()]
    blocks = [
        by_state(rv, x).reshape(len(x), -1, size if axes[rv] else 1) for rv, x in drawn.items()
    ]
    ends = np.cumsum([0, *(block.shape[1] for block in blocks)])
    theta = np.hstack([block * np.ones(size) for block in blocks])

    def evaluate(rows: Floats) -> Floats:
        padded = rows[:, np.arange(size) % rows.shape[1]]
        for view, own in zip(views, np.split(padded, ends[1:-1]), strict=True):
            view[...] = own[:, : view.shape[-1]].reshape(view.shape)
        return np.array(table_of(0)[:, : rows.shape[1]])

    if ends[-1] > _MOST_ROWS or not np.allclose(
        evaluate(theta[0, :, :1]), evaluate(theta[0])[:, :1]
    ):
        return None
    own = np.repeat([bool(axes[rv]) for rv in drawn], np.diff(ends))
    sums_to_one = [block.shape[1] > 1 and np.allclose(block.sum(axis=1), 1) for block in blocks]
    simplices = [slice(*ends[i : i + 2]) for i in np.flatnonzero(sums_to_one)]
    busy = theta.mT[counts >= min(_ENOUGH_STEPS, counts.max())]
    low, high = busy.min(axis=0), busy.max(axis=0)
    # Fewer states need wider laws than any that were drawn, but none needs a narrower one.
    lower = np.where(low > 0, np.where(own, low, low / 4), 2 * low - high)
    upper = np.where(low > 0, 4 * high, 2 * high - low)
    limits = lower[:, None], upper[:, None]
    return Refittable(
        reader.data, reader.emission.channels, evaluate, own, *limits, simplices
    ), theta
