"""Pseudo-residuals over time, against normal quantiles, and against their own past."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from pymc_hmm_overfit.analysis.checks import residuals_of
from pymc_hmm_overfit.analysis.courses import Course, autocorrelations, visible
from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.plots.canvas import GREY, Canvas

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_MOST_LAGS = 30
_LIMIT = 1.96
_GUIDE = {"color": "black", "width": 0.8, "alpha": 0.5}


def plot_residuals(
    idata: xr.DataTree,
    kind: str = "forecast",
    *,
    channel: Any = None,
    random_seed: Any = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot :func:`pseudo_residuals`: their course, their quantiles and their autocorrelation.

    The autocorrelation pairs steps of the same sequence only. The thin lines enclose 95% under the
    model. The other arguments are those of :func:`plot_states`.
    """
    draws = read_draws(idata, model, var_name)
    draws = draws if data is None else draws.on(data)
    column, course = channel_position(draws, channel), Course.of(draws.data)
    residuals = residuals_of(draws, kind, random_seed)[:, column]
    if not (seen := np.sort(residuals[~np.isnan(residuals)])).size:
        raise ValueError(f"There is no residual of {draws.channel_name(column)!r} to plot.")
    canvas = Canvas(["course", "quantiles", "autocorrelation"], (12, 3.5), backend, figure_kwargs)
    over_time, quantiles, memory = canvas.panels
    name = f"residual of {draws.channel_name(column)}"

    y = residuals[course.steps]
    shown, area = visible(y), float(np.clip(3000 / len(y), 0.5, 14))
    canvas.dots(over_time, course.x[shown], y[shown], GREY, area)
    canvas.along([over_time], course, room=0.4)
    canvas.label(over_time, y=name)

    expected, shown = ndtri((np.arange(len(seen)) + 0.5) / len(seen)), visible(seen)
    canvas.draw.line(expected[[0, -1]], expected[[0, -1]], quantiles, **_GUIDE)
    canvas.dots(quantiles, expected[shown], seen[shown], GREY, 10)
    canvas.label(quantiles, "normal quantile", name)

    found, pairs = autocorrelations(draws.data, residuals, _MOST_LAGS)
    reach = np.flatnonzero(pairs).max(initial=0) + 1  # the longest lags may pair no residuals
    found, pairs = found[:reach], pairs[:reach]
    lags = np.arange(1, len(found) + 1)
    canvas.bars(memory, lags, found, 0.6, color=GREY)
    across, bound = (lags[:, None] + [-0.5, 0.5]).ravel(), _LIMIT / np.maximum(pairs, 4) ** 0.5
    for sign in (-1, 1):
        canvas.draw.hline(sign * _LIMIT, over_time, **_GUIDE)
        canvas.draw.line(across, sign * bound.repeat(2), memory, **_GUIDE)
    marked = lags if len(lags) <= 10 else lags[(lags == 1) | (lags % 5 == 0)]
    canvas.ticks(memory, marked, at=marked)
    canvas.label(memory, "lag", "autocorrelation")
    return canvas.collection
