"""The ways in which the emissions of merged states are refitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.families.base import ParametricFamily, log_emissions
from pymc_hmm_overfit.families.categorical import dirichlet_log_evidence
from pymc_hmm_overfit.posterior.evidence import generic_log_occam

_RUNNER_UP = 8


@dataclass(frozen=True)
class WithinFamily:
    """A merged state is again one member of a built-in family."""

    family: ParametricFamily
    y: Floats

    def estimate(self, parameters: Floats, weights: Floats) -> tuple[Floats, float]:
        return self.family.estimate(parameters, self.y, weights)

    def table(self, parameters: Floats) -> Floats:
        return log_emissions(self.family, parameters, self.y)


@dataclass(frozen=True)
class MixtureOfStates:
    """A merged state emits a mixture of the laws in ``columns`` (time, law), which stay fixed.

    The parameters are the mixing weights (law, state).
    """

    columns: Floats
    observed: Bools

    @cached_property
    def _densities(self) -> Floats:
        return np.exp(self.columns - self.columns.max(axis=1, keepdims=True))

    def estimate(self, parameters: Floats, weights: Floats) -> tuple[Floats, float]:
        claims = weights * self.observed[:, None] / (self._densities @ parameters + 1e-300)
        counts = parameters * (self._densities.T @ claims)
        mixing = (counts + 0.05) / (counts + 0.05).sum(axis=0)
        evidence = dirichlet_log_evidence(counts.T, np.ones(len(counts)))
        return mixing, evidence - (counts * np.log(mixing)).sum()

    def table(self, parameters: Floats) -> Floats:
        return np.log(self._densities @ parameters + 1e-300)


@dataclass(frozen=True)
class BestDrawnLaw:
    """A merged state takes whichever of the drawn laws in ``columns`` (law, time) suits it best.

    The parameters are the positions of those laws, as (1, state).
    """

    columns: Floats
    observed: Bools
    n_parameters: float

    def estimate(self, parameters: Floats, weights: Floats) -> tuple[Floats, float]:
        fits = self.columns @ weights
        occam = generic_log_occam(self.observed @ weights, self.n_parameters)
        return fits.argmax(axis=0)[None].astype(float), occam + self._shortfall(fits).sum()

    def _shortfall(self, fits: Floats) -> Floats:
        """Estimate what an exact maximum would gain on the best drawn law.

        Near a maximum in ``d`` dimensions, the ``m``-th best of many scattered points falls short
        in proportion to ``m ** (2 / d)``.
        """
        rank = min(_RUNNER_UP, len(fits))
        if rank < _RUNNER_UP:
            return np.zeros(fits.shape[1])
        runner_up = np.partition(fits, -rank, axis=0)[-rank]
        return (fits.max(axis=0) - runner_up) / (rank ** (2 / self.n_parameters) - 1)

    def table(self, parameters: Floats) -> Floats:
        return np.ascontiguousarray(self.columns[parameters[0].astype(int)].T)
