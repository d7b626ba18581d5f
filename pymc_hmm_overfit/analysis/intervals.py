"""Medians and credible intervals over draws, of numbers and of directions."""

import numpy as np
from arviz_base import rcParams

from pymc_hmm_overfit.arrays import Floats


def read_ci_prob(ci_prob: float | None) -> float:
    """Return the mass of an interval; by default, ArviZ's."""
    ci_prob = rcParams["stats.ci_prob"] if ci_prob is None else ci_prob
    if not 0 < ci_prob < 1:
        raise ValueError(f"`ci_prob` must be between 0 and 1, not {ci_prob!r}.")
    return ci_prob


def unwrapped(values: Floats) -> Floats:
    """Join the two ends of those (draw, ...) that are directions on both sides of pi."""
    centre = np.angle(np.exp(1j * np.nan_to_num(values, posinf=0)).mean(axis=0))
    with np.errstate(invalid="ignore"):
        joined = values - 2 * np.pi * np.rint((values - centre) / (2 * np.pi))
        narrower = joined.std(axis=0) < values.std(axis=0)
    return np.where(narrower & (abs(values) <= np.pi).all(axis=0), joined, values)


def interval(values: Floats, ci_prob: float | None = None, angles: bool = False) -> Floats:
    """Return the median and the equal-tailed ends (3, ...) of (draw, ...).

    With ``angles``, an end lies beyond pi if the interval goes round that way.
    """
    tail = (1 - read_ci_prob(ci_prob)) / 2
    values = unwrapped(values) if angles else values
    return np.quantile(values, [0.5, tail, 1 - tail], axis=0, method="nearest")
