"""How long the stays in each state last, observed against fitted."""

from typing import TYPE_CHECKING, Any

import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.intervals import read_ci_prob
from pymc_hmm_overfit.analysis.stays import stay_lengths
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.plots.canvas import GREY, PALE, Canvas, grid_of, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def plot_dwell(
    idata: xr.DataTree,
    *,
    ci_prob: float | None = None,
    random_seed: Any = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the lengths of the stays in each state as bars, and the fitted law over them.

    The stays are those of paths drawn from the posterior, and one that the end of its sequence cuts
    short counts as censored. If the transitions change with covariates, the fitted law is that of
    their average. The other arguments are those of :func:`plot_emissions`.
    """
    draws = read_aligned(idata, model, var_name, data)
    size, columns = grid_of(draws.n_states, 3.5, 3)
    panels = [f"state_{state}" for state in range(draws.n_states)]
    canvas = Canvas(panels, size, backend, figure_kwargs, columns=columns)
    for state, stays in enumerate(stay_lengths(draws, ci_prob, random_seed)):
        panel, width = canvas.panels[state], stays.edges[1]
        x = (stays.edges[:-1] + stays.edges[1:] + 1) / 2
        canvas.bars(panel, x, stays.observed, 0.9 * width, color=PALE)
        canvas.band(panel, x, stays.fitted, state_colour(state), joined=False)
        if width == 1:
            canvas.ticks(panel, stays.edges[1:], at=x, room=0.4)
        height = "probability" + f" per {width:,} steps" * int(width > 1)
        name = draws.state_coords["state"][state]
        count = round(stays.n_stays)
        title = f"state {name}: about {count:,} stay{'s' * (count != 1)}"
        canvas.label(panel, "length of stay (steps)", height, title)
    fitted = "fitted" + " at average\ntransitions" * draws.hmm.moves.varies
    styles = {f"{fitted},\n{read_ci_prob(ci_prob):.0%} interval": {"color": GREY}}
    canvas.legend([], {"observed": {"color": PALE, "width": 8}} | styles)
    return canvas.collection
