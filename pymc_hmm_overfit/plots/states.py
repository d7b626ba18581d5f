"""The series coloured by its states, above their probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.analysis.states import mean_probabilities
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.plots.canvas import (
    GREY,
    MOST_POINTS,
    Canvas,
    bin_starts,
    state_colour,
    time_axis,
)

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_states(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    channel: Any = None,
    sequence: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the data by their most probable state, and :func:`state_probabilities` below them.

    ``channel`` and ``sequence`` pick what is shown; by default, the first channel and all
    sequences end to end. The other arguments are those of :func:`plot_order`.
    """
    draws = aligned(read_draws(idata, model, var_name))
    column, series = channel_position(draws, channel), draws.data
    span = slice(None) if sequence is None else series.span(sequence)
    probabilities = mean_probabilities(draws, kind)[span]
    y, (x, x_name) = series.values[span, column], time_axis(series.time[span])
    canvas = Canvas(["data", "probability"], (10, 5), backend, figure_kwargs, stacked=True)
    top, bottom = canvas.panels

    if len(y) <= MOST_POINTS // 3:
        canvas.draw.line(x, y, top, color=GREY, alpha=0.3, width=0.8)
    starts, likeliest = bin_starts(len(y)), probabilities.argmax(axis=1)
    shares = np.add.reduceat(probabilities, starts) / np.diff(starts, append=len(y))[:, None]
    edges = np.cumsum(np.pad(shares, [(0, 0), (1, 0)]), axis=1)
    size = float(np.clip(3000 / len(y), 1, 18))
    for state in range(draws.n_states):
        colour, own = state_colour(state), likeliest == state
        canvas.draw.scatter(x[own], y[own], top, color=colour, size=size, width=0)
        canvas.draw.fill_between_y(
            x[starts], edges[:, state], edges[:, state + 1], bottom, color=colour
        )
    if sequence is None and len(series.lengths) <= 50:
        for start in series.bounds[1:-1]:
            canvas.draw.vline(x[start], top, color=GREY, alpha=0.4, width=0.8)
    if draws.categories() is not None:
        canvas.ticks(top, draws.categories(), "y")
    canvas.label(top, y=draws.channel_name(column))
    canvas.label(bottom, x_name, f"{kind} probability")
    canvas.draw.ylim((0, 1), bottom)
    canvas.legend(draws.state_coords["state"])
    return canvas.collection
