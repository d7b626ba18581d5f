"""Student's t law, for heavy tails."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import gammaln, stdtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import Law
from pymc_hmm_overfit.laws.normal import Normal


class StudentT(Law):
    """Location ``mu``, scale ``sigma`` and ``nu`` degrees of freedom."""

    name = "student_t"
    links = {"mu": priors.IDENTITY, "sigma": priors.LOG, "nu": priors.LOG}
    reshaped = ("skew_t",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return Normal().default_priors(y) | {"nu": priors.LogNormal(8.0, 1.0)}

    def log_density(self, y: Any, mu: Any, sigma: Any, nu: Any) -> Any:
        power, rate = (nu + 1) / 2, 1 / (np.sqrt(nu) * sigma)
        peak = gammaln(power) - gammaln(nu / 2) + np.log(rate / np.sqrt(np.pi))
        return peak - power * np.log(1 + (rate * (y - mu)) ** 2)

    def cdf(self, y: Floats, mu: Floats, sigma: Floats, nu: Floats) -> Floats:
        return stdtr(nu, (y - mu) / sigma)

    def simulate(self, rng: np.random.Generator, mu: Floats, sigma: Floats, nu: Floats) -> Floats:
        return mu + sigma * rng.standard_t(nu)

    def to_pymc(self, mu: Any, sigma: Any, nu: Any) -> Any:
        return pm.StudentT.dist(nu, mu=mu, sigma=sigma)
