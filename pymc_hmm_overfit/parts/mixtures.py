"""Emissions of unknown shape: Dirichlet-process mixtures of normals, by state or shifted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import ndtr

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels import dirichlet_process as process
from pymc_hmm_overfit.kernels.dirichlet_process import CONCENTRATION, SHIFT
from pymc_hmm_overfit.laws.priors import Variance
from pymc_hmm_overfit.laws.scales import measure_scales
from pymc_hmm_overfit.parts.categorical import by_cell, pick_cells
from pymc_hmm_overfit.parts.emission import Emission, Variables


def _split(theta: Floats) -> list[Floats]:
    """Return the weights, means and standard deviations, each (..., state, component)."""
    return np.split(theta.mT[..., :CONCENTRATION], 3, axis=-1)


@dataclass(frozen=True, eq=False)
class Mixture(Emission):
    """Each state has its own mixture, whose base measure is the prior of the normal law."""

    prior: process.Prior
    prefix: str = ""

    flexible = True

    @classmethod
    def of(cls, data: Data, channels: list[int], settings: Any, prefix: str) -> Self:
        """Return the emission with its prior scaled to the data, but for ``settings``."""
        middle, half_range, noise, floor = measure_scales(data.values[:, channels[0]])
        prior = process.Prior(middle, half_range, 1, noise**2 / 2, floor, 2, 2, 16, half_range)
        values = (float(settings.get(*default)) for default in prior._asdict().items())
        return cls(data, channels, process.Prior(*values), prefix)

    @property
    def n_parameters(self) -> float:
        return 3 * self.prior.n_components

    @property
    def settings(self) -> dict[str, Any]:
        named = self.prior._asdict().items()
        return {self.prefix + key: value for key, value in named if self.ordered or key != "gap_sd"}

    @property
    def coords(self) -> dict[str, Any]:
        return {f"{self.prefix}component": np.arange(int(self.prior.n_components))}

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        return process.tables(theta, values)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        weights, mu, sigma = _split(theta[:, None])
        return np.vecdot(weights, ndtr((y[..., None] - mu) / sigma))[..., None]

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        weights, mu, sigma = _split(theta)
        chosen = pick_cells(rng, weights, size)
        mu, sigma = np.take_along_axis(mu, chosen, 2), np.take_along_axis(sigma, chosen, 2)
        return rng.normal(mu, sigma).mT[..., None]

    def start(self, n_states: int) -> Floats:
        """Make all components alike, so that none attracts the data."""
        prior, size = self.prior, int(self.prior.n_components)
        weights = 0.5 ** np.minimum(np.arange(1, size + 1), size - 1)
        mu = np.full(size, prior.mu_mean - self.ordered * prior.mu_sd)
        sigma = np.full(size, np.sqrt(prior.variance_scale) + prior.sigma_floor)
        return np.tile(np.r_[weights, mu, sigma, 1, 0][:, None], n_states)

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return process.update_separate(streams, self.prior, theta, self.y, weights)

    def variables(self, theta: Floats) -> Variables:
        weights, mu, sigma = _split(theta)
        named = {"weights": weights, "mu": mu, "sigma": sigma, "variance": sigma**2}
        dims = "state", f"{self.prefix}component"
        found: Variables = {self.prefix + name: (dims, x) for name, x in named.items()}
        return found | {f"{self.prefix}concentration": (dims[:1], theta[:, CONCENTRATION])}

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        return self._joined(values, np.zeros((1, n_states, 1)))

    def _joined(self, values: Mapping[str, Floats], shift: Floats) -> Floats:
        names = (self.prefix + name for name in ("weights", "mu", "sigma", "concentration"))
        weights, mu, sigma, concentration = (
            values[name][:, None] if self.ordered else values[name] for name in names
        )
        parts = [weights, mu + shift, sigma, concentration[..., None], shift]
        shape = parts[1].shape[:-1]
        return np.concatenate(
            [np.broadcast_to(x, (*shape, x.shape[-1])) for x in parts], axis=-1
        ).mT

    def centres(self, theta: Floats) -> Floats:
        return np.vecdot(*_split(theta)[:2])

    def truncation(self, theta: Floats) -> float:
        return float(_split(theta)[0][..., -1].mean(axis=0).max())

    def _add_prior(self, dims: tuple[str, ...]) -> tuple[Any, Any, Any]:
        prior, prefix, full = self.prior, self.prefix, (*dims, f"{self.prefix}component")
        concentration = pm.Gamma(
            f"{prefix}concentration", prior.concentration_shape, prior.concentration_rate, dims=dims
        )
        n_sticks = int(prior.n_components) - 1
        weights = pm.StickBreakingWeights(f"{prefix}weights", concentration, n_sticks, dims=full)
        mu = pm.Normal(f"{prefix}mu", prior.mu_mean, prior.mu_sd, dims=full)
        variance = Variance(prior.variance_shape, prior.variance_scale, prior.sigma_floor)
        return weights, mu, variance.to_pymc(f"{prefix}sigma", full)

    def to_pymc(self, histories: Ints) -> Any:
        return pm.NormalMixture.dist(*(by_cell(x, histories) for x in self._add_prior(("state",))))


@dataclass(frozen=True, eq=False)
class Translated(Mixture):
    """All states have one mixture. Their shifts start at zero, with ``HalfNormal(gap_sd)`` gaps."""

    ordered = True

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return process.update_shifted(streams, self.prior, theta, self.y, weights)

    def variables(self, theta: Floats) -> Variables:
        found = {name: (dims[1:], x[:, 0]) for name, (dims, x) in super().variables(theta).items()}
        if theta.shape[2] > 1:
            found[f"{self.prefix}gap"] = ("gap_above",), np.diff(theta[:, SHIFT])
        return found | self.shown(theta)

    def shown(self, theta: Floats) -> Variables:
        return {f"{self.prefix}shift": (("state",), theta[:, SHIFT])}

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        return self._joined(values, values[f"{self.prefix}shift"][..., None])

    def to_pymc(self, histories: Ints) -> Any:
        (weights, mu, sigma), n_gaps = self._add_prior(()), int(histories.max())
        shift = pt.zeros(n_gaps + 1)
        if n_gaps:
            pm.modelcontext(None).add_coord("gap_above", range(n_gaps))
            gap = pm.HalfNormal(f"{self.prefix}gap", self.prior.gap_sd, dims="gap_above")
            shift = shift[1:].set(gap.cumsum())
        shift = pm.Deterministic(f"{self.prefix}shift", shift, dims="state")
        return pm.NormalMixture.dist(weights, mu + by_cell(shift, histories)[:, None], sigma)
