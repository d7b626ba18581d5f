"""Two coordinates against each other, coloured by state."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.states import best_path
from pymc_hmm_overfit.analysis.tracks import coordinate_of, is_path, legs
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.plots.canvas import Canvas, grid_of, state_colour

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_MOST_PANELS = 9


def plot_track(
    idata: xr.DataTree,
    x: Any = None,
    y: Any = None,
    *,
    sequence: int | None = None,
    join: bool | None = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> "PlotCollection":
    """Plot a track in the plane, with each row in the colour of its state under :func:`viterbi`.

    ``x`` and ``y`` each hold one number for each row of the data, or name a channel, a covariate or
    a column of ``data``; by default they are the first two channels. With ``join``, the leg from a
    row to the next has the colour of the first, and the axes have one scale; by default, points are
    joined if they move in small steps. Up to nine joined sequences get a panel each. The other
    arguments are those of :func:`plot_states`.
    """
    draws = read_aligned(idata, model, var_name, data)
    record, path = draws.data, best_path(draws)
    values, names = zip(
        *(coordinate_of(record, *own, data) for own in enumerate((x, y))), strict=True
    )
    points, steps = np.column_stack(values), np.arange(len(path))
    join = is_path(record, points) if join is None else join
    apart = range(len(record.lengths)) if join and len(record.lengths) <= _MOST_PANELS else [None]
    sequences = apart if sequence is None else [sequence]
    size, columns = grid_of(len(sequences), *((4, 3.6) if len(sequences) > 1 else (6, 5)))
    panels = [f"track_{i}" for i in range(len(sequences))] if len(sequences) > 1 else ["track"]
    canvas = Canvas(panels, size, backend, figure_kwargs, columns=columns)
    for panel, one in zip(canvas.panels, sequences, strict=True):
        own = steps if one is None else steps[record.span(one)]
        area = float(np.clip(3000 / len(own), 1, 10 if join else 18))
        for state in range(draws.n_states):
            here, colour = own[path[own] == state], state_colour(state)
            if join:
                starts = legs(record, points, here)
                lines = np.stack([points[starts], points[starts + 1], np.nan * points[starts]], 1)
                canvas.draw.line(*lines.reshape(-1, 2).T, panel, color=colour, width=1)
            canvas.dots(panel, points[here, 0], points[here, 1], colour, area)
        if join:
            canvas.equal_scales(panel)
        named = one is not None and len(record.lengths) > 1
        canvas.label(panel, names[0], names[1], named and str(record.identities[one]))
    canvas.legend(draws.state_coords["state"])
    return canvas.collection
