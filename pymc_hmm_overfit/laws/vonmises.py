"""The von Mises law, for angles."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import i0e

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import ANGLES, Law


def _concentration(kappa: Any, resolution: float) -> Any:
    """Add the variance of rounding, so that no state collapses onto one repeated value."""
    return 1 / (1 / kappa + resolution**2 / 3) if resolution else kappa


class VonMises(Law):
    """Mean direction ``mu`` and concentration ``kappa``."""

    name = "vonmises"
    support = ANGLES
    links = {"mu": priors.ANGLE, "kappa": priors.LOG}
    givens = ("resolution",)
    reshaped = ("wrapped_cauchy",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return {"mu": priors.Direction(), "kappa": priors.LogNormal(1.5, 1.75)}

    def log_density(self, y: Any, mu: Any, kappa: Any, resolution: float) -> Any:
        kappa = _concentration(kappa, resolution)
        return kappa * (np.cos(y - mu) - 1) - np.log(2 * np.pi * i0e(kappa))

    def cdf(self, y: Floats, mu: Floats, kappa: Floats, resolution: float) -> Floats:
        kappa = _concentration(kappa, resolution)
        return stats.vonmises.cdf(y - mu, kappa) - stats.vonmises.cdf(-np.pi - mu, kappa)

    def simulate(self, rng: np.random.Generator, mu: Any, kappa: Any, resolution: float) -> Floats:
        return rng.vonmises(mu, _concentration(kappa, resolution))

    def to_pymc(self, mu: Any, kappa: Any, resolution: float) -> Any:
        return pm.VonMises.dist(priors.wrapped(mu), _concentration(kappa, resolution))
