"""A fit in the form that a person wants to read."""

import html
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_base import rcParams

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.fitting.fit import read_settings
from pymc_hmm_overfit.fitting.reduce import refit
from pymc_hmm_overfit.posterior.convergence import (
    convergence_table,
    problems_in,
    recorded_problems,
)
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.emissions import FamilyEmissions
from pymc_hmm_overfit.posterior.labels import aligned
from pymc_hmm_overfit.posterior.order import as_dataset, crowding
from pymc_hmm_overfit.posterior.record import Draws
from pymc_hmm_overfit.posterior.search import search_orders
from pymc_hmm_overfit.posterior.states import mean_dwell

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


def _emission_quantities(draws: Draws) -> dict[str, Floats]:
    """Return numbers (draw, state) that describe what each state emits."""
    emissions, found = draws.emissions, {}
    labels = draws.series.labels
    if isinstance(emissions, FamilyEmissions):
        variables = emissions.family.variables(emissions.theta)
        for name in emissions.family.traits.shown:
            values = variables[name][1]
            for index in np.ndindex(values.shape[2:]):
                if list(index) == sorted(index):  # a covariance is symmetric
                    where = ", ".join(str(i if labels is None else labels[i]) for i in index)
                    found[f"{name}[{where}]" if index else name] = values[:, :, *index]
        if not emissions.flexible:
            return found
    if emissions.varies:
        return found
    which = draws.spread(_SIMULATED_DRAWS)
    try:
        values = emissions.simulate(np.random.default_rng(0), which, _SIMULATED_VALUES)
    except NotImplementedError:  # a CustomDist may have only a density
        return found
    quantiles = np.quantile(values.reshape(*values.shape[:3], -1), [0.1, 0.5, 0.9], axis=1)
    for column, channel in enumerate(draws.event_coords.get("channel", [None])):
        for share, quantile in zip((10, 50, 90), quantiles[..., column], strict=True):
            found[f"{share}% point" + ("" if channel is None else f"[{channel}]")] = quantile
    return found


def _state_table(draws: Draws) -> pd.DataFrame:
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


def _regime_note(draws: Draws, order: int) -> list[str]:
    """Say so if some of the states only make up for the shape of the noise."""
    emissions = draws.emissions
    if emissions.flexible or order == 1:
        return []
    probability = search_orders(draws, regimes=True).probability
    if probability[: order - 1].sum() < _SURE:
        return []
    regimes = int(probability[: order - 1].argmax()) + 1
    if emissions.discrete.ndim:
        advice = 'try a heavier-tailed emission, or one channel with emission="mixture"'
    else:
        advice = f'try emission="{"discrete" if emissions.discrete else "mixture"}"'
    return [
        f"There are {order} states but only {regimes} regime{'s' * (regimes > 1)}: the others "
        f"have no dynamics of their own. If they just mimic the shape of the noise, {advice}."
    ]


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
    convergence = convergence_table(draws, idata)
    notes, problem, order = problems_in(convergence, idata), draws.problem, None
    mergeable = not callable(draws.transitions) and draws.known_states is None
    if problem is not None and "order_probability" in idata["constant_data"]:
        order = idata["constant_data"]["order_probability"].to_series().rename("probability")
    elif mergeable and (problem is None or problem.overfitted):
        search = search_orders(draws, regimes=draws.emissions.flexible)
        probability = as_dataset(draws, search)["probability"]
        order, best = probability.to_series(), search.order
        if problem is not None:
            notes += filter(None, [crowding(probability)])
        if problem is not None and problem.transition_prior.exchangeable:
            settings = read_settings(problem, "auto", 500, 250, None, None, False)
            reduced = refit(problem, search, best, "auto", settings, chains=4, random_seed=0)
            shown = read_draws(reduced)
            if recorded_problems(reduced):
                notes.append(
                    "The states shown come from a short run that has not settled: use `reduce`."
                )
    if mergeable:
        notes += _regime_note(
            draws, shown.n_states if problem or order is None else int(order.idxmax())
        )

    shown, series = aligned(shown), draws.series
    title = (
        f"{shown.n_states} {problem.family.traits.name + ' ' if problem else ''}"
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
