"""The transition matrix as a grid of shaded cells."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.labels.alignment import aligned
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
    draws = aligned(read_draws(idata, model, var_name))
    matrices, names = draws.typical_matrices, draws.state_coords["state"]
    n_states, tail = matrices.shape[1], (1 - rcParams["stats.ci_prob"]) / 2
    mean, (lower, upper) = matrices.mean(axis=0), np.quantile(matrices, [tail, 1 - tail], axis=0)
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
            canvas.draw.text(j, 0.1 - i, f"{mean[i, j]:.3f}", panel, size=11)
            canvas.draw.text(j, -0.15 - i, f"{lower[i, j]:.3f} to {upper[i, j]:.3f}", panel, size=7)
    canvas.ticks(panel, names)
    canvas.ticks(panel, names, "y", at=-np.arange(n_states))
    canvas.label(panel, "next state", "state")
    return canvas.collection
