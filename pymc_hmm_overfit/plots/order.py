"""The probability of each number of states."""

from typing import TYPE_CHECKING, Any

import pymc as pm
import xarray as xr

from pymc_hmm_overfit.order.posterior import order_posterior
from pymc_hmm_overfit.plots.canvas import GREY, Canvas

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_order(
    idata: xr.DataTree | xr.Dataset,
    method: str = "merge",
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the order posterior as bars.

    Parameters
    ----------
    idata : xarray.DataTree, or the Dataset that :func:`order_posterior` returned
    method, model, var_name : optional
        As for :func:`order_posterior`.
    backend : {"matplotlib", "bokeh", "plotly", "none"}, optional
        By default, ArviZ's ``plot.backend``.
    figure_kwargs : dict, optional
        Passed to ArviZ, as in ``{"figsize": (8, 3)}``.

    Returns
    -------
    arviz_plots.PlotCollection
    """
    if not isinstance(idata, xr.Dataset):
        idata = order_posterior(idata, method, model=model, var_name=var_name)
    orders, probability = idata["order"].values, idata["probability"].values
    canvas = Canvas(["order"], (6, 3.5), backend, figure_kwargs)
    (panel,) = canvas.panels
    canvas.bars(panel, orders, probability, 0.8, color=GREY)
    for order, share in zip(orders, probability, strict=True):
        if share >= 0.005:
            canvas.draw.text(order, share + 0.04, f"{share:.2f}", panel, size=10)
    canvas.ticks(panel, orders, at=orders)
    canvas.draw.ylim((0, 1.1), panel)
    canvas.label(
        panel,
        f"number of {'regimes' if idata.attrs.get('method') == 'regimes' else 'states'}",
        "probability",
    )
    return canvas.collection
