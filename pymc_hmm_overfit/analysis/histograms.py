"""The histogram of one channel, and what each state contributes to it."""

from typing import Any, NamedTuple

import numpy as np

from pymc_hmm_overfit.analysis.intervals import interval
from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels.passes import SMOOTHED
from pymc_hmm_overfit.laws.priors import wrapped
from pymc_hmm_overfit.validation import check_choice

_MOST_DRAWS, _MOST_CELLS = 200, 3e7
_N_POINTS, _MOST_BARS = 300, 60
_SKEWED, _SHOWN_IF_SKEWED = 8, 0.97
_TAIL, _FAR = 0.01, 0.5


class Histogram(NamedTuple):
    """On a logarithmic axis, places are log10 of the values, and densities are of that."""

    edges: Floats
    observed: Floats  # (bin,)
    places: Floats
    by_state: Floats  # (3, place, state): median, lower and upper
    """Weighted by the state's share of the data, but for categories."""
    total: Floats  # (place,): the posterior mean
    logarithmic: bool
    n_outside: int
    """How many values lie beyond the edges."""
    masses: dict[float, int]
    """The counts of values at which a continuous law has no density, but may have a mass."""


def _is_skewed(y: Floats) -> bool:
    """Tell whether most of these positive values would share the first few bars."""
    return bool(y.min() >= 0 and y.any() and np.quantile(y, 0.99) > _SKEWED * np.median(y[y > 0]))


def _range(y: Floats) -> tuple[float, float]:
    """Return the range of the values, less any tail that would leave the rest little room."""
    if _is_skewed(y):  # counts, which have no logarithmic axis
        return y.min(), np.quantile(y, _SHOWN_IF_SKEWED, method="higher")
    low, high = np.quantile(y, [_TAIL, 1 - _TAIL], method="nearest")
    reach = _FAR * (high - low) or np.inf
    inside = y[(low - reach <= y) & (y <= high + reach)]
    return inside.min(), inside.max()


def _edges(y: Floats, discrete: bool, whole: bool) -> Floats:
    low, high = (y.min(), y.max()) if whole else _range(y)
    if discrete:
        width = 1 + (high - low) // _MOST_BARS
        return np.arange(low - 0.5, high + width, width)
    n_bins = int(np.clip(1.3 * np.sqrt(len(y)), 12, _MOST_BARS))
    tick = np.diff(np.unique(y)).min(initial=np.inf)
    if high > low and (high - low) / tick < 10 * n_bins:  # rounded, so bars hold whole ticks
        width = tick * np.ceil((high - low) / tick / n_bins)
        return np.arange(low - tick / 2, high + width, width)
    return np.histogram_bin_edges(y, n_bins, (low, high))


def _masses_by_steps(draws: Posterior, column: int, edges: Floats) -> Floats:
    """Return each state's part (draw, bin, state) of the histogram, at the data's covariates."""
    hmm, seen = draws.hmm, draws.emission.scored[:, column]

    def masses(_: int, which: Ints) -> Floats:
        weights = hmm.by_history(draws.passes(which).probabilities(SMOOTHED))[:, seen]
        below, y = [], draws.data.values.copy()
        for edge in edges:
            y[:, column] = edge
            cdf = draws.emission.cdf(draws.parameters.emission[which], y)[..., column][:, seen]
            below.append(hmm.by_state((weights * cdf).mean(axis=1)))
        return np.diff(np.stack(below, axis=1), axis=1)

    count = np.clip(_MOST_CELLS / len(edges) / hmm.size / draws.data.values.shape[1], 1, 100)
    return np.concatenate(draws.visit(masses, draws.spread(int(count))))


def _weighted_densities(draws: Posterior, column: int, values: Floats) -> Floats:
    """Return each state's density (draw, value, state) times its share of the observed steps."""
    seen, which = ~np.isnan(draws.data.values[:, column]), draws.spread(_MOST_DRAWS)
    rows = np.full((len(values), draws.data.values.shape[1]), np.nan)  # sums the others out
    rows[:, column] = values

    def weighted(_: int, some: Ints) -> Floats:
        shares = draws.hmm.by_state(seen @ draws.passes(some).probabilities(SMOOTHED)) / seen.sum()
        return np.exp(draws.tables_at(some, rows)) * shares[:, None]

    return np.concatenate(draws.visit(weighted, which))


def histogram_of(draws: Posterior, column: int, scale: str, ci_prob: float | None) -> Histogram:
    """Return the histogram of a channel, with the fit of draws whose labels are aligned."""
    check_choice("scale", scale, ("auto", "linear", "log"))
    emission, y = draws.emission, draws.data.values[:, column]
    if not (y := y[~np.isnan(y)]).size:
        raise ValueError(f"Every value of {draws.channel_name(column)!r} is missing.")
    discrete, circular, size = emission.discrete[column], emission.circular[column], len(y)
    if scale == "log" and (discrete or circular or y.min() < 0 or not y.any()):
        raise ValueError('scale="log" needs continuous values that are not negative.')
    log = scale == "log" or (scale == "auto" and not (discrete or circular) and _is_skewed(y))
    ends = [] if discrete or circular or y.min() < 0 else [0.0, 1.0][: 1 + (y.max() <= 1)]
    masses = {end: int(count) for end in ends if (count := (y == end).sum())}
    y = y[~np.isin(y, ends)] if sum(masses.values()) < size else y
    y = np.log10(y) if log else wrapped(y) if circular else y
    edges: Any = _edges(y, discrete, whole=scale != "auto" or log)
    if (categories := draws.categories(column)) is not None:
        edges = np.arange(len(categories) + 1) - 0.5
    elif circular:
        edges = np.linspace(-np.pi, np.pi, min(len(edges), 25))
    elif not (discrete or log) and ends:  # a bar must not reach where no value can be
        edges = np.unique(edges.clip(0, 1 if len(ends) > 1 else np.inf))
    counts, places = np.histogram(y, edges)[0], np.asarray((edges[1:] + edges[:-1]) / 2)
    if emission.varies:
        cuts: Any = np.floor(edges) if discrete else 10**edges if log else edges
        cuts = cuts.clip(-np.pi, np.pi - 1e-12) if circular else cuts
        fitted: Any = _masses_by_steps(draws, column, cuts) / np.diff(edges)[:, None]
    else:
        if not discrete:
            even = np.linspace(edges[0], edges[-1], _N_POINTS + 1)
            inner = y[(edges[0] < y) & (y < edges[-1])]  # so that no narrow state is missed
            places = np.union1d((even[1:] + even[:-1]) / 2, inner[:: 1 + len(inner) // _N_POINTS])
        values: Any = np.floor(places) if discrete else 10**places if log else places
        fitted = _weighted_densities(draws, column, values)
        fitted *= (values * np.log(10))[:, None] if log else 1.0
    total = fitted.sum(axis=2).mean(axis=0)
    if categories is not None:  # few and flat, so weights would hide how the states differ
        fitted /= fitted.sum(axis=1, keepdims=True) + 1e-300
    return Histogram(
        edges,
        counts / size / np.diff(edges),
        places,
        interval(fitted, ci_prob),
        total,
        log,
        int(len(y) - counts.sum()),
        masses,
    )
