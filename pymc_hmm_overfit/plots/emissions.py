"""The law of each state, over the histogram of the data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.densities import channel_position, densities_of
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.plots.canvas import Canvas, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_emissions(
    idata: xr.DataTree,
    *,
    channel: Any = None,
    ci_prob: float | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot :func:`emission_density`, each state weighted by its share of the time.

    The other arguments are those of :func:`plot_order`.
    """
    draws = aligned(read_draws(idata, model, var_name))
    density, column = densities_of(draws, None, channel, ci_prob), channel_position(draws, channel)
    y = draws.data.values[:, column]
    y, discrete = y[~np.isnan(y)], density.attrs["discrete"]
    canvas = Canvas(["emissions"], (7, 4), backend, figure_kwargs)
    (panel,) = canvas.panels

    bins: Any = int(np.clip(np.sqrt(len(y)), 15, 120))
    if discrete:
        bins = np.arange(y.min() - 0.5, y.max() + 1 + np.ptp(y) // 60, 1 + np.ptp(y) // 60)
    heights, edges = np.histogram(y, bins, density=True)
    canvas.bars(panel, (edges[1:] + edges[:-1]) / 2, heights, np.diff(edges), color="#dddddd")
    x = density["value"].values
    if draws.categories() is not None:
        canvas.ticks(panel, x)
        x = np.arange(len(x))
    for state, share in enumerate(draws.occupancy.mean(axis=0)):
        colour, own = state_colour(state), share * density.isel(state=state)
        canvas.draw.fill_between_y(
            x, own["lower"].values, own["upper"].values, panel, color=colour, alpha=0.25
        )
        canvas.draw.line(x, own["mean"].values, panel, color=colour)
        if discrete and len(x) <= 60:
            canvas.draw.scatter(x, own["mean"].values, panel, color=colour, size=12)
    canvas.label(panel, draws.channel_name(column), "probability" if discrete else "density")
    canvas.legend(draws.state_coords["state"])
    return canvas.collection
