"""Jones and Faddy's skew t law, for one hump with tails of different weight."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import betainc, gammaln

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import Law
from pymc_hmm_overfit.laws.normal import Normal


def _origin(mu: Any, sigma: Any, a: Any, b: Any) -> Any:
    """Return PyMC's location, which lies far from the data where the skew is strong."""
    return mu - sigma * (a - b) * np.sqrt((a + b) / ((2 * a + 1) * (2 * b + 1)))


class SkewT(Law):
    """Mode ``mu`` and scale ``sigma``. A small ``a`` gives a heavy left tail, ``b`` a right one."""

    name = "skew_t"
    links = {"mu": priors.IDENTITY, "sigma": priors.LOG, "a": priors.LOG, "b": priors.LOG}

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return Normal().default_priors(y) | dict.fromkeys("ab", priors.LogNormal(4.0, 1.0))

    def log_density(self, y: Any, mu: Any, sigma: Any, a: Any, b: Any) -> Any:
        t = (y - _origin(mu, sigma, a, b)) * (1 / (sigma * np.sqrt(a + b)))
        root = np.sqrt(1 + t**2)
        arcsinh = np.where(t < 0, -1.0, 1.0) * np.log(np.abs(t) + root)
        log_beta = gammaln(a) + gammaln(b) - gammaln(a + b)
        constant = (1 - a - b) * np.log(2) - log_beta - np.log(sigma * np.sqrt(a + b))
        return constant + (a - b) * arcsinh - (a + b + 1) * np.log(root)

    def cdf(self, y: Floats, mu: Floats, sigma: Floats, a: Floats, b: Floats) -> Floats:
        t = (y - _origin(mu, sigma, a, b)) / sigma
        return betainc(a, b, (1 + t / np.sqrt(a + b + t**2)) / 2)

    def simulate(self, rng: np.random.Generator, mu: Any, sigma: Any, a: Any, b: Any) -> Floats:
        left, right = rng.standard_gamma(a) + 1e-100, rng.standard_gamma(b) + 1e-100
        t = np.sqrt(a + b) * (left - right) / (2 * np.sqrt(left * right))
        return _origin(mu, sigma, a, b) + sigma * t

    def to_pymc(self, mu: Any, sigma: Any, a: Any, b: Any) -> Any:
        return pm.SkewStudentT.dist(a, b, mu=_origin(mu, sigma, a, b), sigma=sigma)
