"""Multivariate normal emissions, with a mean vector and a covariance matrix for each state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import multigammaln, ndtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families import gaussian_algebra as algebra
from pymc_hmm_overfit.families.base import Traits, Variables, state_rows
from pymc_hmm_overfit.families.normal import variance_prior
from pymc_hmm_overfit.families.scales import measure_scales
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for
from pymc_hmm_overfit.limits import MAX_CHANNELS
from pymc_hmm_overfit.series import Series


class _Hyperparameters(NamedTuple):
    mu_mean: Floats
    mu_sd: Floats
    cov_df: float
    cov_scale: Floats
    sigma_floor: Floats


class MvNormal(_Hyperparameters):
    """``mu ~ Normal(mu_mean, mu_sd)`` and ``cov ~ InverseWishart(cov_df, diag(cov_scale))``.

    The standard deviation of each channel given the earlier ones is kept above ``sigma_floor``.
    The rows of ``theta`` are ``mu``, then ``cov`` flattened.
    """

    traits = Traits("mvnormal", multivariate=True, shown=("mu", "cov"))

    @classmethod
    def from_series(cls, series: Series) -> Self:
        if series.columns.shape[1] > MAX_CHANNELS:
            raise ValueError(
                f"The data have {series.columns.shape[1]} channels; the limit is {MAX_CHANNELS}. "
                "Is time their first axis?"
            )
        scales = [measure_scales(column) for column in series.columns.T]
        middle, half_range, noise, floor = np.array(scales).T.copy()
        df = len(scales) + 1.0
        return cls(middle, half_range, df, df * noise**2 / 2, floor)

    @property
    def n_parameters(self) -> int:
        return len(self.mu_mean) * (len(self.mu_mean) + 3) // 2

    def start(self, n_states: int) -> Floats:
        cov = np.diag(self.cov_scale / self.cov_df + self.sigma_floor**2)
        return np.repeat(np.append(self.mu_mean, cov)[:, None], n_states, axis=1)

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        algebra.fill_log_densities(theta, y, out, lanes)

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        count, mean, scatter = algebra.moments(
            algebra.impute(rng, theta, y, weights), weights, lanes
        )
        for j in range(theta.shape[1]):
            algebra.draw_state(rng, self, theta, j, count[j], mean, scatter)

    def estimate(self, theta: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
        count, mean, scatter = algebra.expected_moments(
            theta, y, weights, lanes_for(theta.shape[1])
        )
        size = len(self.mu_mean)
        df, prior_scale = self.cov_df + count, np.diag(self.cov_scale)
        # In units of mu_sd, the mean's prior is standard normal.
        units = np.outer(self.mu_sd, self.mu_sd)
        information = np.linalg.inv((prior_scale + scatter) / units) * (count * df)[:, None, None]
        prior_share = np.linalg.inv(np.eye(size) + information)
        offset = (mean - self.mu_mean) / self.mu_sd
        pulled = offset - np.matvec(prior_share, offset)
        mu = self.mu_mean + self.mu_sd * pulled
        scatter = scatter + np.einsum("j,ja,jb->jab", count, mean - mu, mean - mu)
        scale = prior_scale + scatter
        occam = (
            (np.linalg.slogdet(prior_share)[1] - (pulled**2).sum(axis=1)) / 2
            + self.cov_df * (np.log(self.cov_scale).sum() - np.linalg.slogdet(scale)[1]) / 2
            + (multigammaln(df / 2, size) - multigammaln(self.cov_df / 2, size))
            + df * np.linalg.solve(scale, scatter).trace(axis1=1, axis2=2) / 2
            - count * size * np.log(df / 2) / 2
        )
        root = np.linalg.cholesky(scale / df[:, None, None])
        diagonal = np.arange(size)
        root[:, diagonal, diagonal] = np.maximum(root[:, diagonal, diagonal], self.sigma_floor)
        return self.pack({"mu": mu, "cov": root @ root.mT}), occam.sum()

    def build_emission(self, n_states: int) -> Any:
        size, dims = len(self.mu_mean), ("state", "channel")
        mu = pm.Normal("mu", self.mu_mean, self.mu_sd, dims=dims)
        # Bartlett's factors of the inverse Wishart, in which the floor is a simple bound.
        shapes = (self.cov_df - size + 1 + np.arange(size)) / 2
        variance = variance_prior(shapes, self.cov_scale / 2, self.sigma_floor, dims=dims)
        factor = pt.sqrt(self.cov_scale / variance)[..., None] * np.eye(size)
        if size > 1:
            rows, columns = np.tril_indices(size, -1)
            pm.modelcontext(None).add_coord("channel_pair", range(len(rows)))
            coupling = pm.Normal("coupling", dims=("state", "channel_pair"))
            factor = factor[:, rows, columns].set(coupling)
        inverse = pt.linalg.solve_triangular(factor, np.eye(size), lower=True, b_ndim=2)
        root = np.sqrt(self.cov_scale)[:, None] * inverse
        cov = pm.Deterministic("cov", root @ root.mT, dims=(*dims, "other_channel"))
        return pm.MvNormal.dist(mu, cov)

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        size = len(self.mu_mean)
        return rows[..., :size], rows[..., size:].reshape(*rows.shape[:-1], size, size)

    def variables(self, theta: Floats) -> Variables:
        mu, cov = self._split(state_rows(theta))
        root, dims = np.linalg.cholesky(cov), ("state", "channel")
        variables: Variables = {
            "mu": (dims, mu),
            "cov": ((*dims, "other_channel"), cov),
            "variance": (dims, np.linalg.diagonal(root) ** 2),
        }
        if len(self.mu_mean) > 1:
            factor = np.linalg.inv(root / np.sqrt(self.cov_scale)[:, None])
            rows, columns = np.tril_indices(len(self.mu_mean), -1)
            variables["coupling"] = (("state", "channel_pair"), factor[..., rows, columns])
        return variables

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        mu, cov = variables["mu"], variables["cov"]
        return state_rows(np.concatenate([mu, cov.reshape(*mu.shape[:-1], -1)], axis=-1))

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        mu, cov = self._split(rows)
        return mu + np.matvec(np.linalg.cholesky(cov), rng.normal(size=mu.shape))

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        mu, cov = self._split(rows)
        return ndtr((y - mu) / np.sqrt(np.linalg.diagonal(cov)))

    def centre(self, rows: Floats) -> Floats:
        return rows[..., 0]
