"""What all pictures share: their panels, the colour of each state, and safe text."""

import html
import re
import warnings
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.analysis.courses import Course
from pymc_hmm_overfit.arrays import Floats

GREY, PALE = "#555555", "#d9d9d9"
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#8c6bb1", "#b5a800", "#8c510a", "#01665e", "#e7298a", "#999999"),
)
_DOTS_PER_INCH = 100
_MOST_TICK_CHARACTERS, _MOST_DIVIDERS = 100, 60


def state_colour(state: int) -> str:
    """Return the colour that a state has in every picture."""
    return _PALETTE[state % len(_PALETTE)]


class Canvas:
    """A ``PlotCollection`` with named panels, drawn on by backend primitives.

    ``size`` is in inches. ``stacked`` panels share their x axis; others fill rows of ``columns``.
    """

    def __init__(
        self,
        panels: list[str],
        size: tuple[float, float],
        backend: str | None,
        figure_kwargs: dict[str, Any] | None,
        stacked: bool = False,
        columns: int | None = None,
    ) -> None:
        from arviz_plots import PlotCollection  # slow to import, and most runs never plot

        self.backend = backend or rcParams["plot.backend"]
        self.draw = import_module(f"arviz_plots.backend.{self.backend}")
        figure = dict[str, Any](figsize=size, sharex=stacked) | (figure_kwargs or {})
        own_units = {"figsize", "figsize_units"} <= set(figure_kwargs or ())
        if self.backend in {"bokeh", "plotly"} and not own_units and figure["figsize"]:
            dots = tuple(int(_DOTS_PER_INCH * side) for side in figure["figsize"])
            figure |= {"figsize": dots, "figsize_units": "dots"}
        self.collection: PlotCollection = PlotCollection.wrap(
            xr.Dataset(dict.fromkeys(panels, 0)),
            cols=["__variable__"],
            col_wrap=1 if stacked else columns or len(panels),
            backend=self.backend,
            figure_kwargs=figure,
        )
        self.panels = [self.collection.get_target(panel, {}) for panel in panels]
        if self.backend == "matplotlib":
            self.collection.viz["figure"].item().set_layout_engine("constrained")

    def plain(self, text: Any) -> str:
        """Return a user's label so that the backend shows it, and does not read it as markup."""
        if self.backend == "plotly":
            return html.escape(str(text), quote=False).replace("$", "&#36;")
        if self.backend == "bokeh":  # it has no escape, but an invisible space splits a delimiter
            return re.sub(r"\$(?=\$)|\\(?=[(\[])", "\\g<0>\u200b", str(text))
        return str(text).replace("$", r"\$") if self.backend == "matplotlib" else str(text)

    def label(self, panel: Any, x: Any = None, y: Any = None, title: Any = None) -> None:
        """Name the axes, or the panel."""
        if x is not None:
            self.draw.xlabel(self.plain(x), panel)
        if y is not None:
            self.draw.ylabel(self.plain(y), panel)
        if title:
            self.draw.title(
                self.plain(title), panel, size=10 if self.backend == "matplotlib" else 13
            )

    def caption(self, panel: Any, lines: list[str]) -> None:
        """Write lines of text above a panel, flush left."""
        text = "\n".join(map(self.plain, lines))
        if self.backend == "matplotlib":
            self.draw.title(text, panel, size=9, loc="left")
        elif self.backend == "plotly":
            self.draw.title(text, panel, size=12, align="left")
            panel.figure.update_layout(margin_t=30 + 17 * len(lines))
        else:
            self.draw.title(text, panel, size=12)

    def ticks(
        self, panel: Any, labels: Any, axis: str = "x", at: Any = None, room: float = 1
    ) -> None:
        """Put labels at 0, 1, 2, ... or ``at`` these places: those that fit ``room`` pages."""
        places, texts = np.arange(len(labels)) if at is None else at, [*map(str, labels)]
        longest = max((len(line) for text in texts for line in text.split("\n")), default=0)
        needed = len(texts) * (3 if axis == "y" else longest + 2)
        some = slice(None, None, 1 + int(needed / room / _MOST_TICK_CHARACTERS))
        getattr(self.draw, f"{axis}ticks")(
            np.asarray(places)[some].tolist(), [*map(self.plain, texts[some])], panel
        )

    def angle_ticks(self, panel: Any, axis: str) -> None:
        """Mark the quarter turns."""
        self.ticks(panel, ["-π", "-π/2", "0", "π/2", "π"], axis, np.linspace(-np.pi, np.pi, 5))

    def dots(self, panel: Any, x: Any, y: Any, colour: str, area: float = 14) -> None:
        """Draw points of about this area in every backend."""
        size = {"bokeh": 1.4 * area**0.5, "plotly": 2 * area}.get(self.backend, area)
        self.draw.scatter(x, y, panel, color=colour, size=size, width=0)

    def bars(self, panel: Any, x: np.ndarray, heights: Floats, width: Any, **style: Any) -> None:
        """Draw bars centred on ``x``."""
        left, right, floor = x - width / 2, x + width / 2, np.zeros(len(x))
        across = np.column_stack([left, left, right, right]).ravel()
        top = np.column_stack([floor, heights, heights, floor]).ravel()
        self.draw.fill_between_y(across, np.zeros_like(top), top, panel, **style)

    def band(self, panel: Any, x: Any, values: Floats, colour: str, joined: bool = True) -> None:
        """Draw the middles of ``values`` (3, x) in their intervals: as a curve, or one by one."""
        middle, lower, upper = values
        if joined:
            self.draw.fill_between_y(x, lower, upper, panel, color=colour, alpha=0.25)
            self.draw.line(x, middle, panel, color=colour)
        else:
            ends = np.column_stack([lower, upper, np.full(len(x), np.nan)])
            self.draw.line(np.repeat(x, 3), ends.ravel(), panel, color=colour)
            self.dots(panel, x, middle, colour, 24)

    def stack(self, panel: Any, edges: np.ndarray, shares: Floats) -> None:
        """Pile up the states' ``shares`` (bin, state) between the ``edges`` of their bins."""
        levels = np.cumsum(np.pad(shares, [(0, 0), (1, 0)]), axis=1).repeat(2, axis=0)
        for state in range(shares.shape[1]):
            self.draw.fill_between_y(
                edges.repeat(2)[1:-1],
                *levels.T[state : state + 2],
                panel,
                color=state_colour(state),
            )
        self.draw.ylim((0, 1), panel)

    def along(self, panels: list[Any], course: Course, room: float = 1) -> None:
        """Give panels the axis of a series: dates as dates, and sequences by their names."""
        firsts, data = course.firsts, course.data
        for panel in panels:
            if course.x.dtype.kind == "M":
                self._use_dates(panel, room)
            on_top = {"zorder": 1.5} if self.backend == "matplotlib" else {}
            for first in firsts[1:] if len(firsts) <= room * _MOST_DIVIDERS else []:
                self.draw.vline(course.edges[first], panel, color=PALE, width=0.8, **on_top)
            if len(firsts) > 1:
                ends = course.edges[np.append(firsts, len(course.x))]
                self.ticks(panel, data.identities, at=(ends[1:] + ends[:-1]) / 2, room=room)
        self.label(panels[-1], course.name)

    def _use_dates(self, panel: Any, room: float) -> None:
        if self.backend == "bokeh":
            from bokeh.models import DatetimeAxis

            panel.below = [axis := DatetimeAxis()]
            panel.xgrid.axis = axis
        elif self.backend == "matplotlib":
            from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

            locator = AutoDateLocator() if room >= 1 else AutoDateLocator(minticks=2, maxticks=6)
            panel.xaxis.set_major_locator(locator)
            panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))

    def equal_scales(self, panel: Any) -> None:
        """Make a unit as long on one axis as on the other."""
        if self.backend == "matplotlib":
            panel.set_aspect("equal", adjustable="datalim")
            panel.locator_params(nbins=4)  # map coordinates have many digits
        elif self.backend == "bokeh":
            panel.match_aspect = True
        elif self.backend == "plotly":
            anchor = panel.figure.get_subplot(panel.row, panel.col).yaxis.anchor
            panel.update_yaxes(scaleanchor=anchor)

    def legend(self, states: Any, others: dict[str, dict[str, Any]] | None = None) -> None:
        """Name the colours of the states, and the ``others`` by the style of their lines."""
        numbered = [f"state {name}" if str(name).isdigit() else name for name in states]
        labels = [*map(self.plain, [*numbered, *(others or ())])]
        styles = [{"color": state_colour(state), "width": 4} for state in range(len(states))]
        styles += (others or {}).values()
        options = {"margin": 5} if self.backend == "bokeh" else {}
        with warnings.catch_warnings():  # ArviZ's own use of xarray, which users cannot mend
            warnings.filterwarnings("ignore", "Dataset.to_array", FutureWarning)
            self.collection.viz["legend/state"] = self.draw.legend(
                self.collection,
                styles,
                labels,
                legend_dim=("state",),
                update_visuals=False,
                **options,
            )


def grid_of(n_panels: int, width: float, height: float) -> tuple[tuple[float, float], int]:
    """Return the size of a figure with a legend and panels of this size, and its columns."""
    columns = n_panels if n_panels <= 3 else 2 if n_panels == 4 else 3 if n_panels <= 9 else 4
    return (1.4 + width * columns, 0.3 + height * -(-n_panels // columns)), columns
