"""The binomial law, and its case of one trial."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import betaincc, gammaln, xlogy

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import COUNTS, Law, Support


class Binomial(Law):
    """The chance ``p`` of each of a known number of ``trials``."""

    name = "binomial"
    support = COUNTS
    links = {"p": priors.LOGIT}
    givens: tuple[str, ...] = ("trials",)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return {"p": priors.Beta(1.0, 1.0)}

    def log_density(self, y: Any, p: Any, trials: Any) -> Any:
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        return ways + xlogy(y, p) + xlogy(trials - y, 1 - p)

    def cdf(self, y: Floats, p: Floats, trials: Any = 1) -> Floats:
        return np.where(y < trials, betaincc(y + 1, np.maximum(trials - y, 1), p), 1.0)

    def simulate(self, rng: np.random.Generator, p: Floats, trials: Any = 1) -> Floats:
        return rng.binomial(np.int64(trials), p).astype(float)

    def to_pymc(self, p: Any, trials: Any) -> Any:
        return pm.Binomial.dist(trials, p)

    def signal(self, y: Floats, trials: Any = 1) -> Floats:
        return priors.LOGIT.forward((y + 0.5) / (trials + 1))


class Bernoulli(Binomial):
    """The chance ``p`` of a one."""

    name = "bernoulli"
    support = Support("0 or 1", 0.0, 1.0, discrete=True)
    givens = ()

    def log_density(self, y: Any, p: Any, trials: Any = 1) -> Any:
        return np.where(y > 0, np.log(p), np.log(1 - p))

    def to_pymc(self, p: Any, trials: Any = 1) -> Any:
        return pm.Bernoulli.dist(p)
