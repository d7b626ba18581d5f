"""A fit in the form that a person wants to read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import (
    convergence_table,
    problems_in,
    recorded_problems,
    statistics_of,
)
from pymc_hmm_overfit.analysis.tables import parameter_tables
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.draws.waiting import waiting
from pymc_hmm_overfit.fitting.printing import Summary
from pymc_hmm_overfit.fitting.reduce import recorded_order, refit
from pymc_hmm_overfit.fitting.sampling import read_settings
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.order.answer import Answer, crowding, read_adjust
from pymc_hmm_overfit.order.score import probabilities
from pymc_hmm_overfit.order.search import search_orders
from pymc_hmm_overfit.order.words import counted, sentences
from pymc_hmm_overfit.parts.assembly import emission_sides

_SHORT_RUN = 250
_SURE = 0.8
_PERSISTENT = 0.9
"""A state that is kept with this chance has dynamics of its own."""
_REPEATS = 5
"""Counts of unknown law can be learnt if each value is seen this often, on average."""


def _freer_emission(draws: Posterior) -> str:
    """Return what to try in place of the emission, in the terms of the route that was taken."""
    y, is_count = draws.data.values[draws.data.observed, 0], draws.emission.discrete[0]
    if draws.event_coords or draws.emission.varies or draws.emission.circular[0]:
        return "a heavier-tailed or more skewed emission"
    name = "discrete" if is_count and len(y) >= _REPEATS * len(np.unique(y)) else "mixture"
    return f'emission="{name}"' if draws.options else f"`{name}_emission` in your model"


def _regime_note(draws: Posterior, order: int) -> Iterator[str]:
    """Say so if some of the states only make up for the shape of the noise."""
    emission, n_channels = draws.emission, draws.data.values.shape[1]
    has_no_shape = all(draws.categories(column) is not None for column in range(n_channels))
    all_persist = np.median(np.linalg.diagonal(draws.typical_matrices).min(axis=1)) > _PERSISTENT
    if emission.flexible or emission.memory or has_no_shape or all_persist or order == 1:
        return
    try:
        fewer = probabilities(search_orders(draws, regimes=True).scores)[: order - 1]
    except ValueError:  # a chain with structure has no version with fewer states
        return
    if fewer.sum() >= _SURE:
        yield (
            f"There are {order} states but only {counted(int(fewer.argmax()) + 1, 'regime')}: the "
            "others have no dynamics of their own. If they just mimic the shape of the noise, try "
            f"{_freer_emission(draws)}."
        )


def _captions(draws: Posterior) -> dict[str, str]:
    captions, options = {}, draws.options
    if draws.hmm.moves.varies:
        captions["transition"] = (
            "The matrix changes with the covariates. This is its average over the data, as used "
            "for the shares of time and the dwell times; `effects` gives it at each value."
        )
    if draws.hmm.stays.n_phases > 1:
        captions["transition"] = captions.get("transition", "") + (
            " Stays are not geometric: this is the Markov chain with the same mean stays."
        )
    if options and emission_sides(options.formula):
        captions["states"] = (
            "Parameters that follow a formula are at the covariates' means. Coefficients are per "
            "unit of their covariate, on the log scale of a positive parameter and the logit scale "
            "of a probability."
        )
    if draws.hmm.start.shown(draws.parameters.start):
        captions["states"] = captions.get("states", "") + (
            " Coefficients of `initial` are log odds against starting in the first state shown."
        )
    if options and draws.hmm.moves.varies:
        captions["coefficients"] = "Those of a move are log odds against staying, per unit."
    return {key: text.strip() for key, text in captions.items()}


def _title(draws: Posterior) -> str:
    data, family = draws.data, draws.options and draws.options.emission
    kind = f"{family if isinstance(family, str) else ' and '.join(dict.fromkeys(family or ()))} "
    return (
        f"{counted(draws.n_states, f'{kind}state'.lstrip())}; {data.observed.sum():,} observations"
        + f" in {len(data.lengths):,} sequences" * (len(data.lengths) > 1)
    )


def _short_reduction(answer: Answer) -> xr.DataTree:
    n_chains, n_draws = answer.draws.sample_shape
    length = min(_SHORT_RUN, max(n_draws, 50))
    settings = read_settings("auto", 2 * length, length, 1, min(n_chains, 4), None, False)
    return refit(answer, answer.order, None, "auto", settings, 0)


@waiting("Summarising")
def summary(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> Summary:
    """Return the order, the states, the coefficients and the convergence of a fit.

    After ``fit(max_states=...)``, the states shown are those of a short run of :func:`reduce` at
    the most probable order, with its adjustments. For a user's model they are all the fitted
    states, with their labels aligned. The arguments are those of :func:`order_posterior`.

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
    stats, options, answer = statistics_of(idata), draws.options, None
    convergence = convergence_table(draws, stats)
    notes, found = problems_in(draws, convergence, stats), recorded_order(idata)
    if found is None and (options is None or options.overfitted):
        try:
            answer = Answer.of(draws, stats, False, read_adjust("auto"))
        except ValueError as refusal:
            notes.append(f"The number of states was taken as given. {refusal}")
    found = answer.dataset() if answer else found
    if answer and options and found is not None:
        notes += filter(None, [crowding(found)])
        if options.transition_prior.exchangeable:
            shown = read_draws(idata := _short_reduction(answer))
            if recorded_problems(idata):
                notes.append(
                    "The states shown come from a short run that has not settled: use `reduce`."
                )
    order, words = None, dict[str, Any]()
    if found is not None:
        order = found["probability"].to_series()
        words["findings"], words["call"] = sentences(order, found.attrs)
        if order.idxmax() != shown.n_states:
            words["findings"].append(f"The tables show the {counted(shown.n_states)} of this fit.")
    notes += _regime_note(shown, min(answer.order, shown.n_states) if answer else shown.n_states)

    shown = aligned(shown)
    states, coefficients = parameter_tables(shown, idata["posterior"].indexes)
    names = pd.Index(shown.state_coords["state"])
    transition = pd.DataFrame(
        shown.typical_matrices.mean(axis=0), names.rename("from"), names.rename("to")
    )
    tables = order, states, transition, convergence
    return Summary(_title(shown), *tables, notes, coefficients, captions=_captions(shown), **words)
