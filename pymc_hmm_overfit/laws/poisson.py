"""The Poisson law, with its conjugate steps."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import gammaln, pdtr, xlogy

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import conjugate
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import COUNTS, Conjugate, Law


def _estimate(prior: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    count, mean, _ = conjugate.moments(y, weights)
    shape, rate = prior[0] + count * mean, prior[1] + count
    occam = (
        prior[0] * np.log(prior[1] / rate)
        + (gammaln(shape) - gammaln(prior[0]))
        + count * (shape / rate - mean * np.log(shape))
    )
    return np.log(shape / rate)[:, None], occam.sum(axis=1)


class Poisson(Law):
    """Mean ``mu``."""

    name = "poisson"
    support = COUNTS
    links = {"mu": priors.LOG}
    reshaped = ("negative_binomial", "zero_inflated_poisson")
    conjugate = Conjugate(
        conjugate.poisson_tables,
        conjugate.update_poisson,
        _estimate,
        lambda settings: np.array([settings["mu_shape"], settings["mu_rate"]]),
    )

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        low, high = y.min(), y.max() + 1
        mean, sd = (low + high) / 2, (high - low) / 2
        return {"mu": priors.Gamma((mean / sd) ** 2, mean / sd**2)}

    def log_density(self, y: Any, mu: Any) -> Any:
        return xlogy(y, mu) - mu - gammaln(y + 1)

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return pdtr(y, mu)

    def simulate(self, rng: np.random.Generator, mu: Floats) -> Floats:
        return rng.poisson(np.minimum(mu, 1e18)).astype(float)

    def to_pymc(self, mu: Any) -> Any:
        return pm.Poisson.dist(mu)
