"""Multivariate normal emissions whose means follow formulas, and each channel's own past.

Given the other channels, one is normal with a known shift and spread, so its coefficients are
those of a scalar regression. Given all the means, the errors have a plain multivariate normal law.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import ndtr

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import Law, Support
from pymc_hmm_overfit.laws.normal import Normal
from pymc_hmm_overfit.parts.builder import noise_left
from pymc_hmm_overfit.parts.categorical import by_cell
from pymc_hmm_overfit.parts.channels import Independent
from pymc_hmm_overfit.parts.emission import Emission, Refit, Variables
from pymc_hmm_overfit.parts.mvnormal import MvNormal
from pymc_hmm_overfit.parts.pymc_terms import add_parameters
from pymc_hmm_overfit.parts.regression import Regression

_PINNED = 1e-9
"""The prior standard deviation of the errors' mean, in units of their noise."""


class KnownSpread(Law):
    """The normal law of one channel given the others, whose ``sigma`` the solver is told."""

    name = "mvnormal"
    support = Support("real")  # not `REAL`, whose laws can take outliers
    links = {"mu": priors.IDENTITY}

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return {"mu": Normal().default_priors(y)["mu"]}

    def data_terms(self, y: Floats) -> dict[str, Floats]:
        return {"sigma": np.ones_like(y)}

    def log_density(self, y: Any, mu: Any, sigma: Any) -> Any:
        return Normal().log_density(y, mu, sigma)


