"""The spread, noise and resolution of a series, to which default priors are scaled."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfinv

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.limits import MAX_STATES

# A normal density this wide, summed over a grid of unit steps, is within 0.2% of one wherever it
# is centred. A narrower one gains likelihood by sitting on a single value of rounded data.
_FLOOR_PER_STEP = 0.6
_MOST_PAIRS, _FEWEST_PAIRS = 400, 8


class Scales(NamedTuple):
    """Four numbers in the data's units."""

    middle: float
    half_range: float
    noise: float
    """A guess at the standard deviation within a state."""
    floor: float
    """The smallest standard deviation that the data's rounding can show."""


def resolution_of(values: Floats) -> float:
    """Return the step to which the values were rounded, or zero if they do not repeat."""
    # Twelve digits of the bulk's range, so that 0.1 + 0.2 and 0.3 are one value.
    low, high = np.quantile(values, [0.05, 0.95])
    span = (high - low) or np.ptp(values) or 1.0
    levels, counts = np.unique(np.round((values - low) / span, 12), return_counts=True)
    repeated = levels[counts > 1]
    if len(repeated) < 2 or len(levels) < 3:
        return 0.0
    return span * min(np.diff(repeated).min(), np.median(np.diff(levels)))


def relative_rounding(level: Any, resolution: Any) -> Any:
    """Return the least variance that positive rounded data can show, over their squared level."""
    return 1 / (1 + 2 * (level / resolution) ** 2)


def _noise(values: Floats, resolution: float) -> float:
    """Match a normal to the smallest gaps between neighbours, which seldom span two states."""
    gaps = np.abs(np.concatenate([values[lag:] - values[:-lag] for lag in (1, 2, 3)]))
    small = np.quantile(gaps[gaps > resolution / 2], 0.1) + resolution / 2
    share = np.clip(np.mean(gaps <= small * (1 + 1e-6)), 0.1, 0.99)
    return min(small / (2 * erfinv(share)), values.std(), _noise_bound(values, resolution))


def _noise_bound(values: Floats, resolution: float) -> float:
    """Bound the noise from afar, for series in which near neighbours never share a state."""
    n_pairs = min(_MOST_PAIRS, len(values) // 2)
    if n_pairs < _FEWEST_PAIRS:
        return np.inf
    windows = np.lib.stride_tricks.sliding_window_view(values, n_pairs)[: MAX_STATES + 1]
    typical = np.sort(np.abs(windows[1:] - windows[0]))[:, 3 * n_pairs // 4] + resolution
    return 2 * typical[typical > 0].min(initial=np.inf)


def measure_scales(column: Floats) -> Scales:
    """Return the scales of one channel (time,), ignoring missing values."""
    values = column[~np.isnan(column)]
    if len(values) == 0:
        raise ValueError("Every value of a channel is missing.")
    low, high = values.min(), values.max()
    if low == high:
        raise ValueError(f"The data are constant (always {low:g}), so they have no scale.")
    if not 1e-100 < high - low < 1e100:
        raise ValueError(
            f"The data's range of {high - low:g} is too extreme to square; rescale it."
        )
    resolution = resolution_of(values)
    noise = _noise(values, resolution)
    return Scales((low + high) / 2, (high - low) / 2, noise, _FLOOR_PER_STEP * resolution)
