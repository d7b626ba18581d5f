"""The end of the series, and the fan of its forecast."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.analysis.forecast import forecast
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.plots.canvas import GREY, Canvas, state_colour, time_axis

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_forecast(
    idata: xr.DataTree,
    steps: int = 10,
    *,
    channel: Any = None,
    sequence: int = -1,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> "PlotCollection":
    """Plot the median of :func:`forecast` with two credible bands, above its state probabilities.

    ``options`` go to :func:`forecast`. The other arguments are those of :func:`plot_states`.
    """
    draws = read_draws(idata, model, var_name)
    ahead = forecast(idata, steps, sequence=sequence, model=model, var_name=var_name, **options)
    column, span = channel_position(draws, channel), draws.data.span(sequence)
    past = draws.data.values[span, column][-max(60, 4 * steps) :]
    x, x_name = np.arange(1 - len(past), steps + 1), "steps ahead"
    if "time" in ahead.coords:
        x, x_name = time_axis(draws.data.time[span][-len(past) :].append(ahead["time"].to_index()))
    y = ahead["y"].values.reshape(len(draws), steps, -1)[..., column]
    canvas = Canvas(["data", "probability"], (9, 5), backend, figure_kwargs, stacked=True)
    top, bottom = canvas.panels
    if draws.categories() is not None:
        y = draws.categories().get_indexer(y.ravel()).reshape(y.shape)
        canvas.ticks(top, draws.categories(), "y")

    # The fan opens from the last step, so that even one step ahead has some width.
    canvas.draw.line(x[: len(past)], past, top, color="black", width=1)
    canvas.draw.scatter(x[: len(past)], past, top, color="black", size=4, width=0)
    later, y = x[len(past) - 1 :], np.insert(y.astype(float), 0, past[-1], axis=1)
    for mass in (rcParams["stats.ci_prob"], 0.5):
        lower, upper = np.quantile(y, [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        canvas.draw.fill_between_y(later, lower, upper, top, color=GREY, alpha=0.2)
    canvas.draw.line(later, np.median(y, axis=0), top, color=GREY)
    for state, probability in enumerate(ahead["probability"].values.T):
        canvas.draw.line(later[1:], probability, bottom, color=state_colour(state))
        canvas.draw.scatter(later[1:], probability, bottom, color=state_colour(state), size=10)
    canvas.draw.ylim((0, 1), bottom)
    canvas.label(top, y=draws.channel_name(column))
    canvas.label(bottom, x_name, "probability")
    canvas.legend(draws.state_coords["state"])
    return canvas.collection
