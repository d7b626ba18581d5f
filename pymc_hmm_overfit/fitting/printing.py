"""A summary as text and as HTML."""

import html
import textwrap
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

_WIDTH = 100
_MOST_ROWS = 60
_UNWRAPPED_STATES = 4
_OF_THE_CHAIN = ["share of time", "dwell time"]
_SHARES = "Shares of time are those expected of a new sequence, not those decoded in the data."
_CALL = "This states the adjusted model, where `data` is what you fitted:"


@dataclass(frozen=True, repr=False)
class Summary:
    """The answer of :func:`summary`. Print it, or read its tables.

    Attributes
    ----------
    title : str
    order : pandas.Series or None
        The probability of each number of states, if that was in question.
    states : pandas.DataFrame
        Indexed by state and quantity, with the posterior ``median`` and the ``lower`` and ``upper``
        ends of a credible interval. That of a direction may reach round beyond pi.
    transition : pandas.DataFrame
        The posterior mean matrix, averaged over time if it changes.
    convergence : pandas.DataFrame
        R-hat and bulk effective sample size of quantities that need no labels.
    notes : list of str
        Anything that calls for action.
    coefficients : pandas.DataFrame
        As ``states``, for what the states share and for the coefficients of the transitions.
    findings : list of str
        The number of states, what else the data showed, and the answer without that.
    call : str or None
        The call of :func:`fit` that states the adjusted model, if there are adjustments.
    captions : dict
        What to know when reading ``"states"``, ``"coefficients"`` or ``"transition"``.
    """

    title: str
    order: pd.Series | None
    states: pd.DataFrame
    transition: pd.DataFrame
    convergence: pd.DataFrame
    notes: list[str]
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: list[str] = field(default_factory=list)
    call: str | None = None
    captions: dict[str, str] = field(default_factory=dict)

    def _state_cells(self, width: float) -> pd.DataFrame:
        """Return a column for each state; intervals go below their medians if space is short."""
        names = self.transition.index.rename("state")
        quantities = self.states.index.get_level_values("quantity")[
            : len(self.states) // len(names)
        ]
        cells = np.reshape([*map(_with_interval, self.states.to_numpy())], (len(names), -1, 2))
        table = pd.DataFrame(np.strings.strip(cells[..., 0] + " " + cells[..., 1]).T)
        table = table.set_axis([*quantities]).set_axis(names, axis=1)
        if max(map(len, table.to_string().splitlines())) <= width:
            return table
        rows = [label for quantity in quantities for label in (quantity, "")]
        return pd.DataFrame(
            np.strings.replace(cells, " ", "").reshape(len(names), -1).T, rows, names
        )

    def _sections(self, width: float) -> list[tuple[str, pd.DataFrame, str]]:
        """Return the heading, the cells and the caption of each table that has any."""
        mass = f"median ({self.states.attrs['ci_prob']:.0%} interval)"
        others = [" ".join(_with_interval(row)) for row in self.coefficients.to_numpy()]
        tables = {
            "states": (f"States: {mass}", self._state_cells(width)),
            "coefficients": (
                "Other parameters",
                pd.DataFrame({mass: others}, self.coefficients.index),
            ),
            "transition": ("Transitions", self.transition.map(probability_text)),
            "convergence": (
                "Convergence",
                self.convergence.astype(float).round({"r_hat": 3}).astype({"ess_bulk": int}),
            ),
        }
        captions = dict(self.captions)
        if len(self.transition) == 1:
            del tables["transition"]
            heading, cells = tables["states"]
            tables["states"] = heading, cells.drop(_OF_THE_CHAIN, errors="ignore")
        else:
            captions["states"] = f"{captions.get('states', '')} {_SHARES}".lstrip()
        return [(*own, captions.get(key, "")) for key, own in tables.items() if len(own[1])]

    def _order_cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.order).T.map("{:.3f}".format)

    def __repr__(self) -> str:
        blocks, wide = [self.title], len(self.transition) > _UNWRAPPED_STATES
        if self.order is not None:
            table = self._order_cells().to_string(line_width=_WIDTH)
            blocks += [f"Number of states\n{table}", "\n".join(map(_filled, self.findings))]
        blocks += [f"{_CALL}\n{self.call}"] * bool(self.call)
        for heading, cells, caption in self._sections(_WIDTH):
            table = cells.to_string(line_width=_WIDTH if wide else None, max_rows=2 * _MOST_ROWS)
            blocks.append("\n".join(filter(None, [heading, table, _filled(caption)])))
        return "\n\n".join([*blocks, *map(_filled, self.notes)])

    def _repr_html_(self) -> str:
        blocks = [_tag("h4", self.title)]
        if self.order is not None:
            blocks += [_tag("h5", "Number of states"), self._order_cells().to_html()]
            blocks.append(_tag("p", " ".join(self.findings)))
        blocks += [_tag("p", _CALL), _tag("pre", self.call)] if self.call else []
        for heading, cells, caption in self._sections(np.inf):
            blocks += [_tag("h5", heading), cells.to_html(max_rows=_MOST_ROWS), _tag("p", caption)]
        return "".join([*blocks, *(f"<p>{_tag('strong', note)}</p>" for note in self.notes)])


def _filled(text: str) -> str:
    return textwrap.fill(text, _WIDTH)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>" if text else ""


def probability_text(probability: float) -> str:
    """Show three decimals, or as many more as it takes to tell a chance from 0 and from 1."""
    if (margin := min(probability, 1 - probability)) < 1e-15:
        return f"{probability:.0f}"
    if probability < 1e-5:
        return f"{probability:.0e}"
    return f"{probability:.{max(3, -int(np.floor(np.log10(margin))))}f}"


def _with_interval(row: np.ndarray) -> tuple[str, str]:
    """Return the median and the interval, with as many digits as its width can support."""
    median, lower, upper = map(float, row)
    width, size = upper - lower, max(abs(lower), abs(upper))
    if not 0 < width < np.inf:
        return f"{median:.4g}", f"({lower:.3g}, inf)" if width > 0 else ""
    decimals = 1 - int(np.floor(np.log10(min(width, abs(median) or width))))
    decimals = min(decimals, 2 - int(np.floor(np.log10(width))))
    style = f"z.{max(decimals, 0)}f" if 1e-4 < size < 1e12 else f".{decimals + _digits(size)}g"
    return f"{median:{style}}", f"({lower:{style}}, {upper:{style}})"


def _digits(size: float) -> int:
    return int(np.floor(np.log10(size))) + 1
