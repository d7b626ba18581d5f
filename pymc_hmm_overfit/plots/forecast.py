"""The end of the series, and the fan of its forecast."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.courses import Course, time_axis
from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.analysis.forecast import forecast
from pymc_hmm_overfit.analysis.intervals import interval, read_ci_prob
from pymc_hmm_overfit.analysis.states import mean_probabilities
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.laws.priors import wrapped
from pymc_hmm_overfit.plots.canvas import GREY, PALE, Canvas

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_INNER = "#ababab"
_N_SIMULATED = 60


def _draw_fan(canvas: Canvas, x: np.ndarray, y: Any, ci_prob: float) -> dict[str, Any]:
    """Draw the median of ``y`` (draw, step) in two bands, and return the style of each."""
    top, styles = canvas.panels[0], dict[str, Any](median={"color": GREY})
    for mass, colour in zip(sorted([ci_prob, 0.5], reverse=True), (PALE, _INNER), strict=True):
        median, lower, upper = interval(y, mass)
        canvas.draw.fill_between_y(x, lower, upper, top, color=colour)
        styles[f"{mass:.0%} interval"] = {"color": colour, "width": 8}
    canvas.draw.line(x, median, top, color=GREY)
    return styles


def plot_forecast(
    idata: xr.DataTree,
    steps: int = 10,
    *,
    channel: Any = None,
    sequence: int = -1,
    ci_prob: float | None = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> "PlotCollection":
    """Plot the end of a sequence and its :func:`forecast`, above the state probabilities of both.

    Numbers get a median and two bands. Angles and categories have no such thing, so some simulated
    values are drawn. ``options`` go to :func:`forecast`. The other arguments are those of
    :func:`plot_emissions`.
    """
    if sequence is None:
        raise ValueError("A picture shows one forecast, so `sequence` must be a number.")
    draws = read_aligned(idata, model, var_name, data)
    options |= {"sequence": sequence, "data": data, "model": model, "var_name": var_name}
    ahead, column = forecast(idata, steps, **options), channel_position(draws, channel)
    past = Course.of(draws.data, sequence)
    recent = past.steps[-max(60, 4 * steps) :]
    x, x_name = np.append(recent - recent[-1], np.arange(1, steps + 1)), "steps ahead"
    later = time_axis(ahead["time"].to_index()) if "time" in ahead.coords else None
    if later is not None and time_axis(draws.data.time[draws.data.rows == recent[-1]]) is not None:
        x, x_name = np.append(past.x[-len(recent) :], later), past.name
    now, seen = len(recent), draws.data.values[recent, column]
    course = Course(draws.data, np.append(recent, recent[-1:].repeat(steps)), x, x_name)
    y = ahead["y"].values.reshape(len(draws), steps, -1)[..., column]
    canvas = Canvas(["data", "probability"], (9.5, 5), backend, figure_kwargs, stacked=True)
    (top, bottom), categories = canvas.panels, draws.categories(column)

    if categories is not None or draws.emission.circular[column]:
        y = y[draws.spread(_N_SIMULATED)].ravel()
        if categories is None:
            y, seen = wrapped(y.astype(float)), wrapped(seen)
            canvas.angle_ticks(top, "y")
        else:  # spread out, so that the ink shows how often each comes up
            y = categories.get_indexer(y) + np.random.default_rng(0).uniform(-0.3, 0.3, len(y))
            canvas.ticks(top, categories, "y")
        canvas.dots(top, np.resize(x[now:], len(y)), y, _INNER, 4)
        styles: dict[str, Any] = {"simulated": {"color": _INNER, "width": 4}}
    else:
        y = y.astype(float)
        # The fan opens from the last step, so that even one step ahead has some width.
        y = np.hstack([y[:, :1] if np.isnan(seen[-1]) else 0 * y[:, :1] + seen[-1], y])
        styles = _draw_fan(canvas, x[now - 1 :], y, read_ci_prob(ci_prob))
        line = Course(draws.data, recent, x[:now], x_name).broken(seen)
        canvas.draw.line(*line, top, color="black", width=1)
    canvas.dots(top, x[:now], seen, "black", 6)
    shares = np.vstack([mean_probabilities(draws)[recent], ahead["probability"].values])
    canvas.stack(bottom, course.edges, shares)
    canvas.draw.line(course.edges[[now, now]], [0, 1], bottom, color="black", width=1.5)
    canvas.along([top, bottom], course)
    whose = draws.data.individuals
    canvas.label(
        top,
        y=draws.channel_name(column),
        title=whose is not None and f"individual {whose[sequence]}",
    )
    canvas.label(bottom, y="state probability")
    canvas.legend(draws.state_coords["state"], styles)
    return canvas.collection
