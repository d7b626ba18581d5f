"""What each state emits."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.intervals import read_ci_prob
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.draws.posterior import Posterior, labelled
from pymc_hmm_overfit.labels.alignment import read_aligned

_N_POINTS = 400
_MOST_DRAWS = 1000
_POINTS_AT_ONCE = 200


def channel_position(draws: Posterior, channel: Any) -> int:
    """Return the column of the data with this label; the first if none is given."""
    labels = list(draws.event_coords.get("channel", []))
    if channel is not None and channel not in labels:
        raise ValueError(
            f"`channel` must be one of the data's channels, {labels}, not {channel!r}."
        )
    return 0 if channel is None else labels.index(channel)


def _default_points(column: Floats, discrete: bool) -> Floats:
    """Cover the data evenly, and again by their quantiles so that no narrow state is missed."""
    values = column[~np.isnan(column)]
    margin = 0 if discrete else 0.1 * np.ptp(values)
    even = np.linspace(values.min() - margin, values.max() + margin, _N_POINTS)
    points = np.append(even, np.quantile(values, np.linspace(0, 1, _N_POINTS // 2), method="lower"))
    return np.unique(np.round(points) if discrete else points)


def densities_of(draws: Posterior, values: Any, channel: Any, ci_prob: float | None) -> xr.Dataset:
    """Do the work of ``emission_density`` on draws whose labels are aligned."""
    draws.require_fixed_emissions("An emission density")
    ci_prob, column = read_ci_prob(ci_prob), channel_position(draws, channel)
    categories, discrete = draws.categories(column), bool(draws.emission.discrete[column])
    if values is None:
        points = _default_points(draws.data.values[:, column], discrete)
    elif categories is not None:
        points = categories.get_indexer(np.ravel(values)).astype(float)
    else:
        points = as_floats(values).ravel()
    rows = np.full((len(points), draws.data.values.shape[1]), np.nan)  # sums the others out
    rows[:, column] = points
    which, tail = draws.spread(_MOST_DRAWS), (1 - ci_prob) / 2
    ranks = np.round(np.array([tail, 1 - tail]) * (len(which) - 1)).astype(int)

    def describe(some_rows: Floats) -> Floats:
        densities = np.exp(draws.tables_at(which, some_rows).transpose(1, 2, 0).copy())
        densities.sort()  # much faster than np.quantile
        return np.dstack([densities.mean(axis=-1), densities[..., ranks]])

    n_pieces = -(-len(rows) // _POINTS_AT_ONCE)
    mean, lower, upper = np.concatenate([*map(describe, np.array_split(rows, n_pieces))]).T
    if categories is not None:
        points = categories[points.astype(int)] if values is None else np.ravel(values)
    parts = {"mean": mean, "lower": lower, "upper": upper}
    coords = draws.state_coords | {"value": points}
    attrs = {
        "ci_prob": ci_prob,
        "discrete": int(discrete),
        "typical_covariates": int(draws.emission.varies),
    }
    return xr.Dataset({name: labelled(x, coords) for name, x in parts.items()}, attrs=attrs)


def emission_density(
    idata: xr.DataTree,
    values: Any = None,
    *,
    channel: Any = None,
    ci_prob: float | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Return each state's density or mass function with a credible band, from up to 1,000 draws.

    In a result of ``fit`` with covariates, these are the laws at typical covariates.

    Parameters
    ----------
    idata : xarray.DataTree
    values : array_like, shape (value,), optional
        Where to evaluate. By default, a grid over the data.
    channel : optional
        For vector observations, the label of the channel whose marginal is wanted; by default, the
        first.
    ci_prob : float, optional
        The mass of the pointwise, equal-tailed band. By default, ArviZ's ``stats.ci_prob``.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.Dataset
        ``mean``, ``lower`` and ``upper``, each of shape (state, value).
    """
    return densities_of(read_aligned(idata, model, var_name), values, channel, ci_prob)
