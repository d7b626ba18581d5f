"""The three ways in which the emissions of merged states are refitted."""

from dataclasses import dataclass

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.base import ParametricFamily, log_emissions


@dataclass(frozen=True)
class WithinFamily:
    """A merged state is again one member of a built-in family."""

    family: ParametricFamily
    y: Floats

    def estimate(self, parameters: Floats, weights: Floats) -> tuple[Floats, float]:
        return self.family.estimate(parameters, self.y, weights)

    def table(self, parameters: Floats) -> Floats:
        return log_emissions(self.family, parameters, self.y)
