"""The gamma law, for positive values such as step lengths."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import gammainc, gammaln

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import POSITIVE, Law, level_prior
from pymc_hmm_overfit.laws.scales import measure_scales, relative_rounding


def _shape(mu: Any, alpha: Any, resolution: Any) -> Any:
    """Add the variance of rounding, so that no state collapses onto one repeated value."""
    return 1 / (1 / alpha + relative_rounding(mu, resolution)) if resolution else alpha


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
        # Both terms avoid differences of large numbers, for data whose level dwarfs their spread.
        shape, log_y, excess = _shape(mu, alpha, resolution), np.log(y), (y - mu) * (1 / mu)
        stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        peak = np.where(shape > 1e4, stirling, shape * np.log(shape) - shape - gammaln(shape))
        log_ratio = np.where(excess > -0.5, np.log1p(excess), log_y - np.log(mu))
        return peak + shape * (log_ratio - excess) - log_y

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
