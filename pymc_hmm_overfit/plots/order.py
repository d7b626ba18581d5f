"""The probability of each number of states."""

import textwrap
from typing import TYPE_CHECKING, Any

import pymc as pm
import xarray as xr

from pymc_hmm_overfit.fitting.reduce import recorded_order
from pymc_hmm_overfit.order.posterior import order_posterior
from pymc_hmm_overfit.order.words import sentences
from pymc_hmm_overfit.plots.canvas import GREY, PALE, Canvas

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_WIDTH = 88


def plot_order(
    idata: xr.DataTree | xr.Dataset,
    method: str = "merge",
    adjust: Any = "auto",
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the order posterior as bars, under what :func:`summary` says of it.

    If the data call for adjustments, the order of the model as it was fitted stands beside it.

    Parameters
    ----------
    idata : xarray.DataTree, or the Dataset that :func:`order_posterior` returned
        A result of :func:`reduce` shows the order posterior that it was reduced by.
    method, adjust, model, var_name : optional
        As for :func:`order_posterior`.
    backend : {"matplotlib", "bokeh", "plotly", "none"}, optional
        By default, ArviZ's ``plot.backend``.
    figure_kwargs : dict, optional
        Passed to ArviZ, as in ``{"figsize": (8, 3)}``.

    Returns
    -------
    arviz_plots.PlotCollection
    """
    found = idata if isinstance(idata, xr.Dataset) else None
    if isinstance(idata, xr.DataTree) and (method, adjust) == ("merge", "auto"):
        found = recorded_order(idata)
    if found is None:
        found = order_posterior(idata, method, adjust, model=model, var_name=var_name)  # type: ignore[arg-type]
    orders, probability = found["order"].values, found["probability"].values
    said, call = sentences(found["probability"].to_series(), found.attrs)
    lines = [line for text in said for line in textwrap.wrap(text, _WIDTH)]
    if call:
        lines += textwrap.wrap(
            " ".join(call.split()).replace("( ", "(").replace(", )", ")"), _WIDTH
        )
    height = 3.5 + 0.19 * len(lines)
    canvas = Canvas(["order"], (7.5, height), backend, figure_kwargs)
    (panel,) = canvas.panels

    bars = {"adjusted": (probability, GREY)}
    if call and "unadjusted" in found:
        bars["as fitted"] = found["unadjusted"].values, PALE
        canvas.legend([], {name: {"color": bar[1], "width": 8} for name, bar in bars.items()})
    width = 0.8 / len(bars)
    for position, (heights, colour) in enumerate(bars.values()):
        x = orders + width * (position + 0.5) - 0.4
        canvas.bars(panel, x, heights, width, color=colour)
        for place, share in zip(x, heights, strict=True):
            if share >= 0.005:
                canvas.draw.text(place, share + 0.04, f"{share:.2f}", panel, size=10)
    canvas.ticks(panel, orders, at=orders)
    canvas.draw.ylim((0, 1.1), panel)
    noun = "regimes" if found.attrs.get("method") == "regimes" else "states"
    canvas.label(panel, f"number of {noun}", "probability")
    canvas.caption(panel, lines)
    return canvas.collection
