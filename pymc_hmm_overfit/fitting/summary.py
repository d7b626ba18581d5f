"""A fit in the form that a person wants to read."""

import html
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.analysis.convergence import (
    convergence_table,
    problems_in,
    recorded_problems,
    statistics_of,
)
from pymc_hmm_overfit.analysis.states import mean_dwell
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.fitting.reduce import refit
from pymc_hmm_overfit.fitting.sampling import read_settings
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.order.answer import Answer, crowding, read_adjust

_SIMULATED_DRAWS, _SIMULATED_VALUES = 200, 1000
_SURE = 0.8


@dataclass(frozen=True, repr=False)
class Summary:
    """The answer of :func:`summary`. Print it, or read its tables.

    Attributes
    ----------
    title : str
    order : pandas.Series or None
        The probability of each number of states, if that was in question.
    states : pandas.DataFrame
        Indexed by state and quantity, with the posterior median and a credible interval.
    transition : pandas.DataFrame
        The posterior mean matrix, averaged over time if it changes.
    convergence : pandas.DataFrame
        R-hat and bulk effective sample size of quantities that need no labels.
    notes : list of str
        Anything that calls for action.
    """

    title: str
    order: pd.Series | None
    states: pd.DataFrame
    transition: pd.DataFrame
    convergence: pd.DataFrame
    notes: list[str]

    def _sections(self) -> dict[str, pd.DataFrame]:
        cells = self.states.apply(lambda row: _with_interval(*row), axis=1)
        quantities = self.states.index.get_level_values("quantity").unique()
        sections = {
            f"States: median ({self.states.attrs['ci_prob']:.0%} interval)": cells.unstack("state")
            .loc[quantities, self.transition.index.rename("state")]
            .rename_axis(None),
            "Transitions": self.transition.map("{:.3f}".format),
            "Convergence": self.convergence.round({"r_hat": 3}).astype({"ess_bulk": int}),
        }
        if self.order is None:
            return sections
        return {"Number of states": self.order.to_frame().T.map("{:.3f}".format)} | sections

    def __repr__(self) -> str:
        tables = [
            f"{name}\n{table.to_string(line_width=100)}" for name, table in self._sections().items()
        ]
        return "\n\n".join(
            [self.title, *tables, *(textwrap.fill(note, 100) for note in self.notes)]
        )

    def _repr_html_(self) -> str:
        tables = [f"<h5>{name}</h5>{table.to_html()}" for name, table in self._sections().items()]
        notes = [f"<p><strong>{html.escape(note)}</strong></p>" for note in self.notes]
        return "".join([f"<h4>{html.escape(self.title)}</h4>", *tables, *notes])


def _with_interval(median: float, lower: float, upper: float) -> str:
    """Show as many digits as the interval's width can support."""
    width, size = upper - lower, max(abs(lower), abs(upper))
    if not 0 < width < np.inf:
        return f"{median:.4g}"
    decimals = 1 - int(np.floor(np.log10(min(width, abs(median) or width))))
    decimals = min(decimals, 2 - int(np.floor(np.log10(width))))
    style = f".{max(decimals, 0)}f" if 1e-4 < size < 1e12 else ".3g"
    return f"{median:{style}} ({lower:{style}}, {upper:{style}})"


def _emission_quantities(draws: Posterior) -> dict[str, Floats]:
    """Return numbers (draw, state) that describe what each state emits."""
    found = {}
    for name, (dims, values) in draws.shown().items():
        if dims[:1] == ("state",):
            for index in np.ndindex(values.shape[2:]):
                found[f"{name}{list(index) or ''}"] = values[:, :, *index]
    return found


def _state_table(draws: Posterior) -> pd.DataFrame:
    quantities = _emission_quantities(draws)
    quantities |= {
        "share of time": draws.occupancy,
        "dwell time": mean_dwell(draws.typical_matrices),
    }
    ci_prob = rcParams["stats.ci_prob"]
    shares = [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2]
    rows = [np.quantile(x, shares, axis=0, method="nearest").T for x in quantities.values()]
    index = pd.MultiIndex.from_product(
        [draws.state_coords["state"], quantities], names=["state", "quantity"]
    )
    table = pd.DataFrame(np.stack(rows, axis=1).reshape(-1, 3), index, ["median", "lower", "upper"])
    table.attrs["ci_prob"] = ci_prob
    return table


def summary(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> Summary:
    """Return the order, the states, their dwell times and the convergence of a fit.

    After ``fit(max_states=...)``, the states shown are those of :func:`reduce` at the most
    probable order. For a user's model they are all the fitted states, with their labels aligned.
    The arguments are those of :func:`order_posterior`.

    Returns
    -------
    Summary

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", max_states=4, random_seed=1)
    >>> int(ph.summary(idata).order.idxmax())
    2
    """
    shown = draws = read_draws(idata, model, var_name)
    stats, options, order = statistics_of(idata), draws.options, None
    convergence = convergence_table(draws, stats)
    notes = problems_in(draws, convergence, stats)
    if options and "order_probability" in idata["constant_data"]:
        order = idata["constant_data"]["order_probability"].to_series().rename("probability")
    elif options and options.overfitted:
        answer = Answer.of(draws, stats, False, read_adjust("auto"))
        probability = answer.dataset()["probability"]
        order = probability.to_series()
        notes += filter(None, [crowding(probability)])
        settings = read_settings("auto", 500, 250, None, 4, None, False)
        reduced = refit(answer, answer.order, None, "auto", settings, 0)
        shown = read_draws(reduced)
        if recorded_problems(reduced):
            notes.append(
                "The states shown come from a short run that has not settled: use `reduce`."
            )
    shown, series = aligned(shown), draws.data
    title = (
        f"{shown.n_states} "
        f"state{'s' * (shown.n_states > 1)}; {series.observed.sum():,} observations"
        + (f" in {len(series.lengths):,} sequences" if len(series.lengths) > 1 else "")
    )
    names = shown.state_coords["state"]
    transition = pd.DataFrame(
        shown.typical_matrices.mean(axis=0),
        pd.Index(names, name="from"),
        pd.Index(names, name="to"),
    )
    return Summary(title, order, _state_table(shown), transition, convergence, notes)
