"""The negative binomial law, for counts that vary more than Poisson ones."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import betainc, gammaln, xlogy

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import COUNTS, Law
from pymc_hmm_overfit.laws.poisson import Poisson


class NegativeBinomial(Law):
    """Mean ``mu`` and variance ``mu + mu ** 2 / alpha``."""

    name = "negative_binomial"
    support = COUNTS
    links = {"mu": priors.LOG, "alpha": priors.LOG}
    reshaped = ("zero_inflated_negative_binomial",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        # A state can only show a shape up to about its mean; beyond that it is Poisson.
        shape = priors.LogNormal(float(np.sqrt(9 + y.mean())), float(1.25 + np.log1p(y.mean()) / 6))
        return Poisson().default_priors(y) | {"alpha": shape}

    def log_density(self, y: Any, mu: Any, alpha: Any) -> Any:
        alpha = np.minimum(alpha, 1e10)  # Poisson by then, and beyond it rounding takes over
        ways = gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1)
        return ways + xlogy(y, mu / alpha) - (y + alpha) * np.log1p(mu / alpha)

    def cdf(self, y: Floats, mu: Floats, alpha: Floats) -> Floats:
        return betainc(alpha, y + 1, alpha / (alpha + mu))

    def simulate(self, rng: np.random.Generator, mu: Floats, alpha: Floats) -> Floats:
        return Poisson().simulate(rng, rng.gamma(alpha, mu / alpha))

    def to_pymc(self, mu: Any, alpha: Any) -> Any:
        return pm.NegativeBinomial.dist(mu=mu, alpha=alpha)
