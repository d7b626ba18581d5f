"""The series coloured by its states, above their probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.courses import Course, bin_means, category_shares, visible
from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.analysis.states import mean_probabilities
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.laws.priors import wrapped
from pymc_hmm_overfit.plots.canvas import GREY, Canvas, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_MOST_JOINED = 500
_CATEGORY_COLOURS = ("#000000", "#b2182b", "#762a83", "#8c8c8c", "#8c510a", "#f781bf")


def _draw_shares(canvas: Canvas, course: Course, codes: Any, labels: Any) -> dict[str, Any]:
    """Draw how common each category is along the series, and return the style of each."""
    starts, common, shares = category_shares(codes)
    middles = course.x[(starts + np.append(starts[1:], len(codes))) // 2]
    styles = {str(labels[i]): {"color": c} for i, c in zip(common, _CATEGORY_COLOURS, strict=False)}
    for share, style in zip(shares.T, styles.values(), strict=True):
        canvas.draw.line(middles, share, canvas.panels[0], width=1.2, **style)
    return styles


def plot_states(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    channel: Any = None,
    sequence: int | None = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the data by their most probable state, and :func:`state_probabilities` below them.

    Where states switch too fast to be seen, their probabilities are averaged over stretches, and a
    long series of categories appears as the share of each. ``channel`` and ``sequence`` pick what
    is shown; by default, the first channel and all sequences end to end. ``data`` are new data to
    show in place of the training data. The other arguments are those of :func:`plot_order`.
    """
    draws = read_aligned(idata, model, var_name, data)
    column, course = channel_position(draws, channel), Course.of(draws.data, sequence)
    probabilities = mean_probabilities(draws, kind)[course.steps]
    y, likeliest = draws.data.values[course.steps, column], probabilities.argmax(axis=1)
    name, categories = draws.channel_name(column), draws.categories(column)
    canvas = Canvas(["data", "probability"], (10, 5), backend, figure_kwargs, stacked=True)
    (top, bottom), others = canvas.panels, {}

    if categories is not None and len(y) > _MOST_JOINED:
        others, name = _draw_shares(canvas, course, y, categories), f"share of each {name}"
    else:
        if draws.emission.circular[column]:
            y = wrapped(y)
            canvas.angle_ticks(top, "y")
        elif categories is not None:
            canvas.ticks(top, categories, "y")
        elif len(y) <= _MOST_JOINED:
            canvas.draw.line(*course.broken(y), top, color=GREY, alpha=0.35, width=0.8)
        shown, area = visible(y), float(np.clip(6000 / len(y), 1.5, 18))
        for state in range(draws.n_states):
            own = shown[likeliest[shown] == state]
            canvas.dots(top, course.x[own], y[own], state_colour(state), area)
    starts = course.bins(likeliest)
    canvas.stack(bottom, course.edges[np.append(starts, len(y))], bin_means(probabilities, starts))
    canvas.along([top, bottom], course)
    averaged = f"\n(means of {starts[1]:,} steps)" if len(starts) < len(y) else ""
    canvas.label(top, y=name)
    canvas.label(bottom, y=f"{kind} probability{averaged}")
    canvas.legend(draws.state_coords["state"], others)
    return canvas.collection
