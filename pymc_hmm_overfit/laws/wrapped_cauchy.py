"""The wrapped Cauchy law, for angles with a sharp peak."""

from typing import Any

import numpy as np
import pymc as pm

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import ANGLES, Law


def _length(rho: Any, resolution: float) -> Any:
    """Blur by the rounding, so that no state collapses onto one repeated value."""
    return rho * np.exp(-0.75 * resolution)


class WrappedCauchy(Law):
    """Mean direction ``mu`` and mean resultant length ``rho``."""

    name = "wrapped_cauchy"
    support = ANGLES
    links = {"mu": priors.ANGLE, "rho": priors.LOGIT}
    givens = ("resolution",)
    reshaped = ("vonmises",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return {"mu": priors.Direction(), "rho": priors.Beta(1.0, 1.0)}

    def log_density(self, y: Any, mu: Any, rho: Any, resolution: float) -> Any:
        rho = _length(rho, resolution)
        distance = (1 - rho) ** 2 + 4 * rho * np.sin((y - mu) / 2) ** 2
        return np.log((1 - rho**2) / (2 * np.pi)) - np.log(distance)

    def cdf(self, y: Any, mu: Any, rho: Any, resolution: float) -> Any:
        rho = _length(rho, resolution)

        def turns(x: Any) -> Any:
            return x / (2 * np.pi) + np.arctan(rho * np.sin(x) / (1 - rho * np.cos(x))) / np.pi

        return turns(y - mu) - turns(-np.pi - mu)

    def simulate(self, rng: np.random.Generator, mu: Any, rho: Any, resolution: float) -> Floats:
        return priors.wrapped(mu - np.log(_length(rho, resolution)) * rng.standard_cauchy(mu.shape))

    def to_pymc(self, mu: Any, rho: Any, resolution: float) -> Any:
        def draw(mu: Any, rho: Any, size: Any) -> Any:
            return priors.wrapped(pm.Cauchy.dist(mu, -np.log(_length(rho, resolution)), size=size))

        return pm.CustomDist.dist(
            mu,
            rho,
            dist=draw,
            logp=lambda y, mu, rho: self.log_density(y, mu, rho, resolution),
            logcdf=lambda y, mu, rho: np.log(self.cdf(y, mu, rho, resolution)),
            class_name="WrappedCauchy",
        )
