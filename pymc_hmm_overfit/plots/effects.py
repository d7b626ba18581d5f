"""The parameters that change with a covariate, along its values."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.effects import effects_of
from pymc_hmm_overfit.analysis.intervals import interval, read_ci_prob
from pymc_hmm_overfit.draws.posterior import flat_values
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.plots.canvas import GREY, Canvas, grid_of, state_colour
from pymc_hmm_overfit.validation import check_choice

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_FEWEST_FOR_A_CURVE = 4
_HEIGHTS = {"stationary": "stationary probability", "initial": "probability of the first state"}


def _panels(found: xr.Dataset, names: list[str]) -> Iterator[tuple[str, str, Any, list[int]]]:
    """Yield each panel's key and label, its values (draw, value, state), and the states to draw."""
    states = list(range(found.sizes["state"]))
    for name in names:
        values = flat_values(found[name])
        if name != "transition":
            yield name, _HEIGHTS.get(name, name), values, states
        for state, label in enumerate(found["state"].values if name == "transition" else []):
            moves = [to for to in states if to != state and values[:, :, state, to].any()]
            if moves:
                height = f"probability of a move\nfrom state {label}"
                if len(moves) == 1:
                    height += f" to state {found['state'].values[moves[0]]}"
                yield f"transition_{state}", height, values[:, :, state], moves


def plot_effects(
    idata: xr.DataTree,
    covariate: str,
    values: Any = None,
    *,
    var_names: str | list[str] | None = None,
    ci_prob: float | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot the medians and credible bands of :func:`effects`, whose arguments these are.

    ``var_names`` picks from its variables; by default, all that change with the covariate. A move
    has the colour of the state that it leads to. The others are those of :func:`plot_emissions`.
    """
    draws = read_aligned(idata, model, var_name)
    found = effects_of(draws, covariate, values, idata["posterior"].indexes)
    drawable = [str(k) for k, x in found.data_vars.items() if x.ndim == 4 or k == "transition"]
    if var_names is None:
        var_names = [k for k in drawable if np.ptp(found[k].values, axis=2).any()] or drawable
    for name in (var_names := [var_names] if isinstance(var_names, str) else var_names):
        check_choice("var_names", name, drawable)
    if not (panels := list(_panels(found, var_names))):
        raise ValueError("There is nothing to draw, as no state is ever left.")
    size, columns = grid_of(len(panels), *((3.6, 3) if len(panels) > 1 else (5.5, 3.6)))
    canvas = Canvas([key for key, *_ in panels], size, backend, figure_kwargs, columns=columns)
    labels = found[covariate].values
    joined = (
        draws.covariates.seen(covariate).dtype != "category" and len(labels) >= _FEWEST_FOR_A_CURVE
    )
    order = np.argsort(labels) if joined else np.arange(len(labels))
    for panel, (_, height, drawn, states) in zip(canvas.panels, panels, strict=True):
        ends = interval(drawn[:, order], ci_prob, bool(draws.emission.circular.any()))
        for state, shift in zip(states, np.linspace(-0.3, 0.3, len(states) + 2)[1:], strict=False):
            x = labels[order] if joined else order + shift
            canvas.band(panel, x, ends[..., state], state_colour(state), joined)
        if not joined:
            canvas.ticks(panel, labels, room=0.4)
            canvas.draw.xlim((-0.5, len(labels) - 0.5), panel)
        canvas.label(panel, covariate, height)
    band = f"median and\n{read_ci_prob(ci_prob):.0%} interval"
    canvas.legend(draws.state_coords["state"], {band: {"color": GREY}})
    return canvas.collection
