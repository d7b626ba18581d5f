"""L1 distances: over the draws of one fit, or over the replicates of a study."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.plots.canvas import GREY, Canvas
from pymc_hmm_overfit.theory.risk import marginal_risk

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_risk(
    idata: xr.DataTree | xr.Dataset,
    truth: Any = None,
    length: int = 2,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot a histogram of :func:`marginal_risk`, or box plots of a :func:`simulation_study`.

    A study gets one box for each length and each value of any dimension that was added to it, with
    whiskers to the extremes. The other arguments are those of :func:`plot_order`.
    """
    canvas = Canvas(["risk"], (7, 3.5), backend, figure_kwargs)
    (panel,) = canvas.panels
    if not isinstance(idata, xr.Dataset):
        risk = marginal_risk(idata, truth, length, model=model, var_name=var_name).values.ravel()
        heights, edges = np.histogram(risk, 40, density=True)
        canvas.bars(panel, (edges[1:] + edges[:-1]) / 2, heights, np.diff(edges), color="#bbbbbb")
        canvas.draw.vline(risk.mean(), panel, color="black")
        target = "the posterior mean" if truth is None else "the truth"
        canvas.label(panel, f"L1 distance of the {length}-marginal to {target}", "density")
        return canvas.collection

    quantiles = idata["risk"].quantile([0, 0.25, 0.5, 0.75, 1], "replicate")
    table = quantiles.transpose("n", ..., "quantile").to_series().unstack("quantile", sort=False)
    for x, (least, lower, median, upper, most) in enumerate(table.to_numpy()):
        across = x + np.array([-0.3, 0.3])
        canvas.draw.line([x, x], [least, most], panel, color=GREY)
        canvas.draw.fill_between_y(
            across, np.full(2, lower), np.full(2, upper), panel, color="#bbbbbb"
        )
        canvas.draw.line(across, [median, median], panel, color="black")
    rows = table.index.to_frame().to_dict("records")
    canvas.ticks(
        panel,
        ["\n".join(f"{dim} = {value}" for dim, value in row.items()) for row in rows],
        room=np.inf,
    )
    canvas.label(panel, y="posterior L1 risk")
    return canvas.collection
