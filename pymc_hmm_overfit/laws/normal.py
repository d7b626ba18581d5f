"""The normal law, with its conjugate steps."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import gammaln, ndtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import conjugate
from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import Conjugate, Law
from pymc_hmm_overfit.laws.scales import measure_scales


def _estimate(prior: conjugate.NormalPrior, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Use the mean-field form of the marginal likelihood."""
    count, mean, squares = conjugate.moments(y, weights)
    shape = prior.variance_shape + count / 2
    variance = prior.sigma**2 or (prior.variance_scale + squares / 2) / shape
    prior_share = 1 / (1 + count * prior.mu_sd**2 / variance)
    mu = mean + prior_share * (prior.mu_mean - mean)
    squares = squares + count * (mean - mu) ** 2
    occam = (np.log(prior_share) - ((mu - prior.mu_mean) / prior.mu_sd) ** 2) / 2
    sigma = np.full_like(mu, prior.sigma)
    if not prior.sigma:
        scale = prior.variance_scale + squares / 2
        sigma = np.maximum(np.sqrt(scale / shape), prior.sigma_floor)
        occam += (
            prior.variance_shape * np.log(prior.variance_scale / scale)
            + (gammaln(shape) - gammaln(prior.variance_shape))
            + (squares * shape / scale - count * np.log(shape)) / 2
        )
    return np.stack([mu, np.log(sigma)], axis=1), occam.sum(axis=1)


class Normal(Law):
    """Mean ``mu`` and standard deviation ``sigma``."""

    name = "normal"
    links = {"mu": priors.IDENTITY, "sigma": priors.LOG}
    reshaped = ("student_t", "skew_t")
    conjugate = Conjugate(
        conjugate.normal_tables,
        conjugate.update_normal,
        _estimate,
        lambda settings: conjugate.NormalPrior(**settings),
    )

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        middle, half_range, noise, floor = measure_scales(y)
        return {
            "mu": priors.Normal(middle, half_range),
            "sigma": priors.Variance(1.0, noise**2 / 2, floor),
        }

    def log_density(self, y: Any, mu: Any, sigma: Any) -> Any:
        return -0.5 * ((y - mu) * (1 / sigma)) ** 2 - (np.log(sigma) + LOG_ROOT_TWO_PI)

    def cdf(self, y: Floats, mu: Floats, sigma: Floats) -> Floats:
        return ndtr((y - mu) / sigma)

    def simulate(self, rng: np.random.Generator, mu: Floats, sigma: Floats) -> Floats:
        return rng.normal(mu, sigma)

    def to_pymc(self, mu: Any, sigma: Any) -> Any:
        return pm.Normal.dist(mu, sigma)
