"""Emissions of unknown shape: each state has its own Dirichlet-process mixture of normals."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families import dirichlet_process as process
from pymc_hmm_overfit.families.base import Traits, Variables, state_rows
from pymc_hmm_overfit.kernels.simd import Lanes
from pymc_hmm_overfit.series import Series


class _Hyperparameters(NamedTuple):
    mu_mean: float
    mu_sd: float
    variance_shape: float
    variance_scale: float
    sigma_floor: float
    concentration_shape: float
    concentration_rate: float
    n_components: float


class Mixture(_Hyperparameters):
    """The base measure is the prior of ``Normal``, and each concentration has a gamma prior."""

    traits = Traits("mixture", nonparametric=True)
    log_emission = process.log_emission
    simulate = process.simulate
    cdf = process.cdf
    centre = process.mean

    @classmethod
    def from_series(cls, series: Series) -> Self:
        return cls(**process.default_hyperparameters(series))

    def start(self, n_states: int) -> Floats:
        return state_rows(process.starting_rows(self, self.mu_mean, n_states)).copy()

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        for j, tally in enumerate(process.allocate(rng, theta, y, weights)):
            process.draw_mixture(rng, self, tally, theta, j)

    def build_emission(self, n_states: int) -> Any:
        return pm.NormalMixture.dist(*process.add_prior(self, ("state",)))

    def variables(self, theta: Floats) -> Variables:
        return process.variables(state_rows(theta), ("state",))

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        return state_rows(process.join(variables, np.zeros(1)))
