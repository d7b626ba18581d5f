"""The law of each state, over the histogram of the data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.densities import channel_position
from pymc_hmm_overfit.analysis.histograms import Histogram, histogram_of
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.plots.canvas import PALE, Canvas, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_TOTAL = {"color": "black", "width": 1.2}
_MOST_SEPARATE = 12


def _log_ticks(canvas: Canvas, panel: Any, low: float, high: float) -> None:
    decades = 10.0 ** np.arange(np.floor(low), high)
    values = np.outer(decades, [1] if high - low > 3 else [1, 2, 5]).ravel()
    values = values[(10**low <= values) & (values <= 10**high)]
    values = values if len(values) > 1 else 10 ** np.array([low, high])
    canvas.ticks(panel, [f"{value:.4g}" for value in values], at=np.log10(values))


def _remarks(found: Histogram, varies: bool) -> str:
    hidden = [f"{count:,} at exactly {end:g}" for end, count in found.masses.items()]
    hidden += [f"{found.n_outside:,} beyond the axis"] * bool(found.n_outside)
    remarks = ["fit averaged over the data's covariates and lags"] * varies
    return "\n".join(remarks + [f"values not shown: {', '.join(hidden)}"] * bool(hidden))


def plot_emissions(
    idata: xr.DataTree,
    *,
    channel: Any = None,
    ci_prob: float | None = None,
    scale: str = "auto",
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot each state's law, weighted by its share of the data, and their total over a histogram.

    With covariates or lags, the laws are averaged over those of the data. The chances of categories
    are shown unweighted. ``scale`` is ``"linear"`` or ``"log"``; ``"auto"`` takes the latter for
    very skewed positive values, or else cuts off long tails and says so. ``ci_prob`` is the mass of
    the bands. The other arguments are those of :func:`plot_states`.
    """
    draws = read_aligned(idata, model, var_name, data)
    column = channel_position(draws, channel)
    found, categories = histogram_of(draws, column, scale, ci_prob), draws.categories(column)
    discrete, edges, x = draws.emission.discrete[column], found.edges, found.places
    canvas = Canvas(["emissions"], (7.5, 4), backend, figure_kwargs)
    (panel,) = canvas.panels

    separate = discrete and (len(x) <= _MOST_SEPARATE or categories is not None)
    widths = np.diff(edges) * (0.85 if separate else 1)
    canvas.bars(panel, (edges[1:] + edges[:-1]) / 2, found.observed, widths, color=PALE)
    shifts = separate * np.linspace(-0.4, 0.4, draws.n_states + 2)[1:-1]
    for state, shift in enumerate(shifts):
        canvas.band(panel, x + shift, found.by_state[..., state], state_colour(state), not separate)
    if separate:
        across = (x[:, None] + [-0.425, 0.425, 0.425]).ravel()
        canvas.draw.line(across, np.outer(found.total, [1, 1, np.nan]).ravel(), panel, **_TOTAL)
        canvas.ticks(panel, x.astype(int) if categories is None else categories[: len(x)], at=x)
    else:
        canvas.draw.line(x, found.total, panel, **_TOTAL)
    name, height = draws.channel_name(column), "probability" if discrete else "density"
    if found.logarithmic:
        _log_ticks(canvas, panel, edges[0], edges[-1])
        name, height = f"{name} (log scale)", "density per factor of 10"
    elif draws.emission.circular[column]:
        canvas.angle_ticks(panel, "x")
    tallest = np.fmax.reduce([*found.total, *found.by_state.ravel()], initial=found.observed.max())
    canvas.draw.ylim((0, 1.05 * min(tallest, 2 * found.observed.max())), panel)
    remarks = _remarks(found, draws.emission.varies)
    canvas.label(
        panel, name, height, remarks if categories is None else "within each state, and in total"
    )
    canvas.legend(
        draws.state_coords["state"], {"total": _TOTAL, "data": {"color": PALE, "width": 8}}
    )
    return canvas.collection
