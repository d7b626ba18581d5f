"""Poisson emissions, with a rate for each state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from scipy.special import gammaln, pdtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.base import Traits, Variables
from pymc_hmm_overfit.kernels.laws import poisson_table, weighted_totals
from pymc_hmm_overfit.kernels.random import log_gamma_variate
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for
from pymc_hmm_overfit.series import Series
from pymc_hmm_overfit.validation import check_counts


class _Hyperparameters(NamedTuple):
    mu_shape: float
    mu_rate: float


class Poisson(_Hyperparameters):
    """``mu ~ Gamma(mu_shape, mu_rate)``. The one row of ``theta`` is ``mu``."""

    traits = Traits("poisson", discrete=True, shown=("mu",))
    n_parameters = 1

    @classmethod
    def from_series(cls, series: Series) -> Self:
        check_counts(series.values)
        low, high = np.nanmin(series.values), np.nanmax(series.values) + 1
        mean, sd = (low + high) / 2, (high - low) / 2
        return cls((mean / sd) ** 2, mean / sd**2)

    def start(self, n_states: int) -> Floats:
        return np.full((1, n_states), self.mu_shape / self.mu_rate)

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        poisson_table(theta, y, out, lanes)

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        totals = weighted_totals(y, weights, lanes)
        for j in range(theta.shape[1]):
            variate = np.exp(log_gamma_variate(rng, self.mu_shape + totals[1, j]))
            theta[0, j] = variate / (self.mu_rate + totals[0, j])

    def estimate(self, theta: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
        count, total = weighted_totals(y, weights, lanes_for(weights.shape[1]))
        shape, rate = self.mu_shape + total, self.mu_rate + count
        occam = (
            self.mu_shape * np.log(self.mu_rate / rate)
            + (gammaln(shape) - gammaln(self.mu_shape))
            + (count * shape / rate - total * np.log(shape))
        )
        return (shape / rate)[None], occam.sum()

    def build_emission(self, n_states: int) -> Any:
        return pm.Poisson.dist(pm.Gamma("mu", self.mu_shape, self.mu_rate, dims="state"))

    def variables(self, theta: Floats) -> Variables:
        return {"mu": (("state",), theta[..., 0, :])}

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        return variables["mu"][..., None, :]

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        return rng.poisson(rows[..., 0]).astype(float)

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        return np.where(y < 0, 0.0, pdtr(np.maximum(y, 0), rows[..., 0]))

    def centre(self, rows: Floats) -> Floats:
        return rows[..., 0]
