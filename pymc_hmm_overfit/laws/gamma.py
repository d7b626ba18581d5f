"""The gamma law, for positive values such as step lengths."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import gammainc, gammaln

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import POSITIVE, Law, level_prior
from pymc_hmm_overfit.laws.scales import measure_scales


def _shape(mu: Any, alpha: Any, resolution: Any) -> Any:
    """Add the variance of rounding, so that no state collapses onto one repeated value."""
    return 1 / (1 / alpha + (resolution / (mu + resolution)) ** 2 / 3) if resolution else alpha


class Gamma(Law):
    """Mean ``mu`` and shape ``alpha``. The standard deviation is reported as ``sigma``."""

    name = "gamma"
    support = POSITIVE
    links = {"mu": priors.LOG, "alpha": priors.LOG}
    givens = ("resolution",)
    open_ends = (0.0,)
    reshaped = ("lognormal",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        variation = measure_scales(np.log(y)).noise
        return {"mu": level_prior(y), "alpha": priors.LogNormal(1 + variation**-2, 1.5)}

    def log_density(self, y: Any, mu: Any, alpha: Any, resolution: Any) -> Any:
        shape, log_y = _shape(mu, alpha, resolution), np.log(y)
        peak = shape * np.log(shape) - shape - gammaln(shape)
        return peak + shape * (1 + log_y - np.log(mu) - y * (1 / mu)) - log_y

    def cdf(self, y: Floats, mu: Floats, alpha: Floats, resolution: float) -> Floats:
        shape = _shape(mu, alpha, resolution)
        return gammainc(shape, shape * y / mu)

    def simulate(self, rng: np.random.Generator, mu: Any, alpha: Any, resolution: float) -> Floats:
        shape = _shape(mu, alpha, resolution)
        return np.maximum(rng.gamma(shape, mu / shape), 1e-300)

    def to_pymc(self, mu: Any, alpha: Any, resolution: float) -> Any:
        shape = _shape(mu, alpha, resolution)
        return pm.Gamma.dist(shape, shape / mu)

    def derived(self, mu: Any, alpha: Any, resolution: float) -> dict[str, Any]:
        return {"sigma": mu / _shape(mu, alpha, resolution) ** 0.5}
