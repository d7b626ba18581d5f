"""The lognormal law, for positive values with a long tail."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import ndtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import POSITIVE, Law
from pymc_hmm_overfit.laws.normal import Normal
from pymc_hmm_overfit.laws.scales import relative_rounding


class LogNormal(Law):
    """The mean ``mu`` and the standard deviation ``sigma`` of the logarithm."""

    name = "lognormal"
    support = POSITIVE
    links = {"mu": priors.IDENTITY, "sigma": priors.LOG}
    givens = ("resolution",)
    open_ends = (0.0,)
    reshaped = ("gamma",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return Normal().default_priors(np.log(y))

    def log_density(self, y: Any, mu: Any, sigma: Any, resolution: float) -> Any:
        return Normal().log_density(np.log(y), mu, _spread(mu, sigma, resolution)) - np.log(y)

    def cdf(self, y: Floats, mu: Floats, sigma: Floats, resolution: float) -> Floats:
        return ndtr((np.log(y) - mu) / _spread(mu, sigma, resolution))

    def simulate(self, rng: np.random.Generator, mu: Any, sigma: Any, resolution: float) -> Floats:
        return rng.lognormal(mu, _spread(mu, sigma, resolution))

    def to_pymc(self, mu: Any, sigma: Any, resolution: float) -> Any:
        return pm.LogNormal.dist(mu, _spread(mu, sigma, resolution))

    def signal(self, y: Floats, **_: Any) -> Floats:
        return np.log(y)


def _spread(mu: Any, sigma: Any, resolution: float) -> Any:
    """Add the variance of rounding, so that no state collapses onto one repeated value."""
    if not resolution:
        return sigma
    return np.sqrt(sigma**2 + relative_rounding(np.exp(mu), resolution))
