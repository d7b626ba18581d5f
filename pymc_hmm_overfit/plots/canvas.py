"""What all pictures share: their panels, the colour of each state, and safe text."""

import html
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.values import storable

GREY = "#555555"
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#8c6bb1", "#b5a800", "#8c510a", "#01665e", "#e7298a", "#999999"),
)
MOST_POINTS = 1500
"""Longer series are drawn in this many bins, which is more than a figure has pixels."""


def state_colour(state: int) -> str:
    """Return the colour that a state has in every picture."""
    return _PALETTE[state % len(_PALETTE)]


class Canvas:
    """A ``PlotCollection`` with a row or a column of panels, drawn on by backend primitives."""

    def __init__(
        self,
        panels: list[str],
        size: tuple[float, float],
        backend: str | None,
        figure_kwargs: dict[str, Any] | None,
        stacked: bool = False,
    ) -> None:
        from arviz_plots import PlotCollection  # slow to import, and most runs never plot

        self.backend = backend or rcParams["plot.backend"]
        self.draw = import_module(f"arviz_plots.backend.{self.backend}")
        self.collection: PlotCollection = PlotCollection.wrap(
            xr.Dataset(dict.fromkeys(panels, 0)),
            cols=["__variable__"],
            col_wrap=1 if stacked else len(panels),
            backend=self.backend,
            figure_kwargs={"figsize": size, "sharex": stacked} | (figure_kwargs or {}),
        )
        self.panels = [self.collection.get_target(panel, {}) for panel in panels]
        if self.backend == "matplotlib":
            self.collection.viz["figure"].item().set_layout_engine("constrained")

    def plain(self, text: Any) -> str:
        """Return a user's label so that the backend shows it, and does not read it as markup."""
        if self.backend == "plotly":
            return html.escape(str(text), quote=False)
        return str(text).replace("$", r"\$") if self.backend == "matplotlib" else str(text)

    def label(self, panel: Any, x: Any = None, y: Any = None) -> None:
        """Name the axes."""
        if x is not None:
            self.draw.xlabel(self.plain(x), panel)
        if y is not None:
            self.draw.ylabel(self.plain(y), panel)

    def ticks(self, panel: Any, labels: Any, axis: str = "x", at: Any = None) -> None:
        """Put these labels at 0, 1, 2, ... or at the given places."""
        places = np.arange(len(labels)) if at is None else at
        getattr(self.draw, f"{axis}ticks")(places, [self.plain(x) for x in labels], panel)

    def bars(self, panel: Any, x: np.ndarray, heights: Floats, width: Any, **style: Any) -> None:
        """Draw bars centred on ``x``."""
        left, right, floor = x - width / 2, x + width / 2, np.zeros(len(x))
        across = np.column_stack([left, left, right, right]).ravel()
        top = np.column_stack([floor, heights, heights, floor]).ravel()
        self.draw.fill_between_y(across, np.zeros_like(top), top, panel, **style)

    def legend(self, names: np.ndarray) -> None:
        """Name the colours of the states."""
        states = {"state": [self.plain(name) for name in names]}
        colours = xr.DataArray([state_colour(state) for state in range(len(names))], states)
        self.collection.data = self.collection.data.assign_coords(states)
        self.collection.update_aes_from_dataset("color", xr.Dataset({"mapping": colours}))
        self.collection.add_legend("state")


def time_axis(time: pd.Index) -> tuple[np.ndarray, str]:
    """Return the index if it can serve as an axis, or else positions; then the axis's name."""
    values = storable(time)
    if values.dtype.kind in "iufM" and time.is_monotonic_increasing and time.is_unique:
        return values, "time"
    return np.arange(len(time)), "step"


def bin_starts(n_steps: int) -> np.ndarray:
    """Return the first step of each bin."""
    return np.unique(np.linspace(0, n_steps, MOST_POINTS, endpoint=False).astype(int))
