"""Multivariate normal emissions, with a mean vector and a covariance matrix for each state."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import multigammaln, ndtr

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels import gaussian
from pymc_hmm_overfit.laws.priors import Variance
from pymc_hmm_overfit.laws.scales import measure_scales
from pymc_hmm_overfit.limits import MAX_CORRELATED_CHANNELS
from pymc_hmm_overfit.parts.categorical import by_cell
from pymc_hmm_overfit.parts.emission import Emission, Refit, Variables


@dataclass(frozen=True, eq=False)
class MvNormal(Emission):
    """The rows of ``theta`` are ``mu``, then ``cov`` flattened."""

    prior: gaussian.Prior

    imputes = True

    @classmethod
    def of(cls, data: Data, channels: list[int], settings: Any, prefix: str) -> Self:
        """Return the emission with its prior scaled to the data, but for ``settings``."""
        if len(channels) > MAX_CORRELATED_CHANNELS:
            raise ValueError(
                f"The data have {len(channels)} channels; the limit is {MAX_CORRELATED_CHANNELS}. "
                'If time is their first axis, take them as independent, with emission="normal".'
            )
        middle, half_range, noise, floor = np.array([*map(measure_scales, data.values.T)]).T.copy()
        df = len(channels) + 1.0
        defaults = gaussian.Prior(middle, half_range, df, df * noise**2 / 2, floor)._asdict()
        prior = gaussian.Prior(*(settings.get(*default) for default in defaults.items()))
        if prior.cov_df <= len(channels) - 1:
            raise ValueError(f"priors['cov_df'] must be above {len(channels) - 1}.")
        return cls(data, channels, prior)

    @property
    def n_parameters(self) -> float:
        return len(self.channels) * (len(self.channels) + 3) // 2

    @property
    def settings(self) -> dict[str, Any]:
        return self.prior._asdict()

    @property
    def coords(self) -> dict[str, Any]:
        n_pairs = len(self.channels) * (len(self.channels) - 1) // 2
        return {"channel_pair": np.arange(n_pairs)} if n_pairs else {}

    def with_values(self, values: Floats) -> Self:
        """Return the emission for fitting to other values (value, channel), of any number."""
        other = copy(self)
        vars(other)["y"] = values
        return other

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return ``mu`` (..., state, channel) and ``cov`` (..., state, channel, channel)."""
        size, rows = len(self.channels), theta.mT
        return rows[..., :size], rows[..., size:].reshape(*rows.shape[:-1], size, size)

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        return gaussian.tables(theta, values)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        mu, cov = self.split(theta[:, None])
        return ndtr((y[:, None] - mu) / np.sqrt(np.linalg.diagonal(cov)))

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        mu, cov = self.split(theta[:, None])
        noise = rng.normal(size=(len(mu), size, *mu.shape[2:]))
        return mu + np.matvec(np.linalg.cholesky(cov), noise)

    def start(self, n_states: int) -> Floats:
        cov = np.diag(self.prior.cov_scale / self.prior.cov_df + self.prior.sigma_floor**2)
        return np.repeat(np.append(self.prior.mu_mean, cov)[:, None], n_states, axis=1)

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return gaussian.update(streams, self.prior, theta, self.y, weights)

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        return Refit(*map(np.array, zip(*map(self._estimate, theta, weights), strict=True)))

    def _estimate(self, theta: Floats, weights: Floats) -> tuple[Floats, float]:
        """Use the mean-field form of the marginal likelihood."""
        count, mean, scatter = gaussian.expected_moments(theta, self.y, weights)
        size = len(self.channels)
        df, prior_scale = self.prior.cov_df + count, np.diag(self.prior.cov_scale)
        # In units of mu_sd, the mean's prior is standard normal.
        units = np.outer(self.prior.mu_sd, self.prior.mu_sd)
        information = (
            np.linalg.inv(gaussian.steadied(prior_scale + scatter) / units)
            * (count * df)[:, None, None]
        )
        prior_share = np.linalg.inv(np.eye(size) + information)
        offset = (mean - self.prior.mu_mean) / self.prior.mu_sd
        pulled = offset - np.matvec(prior_share, offset)
        mu = mean - self.prior.mu_sd * np.matvec(prior_share, offset)
        scatter = scatter + np.einsum("j,ja,jb->jab", count, mean - mu, mean - mu)
        scale = gaussian.steadied(prior_scale + scatter)
        occam = (
            (np.linalg.slogdet(prior_share)[1] - (pulled**2).sum(axis=1)) / 2
            + self.prior.cov_df
            * (np.log(self.prior.cov_scale).sum() - np.linalg.slogdet(scale)[1])
            / 2
            + (multigammaln(df / 2, size) - multigammaln(self.prior.cov_df / 2, size))
            + df * np.linalg.solve(scale, scatter).trace(axis1=1, axis2=2) / 2
            - count * size * np.log(df / 2) / 2
        )
        root = np.linalg.cholesky(scale / df[:, None, None])
        diagonal = np.arange(size)
        root[:, diagonal, diagonal] = np.maximum(
            root[:, diagonal, diagonal], self.prior.sigma_floor
        )
        return np.hstack([mu, (root @ root.mT).reshape(len(mu), -1)]).T, occam.sum()

    def to_pymc(self, histories: Ints) -> Any:
        mu = pm.Normal("mu", self.prior.mu_mean, self.prior.mu_sd, dims=("state", "channel"))
        return pm.MvNormal.dist(by_cell(mu, histories), by_cell(self.add_cov(), histories))

    def add_cov(self) -> Any:
        """Add the covariances to the model in context, and return them."""
        size, dims = len(self.channels), ("state", "channel")
        # Bartlett's factors of the inverse Wishart, in which the floor is a simple bound.
        shapes = (self.prior.cov_df - size + 1 + np.arange(size)) / 2
        prior = Variance(shapes, self.prior.cov_scale / 2, self.prior.sigma_floor)
        variance = prior.add_variance("variance", dims)
        factor = pt.sqrt(self.prior.cov_scale / variance)[..., None] * np.eye(size)
        if size > 1:
            rows, columns = np.tril_indices(size, -1)
            coupling = pm.Normal("coupling", dims=("state", "channel_pair"))
            factor = factor[:, rows, columns].set(coupling)
        inverse = pt.linalg.solve_triangular(factor, np.eye(size), lower=True, b_ndim=2)
        root = np.sqrt(self.prior.cov_scale)[:, None] * inverse
        return pm.Deterministic("cov", root @ root.mT, dims=(*dims, "other_channel"))

    def variables(self, theta: Floats) -> Variables:
        mu, cov = self.split(theta)
        root, dims = np.linalg.cholesky(cov), ("state", "channel")
        variables: Variables = {
            "mu": (dims, mu),
            "cov": ((*dims, "other_channel"), cov),
            "variance": (dims, np.linalg.diagonal(root) ** 2),
        }
        if len(self.channels) > 1:
            factor = np.linalg.inv(root / np.sqrt(self.prior.cov_scale)[:, None])
            rows, columns = np.tril_indices(len(self.channels), -1)
            variables["coupling"] = (("state", "channel_pair"), factor[..., rows, columns])
        return variables

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        mu, cov = values["mu"], values["cov"]
        return np.concatenate([mu, cov.reshape(*mu.shape[:-1], -1)], axis=-1).mT

    def shown(self, theta: Floats) -> Variables:
        variables = self.variables(theta)
        return {name: variables[name] for name in ("mu", "cov")}

    def averaged(self, theta: Floats) -> Floats:
        return theta.mean(axis=0, keepdims=True)

    def centres(self, theta: Floats) -> Floats:
        return theta[:, 0]

    def features(self, theta: Floats) -> Floats:
        mu, cov = self.split(theta)
        sds = np.sqrt(np.linalg.diagonal(cov))
        rows, columns = np.tril_indices(sds.shape[2], -1)
        correlations = cov[..., rows, columns] / (sds[..., rows] * sds[..., columns])
        return np.concatenate([mu, np.log(sds), correlations], axis=2).mT
