"""The transition matrix as a grid of shaded cells."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.intervals import interval, read_ci_prob
from pymc_hmm_overfit.fitting.printing import probability_text
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.plots.canvas import Canvas, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_transition(
    idata: xr.DataTree,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the posterior mean transition matrix, averaged over time if it changes.

    Up to eight states, each cell also gives its credible interval. The arguments are those of
    :func:`plot_order`.
    """
    draws = read_aligned(idata, model, var_name)
    matrices, names = draws.typical_matrices, draws.state_coords["state"]
    n_states, mean, ends = draws.n_states, matrices.mean(axis=0), interval(matrices)[1:]
    side = float(np.clip(1.5 + 0.95 * n_states, 4, 9))
    canvas = Canvas(["transition"], (side, side * 0.85), backend, figure_kwargs)
    (panel,) = canvas.panels
    for i, j in np.ndindex(mean.shape):
        across, top = j + np.array([-0.48, 0.48]), np.full(2, 0.48 - i)
        shade = 0.05 + 0.7 * np.sqrt(mean[i, j])
        canvas.draw.fill_between_y(
            across, top - 0.96, top, panel, color=state_colour(j), alpha=shade
        )
        if n_states <= 8:
            canvas.draw.text(j, 0.1 - i, probability_text(float(mean[i, j])), panel, size=11)
            canvas.draw.text(
                j, -0.15 - i, " to ".join(map(probability_text, ends[:, i, j])), panel, size=7
            )
    canvas.ticks(panel, names)
    canvas.ticks(panel, names, "y", at=-np.arange(n_states))
    title = "mean" + f" and {read_ci_prob(None):.0%} interval" * (n_states <= 8)
    title += ",\naveraged over the covariates" * draws.hmm.moves.varies
    canvas.label(panel, "next state", "state", title)
    return canvas.collection
