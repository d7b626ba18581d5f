"""Emissions of one unknown shape, moved by an increasing shift for each state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families import dirichlet_process as process
from pymc_hmm_overfit.families.base import Traits, Variables, state_rows
from pymc_hmm_overfit.families.dirichlet_process import COUNT, MU, SHIFT, SIGMA, SUM
from pymc_hmm_overfit.kernels.jit import subroutine
from pymc_hmm_overfit.kernels.simd import Lanes
from pymc_hmm_overfit.series import Series

_SLICE_STEPS = 20
"""Each step about halves the distance from a far start, and costs next to nothing."""


class _Hyperparameters(NamedTuple):
    mu_mean: float
    mu_sd: float
    variance_shape: float
    variance_scale: float
    sigma_floor: float
    concentration_shape: float
    concentration_rate: float
    n_components: float
    gap_sd: float


class Translated(_Hyperparameters):
    """One mixture as in ``Mixture``. Shifts start at zero, with ``HalfNormal(gap_sd)`` gaps."""

    traits = Traits("translated", nonparametric=True, ordered=True, shown=("shift",))
    log_emission = process.log_emission
    simulate = process.simulate
    cdf = process.cdf
    centre = process.mean

    @classmethod
    def from_series(cls, series: Series) -> Self:
        shared = process.default_hyperparameters(series)
        return cls(**shared, gap_sd=shared["mu_sd"])

    def start(self, n_states: int) -> Floats:
        return state_rows(process.starting_rows(self, self.mu_mean - self.mu_sd, n_states)).copy()

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        tallies = process.allocate(rng, theta, y, weights)
        n_states, size = len(tallies), tallies.shape[2]
        for j in range(n_states - 1, -1, -1):
            step = _draw_step(rng, self, theta[SHIFT], j, tallies[j])
            theta[SHIFT, j] += step
            for m in range(size):
                process.move_centre(tallies[j], m, step)
        for j in range(n_states - 1, -1, -1):
            theta[SHIFT, j] -= theta[SHIFT, 0]
            for row in range(MU if j else 0):
                for m in range(size):
                    tallies[0, row, m] += tallies[j, row, m]
        process.draw_mixture(rng, self, tallies[0], theta, 0)
        for j in range(1, n_states):
            for row in range(len(theta) - 1):
                theta[row, j] = theta[row, 0] + theta[SHIFT, j] * (size <= row < 2 * size)

    def build_emission(self, n_states: int) -> Any:
        weights, mu, sigma = process.add_prior(self, ())
        shift = pt.zeros(n_states)
        if n_states > 1:
            pm.modelcontext(None).add_coord("gap_above", range(n_states - 1))
            shift = shift[1:].set(pm.HalfNormal("gap", self.gap_sd, dims="gap_above").cumsum())
        shift = pm.Deterministic("shift", shift, dims="state")
        return pm.NormalMixture.dist(weights, mu + shift[:, None], sigma)

    def variables(self, theta: Floats) -> Variables:
        shift = theta[..., SHIFT, :]
        found = process.variables(theta[..., 0], ()) | {"shift": (("state",), shift)}
        return found | ({"gap": (("gap_above",), np.diff(shift))} if shift.shape[-1] > 1 else {})

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        shared = {name: np.expand_dims(values, 1) for name, values in variables.items()}
        return state_rows(process.join(shared, variables["shift"][..., None]))


@subroutine
def _draw_step(rng: Generator, prior: Any, shift: Floats, j: int, tally: Floats) -> float:
    """Draw how far state ``j`` moves while the others stay: normal, cut off at its neighbours."""
    precision = pull = 0.0
    for m in range(tally.shape[1]):
        precision += tally[COUNT, m] / tally[SIGMA, m] ** 2
        pull += tally[SUM, m] / tally[SIGMA, m] ** 2
        if j == 0:  # the lowest state has no shift: it moves by taking the means along
            precision += 1 / prior.mu_sd**2
            pull += (prior.mu_mean - tally[MU, m]) / prior.mu_sd**2
    lower = shift[j - 1] - shift[j] if j > 0 else -np.inf
    upper = shift[j + 1] - shift[j] if j + 1 < len(shift) else np.inf
    for gap in (lower, upper):
        if np.isfinite(gap):
            precision += 1 / prior.gap_sd**2
            pull += gap / prior.gap_sd**2
    centre, step = pull / precision, 0.0
    for _ in range(_SLICE_STEPS):
        reach = np.sqrt((step - centre) ** 2 - 2 * np.log(1 - rng.random()) / precision)
        left, right = max(lower, centre - reach), min(upper, centre + reach)
        step = left + rng.random() * (right - left)
    return step
