"""The beta law, for shares and proportions."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import betainc, gammaln

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import UNIT, Law
from pymc_hmm_overfit.laws.scales import measure_scales


def _shapes(mu: Any, nu: Any, resolution: float) -> tuple[Any, Any]:
    """Add the variance of rounding, so that no state collapses onto one repeated value."""
    if resolution:
        nu = 1 / (1 / nu + resolution**2 / 3 / (mu * (1 - mu) + resolution**2))
    return mu * nu, (1 - mu) * nu


class Beta(Law):
    """Mean ``mu`` and precision ``nu``. The standard deviation is reported as ``sigma``."""

    name = "beta"
    support = UNIT
    links = {"mu": priors.LOGIT, "nu": priors.LOG}
    givens = ("resolution",)
    open_ends = (0.0, 1.0)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        precision = 1 + y.mean() * (1 - y.mean()) / measure_scales(y).noise ** 2
        return {"mu": priors.Beta(1.0, 1.0), "nu": priors.LogNormal(precision, 1.5)}

    def log_density(self, y: Any, mu: Any, nu: Any, resolution: float) -> Any:
        a, b = _shapes(mu, nu, resolution)
        constant = gammaln(a + b) - gammaln(a) - gammaln(b)
        return constant + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)

    def cdf(self, y: Floats, mu: Floats, nu: Floats, resolution: float) -> Floats:
        return betainc(*_shapes(mu, nu, resolution), y)

    def simulate(self, rng: np.random.Generator, mu: Any, nu: Any, resolution: float) -> Floats:
        return rng.beta(*_shapes(mu, nu, resolution)).clip(1e-300, 1 - 1e-16)

    def to_pymc(self, mu: Any, nu: Any, resolution: float) -> Any:
        return pm.Beta.dist(*_shapes(mu, nu, resolution))

    def derived(self, mu: Any, nu: Any, resolution: float) -> dict[str, Any]:
        return {"sigma": (mu * (1 - mu) / (1 + sum(_shapes(mu, nu, resolution)))) ** 0.5}
