"""Normal emissions, with a mean and a standard deviation for each state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from scipy.special import gammaln, ndtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.base import Traits, Variables
from pymc_hmm_overfit.families.scales import measure_scales
from pymc_hmm_overfit.kernels.jit import subroutine
from pymc_hmm_overfit.kernels.laws import normal_table, weighted_moments
from pymc_hmm_overfit.kernels.random import truncated_gamma
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for
from pymc_hmm_overfit.series import Series


class _Hyperparameters(NamedTuple):
    mu_mean: float
    mu_sd: float
    variance_shape: float
    variance_scale: float
    sigma_floor: float
    sigma: float = 0.0


class Normal(_Hyperparameters):
    """``mu ~ Normal(mu_mean, mu_sd)`` and ``sigma ** 2 ~ InverseGamma(shape, scale)``.

    ``sigma`` is kept above ``sigma_floor``, or is known if the hyperparameter ``sigma`` is
    positive. The rows of ``theta`` are ``mu`` and ``sigma``.
    """

    traits = Traits("normal", shown=("mu", "sigma"))

    @classmethod
    def from_series(cls, series: Series) -> Self:
        scales = measure_scales(series.values)
        return cls(scales.middle, scales.half_range, 1.0, scales.noise**2 / 2, scales.floor)

    @property
    def n_parameters(self) -> int:
        return 1 if self.sigma > 0 else 2

    def start(self, n_states: int) -> Floats:
        sigma = self.sigma or np.sqrt(self.variance_scale) + self.sigma_floor
        return np.repeat([[self.mu_mean], [sigma]], n_states, axis=1)

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        normal_table(theta, y, out, lanes)

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        moments = weighted_moments(y, weights, lanes)
        for j in range(theta.shape[1]):
            count, mean, squares = moments[0, j], moments[1, j], moments[2, j]
            theta[0, j] = draw_mu(rng, self, count, mean, theta[1, j])
            if self.sigma == 0:
                squares += count * (mean - theta[0, j]) ** 2
                theta[1, j] = draw_sigma(rng, self, count, squares)

    def estimate(self, theta: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
        count, mean, squares = weighted_moments(y, weights, lanes_for(weights.shape[1]))
        shape = self.variance_shape + count / 2
        variance = self.sigma**2 or (self.variance_scale + squares / 2) / shape
        prior_share = 1 / (1 + count * self.mu_sd**2 / variance)
        mu = self.mu_mean + (1 - prior_share) * (mean - self.mu_mean)
        squares = squares + count * (mean - mu) ** 2
        occam = (np.log(prior_share) - ((mu - self.mu_mean) / self.mu_sd) ** 2) / 2
        if self.sigma > 0:
            return np.array([mu, np.full_like(mu, self.sigma)]), occam.sum()
        scale = self.variance_scale + squares / 2
        variance = scale / shape
        occam += (
            self.variance_shape * np.log(self.variance_scale / scale)
            + (gammaln(shape) - gammaln(self.variance_shape))
            + (squares / variance - count * np.log(shape)) / 2
        )
        return np.array([mu, np.maximum(np.sqrt(variance), self.sigma_floor)]), occam.sum()

    def build_emission(self, n_states: int) -> Any:
        mu = pm.Normal("mu", self.mu_mean, self.mu_sd, dims="state")
        if self.sigma > 0:
            variance = pm.math.constant(np.full(n_states, self.sigma**2))
        else:
            variance = variance_prior(
                self.variance_shape, self.variance_scale, self.sigma_floor, dims="state"
            )
        return pm.Normal.dist(mu, pm.Deterministic("sigma", variance**0.5, dims="state"))

    def variables(self, theta: Floats) -> Variables:
        mu, sigma = theta[..., 0, :], theta[..., 1, :]
        free = {} if self.sigma > 0 else {"variance": sigma**2}
        return {name: (("state",), x) for name, x in {"mu": mu, "sigma": sigma, **free}.items()}

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        return np.stack([variables["mu"], variables["sigma"]], axis=-2)

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        return rng.normal(rows[..., 0], rows[..., 1])

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        return ndtr((y - rows[..., 0]) / rows[..., 1])

    def centre(self, rows: Floats) -> Floats:
        return rows[..., 0]


def variance_prior(shape: Any, scale: Any, sigma_floor: Any, **options: Any) -> Any:
    """Add ``variance`` to the model in context: inverse gamma, above the square of the floor."""
    if np.all(sigma_floor == 0):
        return pm.InverseGamma("variance", shape, scale, **options)
    unbounded = pm.InverseGamma.dist(shape, scale)
    return pm.Truncated("variance", unbounded, lower=sigma_floor**2, **options)


@subroutine
def draw_mu(rng: Generator, prior: Any, count: float, mean: float, sigma: float) -> float:
    """Draw a normal's mean, given its standard deviation and the mean of its data."""
    prior_share = 1 / (1 + count * (prior.mu_sd / sigma) ** 2)
    centre = prior.mu_mean + (1 - prior_share) * (mean - prior.mu_mean)
    return centre + prior.mu_sd * np.sqrt(prior_share) * rng.standard_normal()


@subroutine
def draw_sigma(rng: Generator, prior: Any, count: float, squares: float) -> float:
    """Draw a normal's standard deviation, given its data's sum of squares about its mean."""
    scale = prior.variance_scale + squares / 2
    shape = prior.variance_shape + count / 2
    return np.sqrt(scale / truncated_gamma(rng, shape, scale / prior.sigma_floor**2))