@dataclass(frozen=True, eq=False)
class Correlated(Independent):
    """``theta`` holds the rows of each channel's mean in turn, then ``cov`` flattened."""

    parts: list[Regression]
    errors: MvNormal

    imputes = True

    @classmethod
    def of(cls, means: list[Regression], settings: Any) -> Self:
        """Return the emission, with the covariances' prior scaled to what the covariates leave."""
        data, channels = means[0].data, list(range(len(means)))
        default = MvNormal.of(data, channels, {}, "").prior
        for channel, mean in enumerate(means):
            if design := mean.layout.predictors[0].design:
                left = default.cov_df * noise_left(mean.y[:, 0], design, data) ** 2 / 2
                default.cov_scale[channel] = min(default.cov_scale[channel], left)
        pinned = {"mu_mean": np.zeros(len(means)), "mu_sd": _PINNED * np.sqrt(default.cov_scale)}
        errors = MvNormal.of(data, channels, default._asdict() | settings | pinned, "")
        return cls(data, channels, means, errors)

    @property
    def n_parameters(self) -> float:
        return super().n_parameters + self.errors.n_parameters - len(self.channels)

    def _plain(self, theta: Floats, centred: bool = False) -> Floats:
        """Return the ``theta`` of a plain emission at typical covariates, or of the errors."""
        return np.hstack([theta[:, self._ends[:-1]] * (not centred), theta[:, self._ends[-1] :]])

    def _in_histories(self, theta: Floats) -> Floats:
        """Return the covariances (draw, history, channel, channel)."""
        return self._widened(self.errors.split(self._plain(theta))[1], theta.shape[2], 1)

    def _means(self, theta: Floats) -> Floats:
        """Return (draw, 1 or step, history, channel)."""
        means = [part.stepwise(rows)["mu"] for part, rows in self.each(theta)]
        return np.stack(np.broadcast_arrays(*means), axis=-1)

    @cached_property
    def _scored_y(self) -> Floats:
        return np.where(self.scored, self.y, np.nan)[:, None]

    def table(self, theta: Floats) -> Floats:
        n_steps, size = len(self.y), theta.shape[2]
        tables = np.empty((len(theta), n_steps, size, size**self.memory))
        for own, table in zip(theta[:, None], tables, strict=True):
            errors = (self._scored_y - self._means(own)).reshape(n_steps, size, -1, self.y.shape[1])
            for state, rows in enumerate(self._plain(own, centred=True).T[:, None]):
                values = errors[:, state].reshape(-1, self.y.shape[1])
                table[:, state] = self.errors.tables_at(rows, values).reshape(n_steps, -1)
        return tables.reshape(len(theta), n_steps, -1)

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        return self.errors.tables_at(self._plain(theta), values)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        sds = np.sqrt(np.linalg.diagonal(self._in_histories(theta)))
        return ndtr((y[:, None] - self._means(theta)) / sds[:, None])

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        return self.errors.sample(rng, self._plain(theta), size)

    def emit(self, rng: Generator, theta: Floats, windows: Data) -> Floats:
        if not self.varies:
            return Emission.emit(self, rng, theta, windows)
        later, ends = self.on(windows), windows.bounds[1:] - 1
        means = [
            part.stepwise(rows, windows.bounds)["mu"][0, ends] if part.varies else rows[:, 0]
            for part, rows in later.each(theta)
        ]
        roots = np.linalg.cholesky(self._in_histories(theta))
        return np.stack(means, axis=-1) + np.matvec(roots, rng.normal(size=roots.shape[:-1]))

    # Fitting

    def start(self, n_states: int) -> Floats:
        return np.vstack([super().start(n_states), self.errors.start(n_states)[len(self.parts) :]])

    def guess(self, weights: Floats) -> Floats:
        theta = Emission.guess(self, weights)
        theta[:, : self._ends[-1]] = super().guess(weights)
        return theta

    def merged(self, theta: Floats, shares: Floats) -> Floats:
        return np.hstack([super().merged(theta, shares), theta[:, self._ends[-1] :] @ shares])

    @cached_property
    def _patterns(self) -> tuple[Bools, Ints]:
        """The sets of channels that are scored together, and which of them each step has."""
        return np.unique(self.scored, axis=0, return_inverse=True)

    def _sweep(self, theta: Floats, weights: Floats, step: Callable[..., Floats]) -> MvNormal:
        """Move each channel of one draw in place, by ``step(solver, rows, given)``.

        Return the emission of the errors (step * history, channel) that are left.
        """
        (patterns, pattern_of), size = self._patterns, theta.shape[2]
        both, cov = (
            patterns[:, :, None] & patterns[:, None],
            self.errors.split(self._plain(theta))[1],
        )
        precisions = np.linalg.inv(np.where(both[:, None], cov, np.eye(len(self.parts))))
        # A path has one history at each step. Among soft weights, those of a state are averaged.
        shares = weights.reshape(len(self.y), size, -1) + 1e-300
        shares /= shares.sum(axis=2, keepdims=True)
        errors = self._scored_y - self._means(theta)[0]
        by_state = errors.reshape(*shares.shape, -1)
        means = np.nan_to_num(np.einsum("tse,tsec->tsc", shares, by_state))
        for c, (part, rows) in enumerate(self.each(theta)):
            row = precisions[pattern_of, :, c]
            shifted = np.nan_to_num(part.y) + np.vecdot(row, means) / row[..., c] - means[..., c]
            rows[:] = step(part.solver(rows), rows, np.stack([shifted.T, row[..., c].T ** -0.5], 1))
            errors[..., c] = self._scored_y[..., c] - part.stepwise(rows)["mu"][0]
            means[..., c] = np.nan_to_num(np.vecdot(shares, by_state[..., c]))
        return self.errors.with_values(errors.reshape(-1, len(self.parts)))

    def _by_error(self, weights: Floats, n_states: int) -> Floats:
        """Return one draw's weights as (1, step * history, state)."""
        return (weights[..., None] * self._widened(np.eye(n_states), n_states, 0)).reshape(
            1, -1, n_states
        )

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        def draw(stream: Streams, theta: Floats, weights: Floats) -> Floats:
            errors = self._sweep(
                theta,
                weights,
                lambda solver, rows, given: solver.update(stream, rows, weights, given),
            )
            centred, spread = (
                self._plain(theta, centred=True),
                self._by_error(weights, theta.shape[2]),
            )
            theta[:, self._ends[-1] :] = errors.update(stream, centred, spread)[
                :, len(self.parts) :
            ]
            return theta

        return np.concatenate(
            [*map(draw, streams[:, None], theta[:, None].copy(), weights[:, None])]
        )

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        fits = map(self._estimate, theta[:, None].copy(), weights[:, None])
        return Refit(*map(np.concatenate, zip(*fits, strict=True)))

    def _estimate(self, theta: Floats, weights: Floats) -> Refit:
        fits = []

        def climb(solver: Any, rows: Floats, given: Floats) -> Floats:
            fits.append(solver.refit(rows, weights, given))
            return fits[-1].theta

        errors = self._sweep(theta, weights, climb)
        noise = errors.refit(self._plain(theta, True), self._by_error(weights, theta.shape[2]))
        theta[:, self._ends[-1] :] = noise.theta[:, len(self.parts) :]
        # Each channel's factor held the others fixed. A term that all have is freer than that.
        cov = self.errors.split(noise.theta)[1]
        slack = (
            np.log(np.linalg.diagonal(np.linalg.inv(cov))).sum(2) + np.linalg.slogdet(cov)[1]
        ) / 2
        own, shared = np.min([part.layout.n_fixed for part in self.parts], axis=0)
        by_state = sum(fit.by_state for fit in fits) + noise.by_state + own * slack.sum(axis=1)
        return Refit(theta, by_state, sum(fit.common for fit in fits) + shared * slack.mean(axis=1))

    def settle(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        for _ in range(2):
            theta = self.refit(theta, weights).theta
        return Emission.settle(self, streams, theta, weights)

    # Names

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {k: v for k, v in self.errors.settings.items() if k[:3] != "mu_"}

    @property
    def coords(self) -> dict[str, Any]:
        return super().coords | self.errors.coords

    def variables(self, theta: Floats) -> Variables:
        return super().variables(theta) | self.errors.variables(self._plain(theta))

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        cov = self.errors.pack(values, n_states)[:, len(self.parts) :]
        return np.hstack([super().pack(values, n_states), cov])

    def shown(self, theta: Floats) -> Variables:
        return super().shown(theta) | {"cov": self.errors.shown(self._plain(theta))["cov"]}

    def natural(self, theta: Floats) -> Floats:
        return self._plain(theta).mT

    def features(self, theta: Floats) -> Floats:
        spreads = self.errors.features(self._plain(theta))[:, len(self.parts) :]
        return np.hstack([super().features(theta), spreads])

    def to_pymc(self, histories: Ints) -> Any:
        means = pt.broadcast_arrays(*(add_parameters(part, histories)["mu"] for part in self.parts))
        model, ones = pm.modelcontext(None), np.ones(histories.max() + 1)
        typical = [model[f"{part.prefix}mu"] * ones for part in self.parts]
        pm.Deterministic("mu", pt.stack(typical, axis=-1), dims=("state", "channel"))
        return pm.MvNormal.dist(pt.stack(means, axis=-1), by_cell(self.errors.add_cov(), histories))
