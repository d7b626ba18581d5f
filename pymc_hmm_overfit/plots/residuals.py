"""Pseudo-residuals over time, against normal quantiles, and against their own past."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from pymc_hmm_overfit.analysis.checks import pseudo_residuals
from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.plots.canvas import GREY, Canvas, time_axis

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_MOST_LAGS = 30


def plot_residuals(
    idata: xr.DataTree,
    kind: str = "forecast",
    *,
    channel: Any = None,
    random_seed: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot :func:`pseudo_residuals`: their course, their quantiles and their autocorrelation.

    The other arguments are those of :func:`plot_states`.
    """
    draws = read_draws(idata, model, var_name)
    found = pseudo_residuals(idata, kind, random_seed=random_seed, model=model, var_name=var_name)
    residuals = found.values.reshape(draws.data.values.shape)[:, channel_position(draws, channel)]
    seen, (x, x_name) = np.sort(residuals[~np.isnan(residuals)]), time_axis(draws.data.time)
    canvas = Canvas(["course", "quantiles", "autocorrelation"], (12, 3.5), backend, figure_kwargs)
    course, quantiles, memory = canvas.panels
    dots = {"color": GREY, "size": float(np.clip(3000 / len(x), 0.5, 14)), "width": 0}

    canvas.draw.scatter(x, residuals, course, **dots)
    canvas.label(course, x_name, "residual")

    expected = ndtri((np.arange(len(seen)) + 0.5) / len(seen))
    canvas.draw.line(expected[[0, -1]], expected[[0, -1]], quantiles, color="black", width=0.8)
    canvas.draw.scatter(expected, seen, quantiles, **dots | {"size": 10})
    canvas.label(quantiles, "normal quantile", "residual")

    centred = np.nan_to_num(residuals - seen.mean())
    lags = np.arange(1, min(_MOST_LAGS, len(x) // 3) + 1)
    products = np.array([centred[lag:] @ centred[:-lag] for lag in lags])
    canvas.bars(memory, lags, products / (centred @ centred), 0.6, color=GREY)
    for sign in (-1, 1):
        canvas.draw.hline(sign * 1.96, course, color="black", width=0.8, alpha=0.4)
        canvas.draw.hline(
            sign * 1.96 / np.sqrt(len(seen)), memory, color="black", width=0.8, alpha=0.4
        )
    canvas.label(memory, "lag", "autocorrelation")
    return canvas.collection
