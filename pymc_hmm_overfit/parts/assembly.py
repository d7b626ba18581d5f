"""From the options of ``fit`` and the data to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from pymc_hmm_overfit.arrays import Bools
from pymc_hmm_overfit.data.formulas import Design, split_formula
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.limits import MAX_CELLS, MAX_LOGIT_STATES, check_size
from pymc_hmm_overfit.parts.emissions import build_emission
from pymc_hmm_overfit.parts.hmm import Hmm
from pymc_hmm_overfit.parts.logit import LogitRows
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.rows import MATRIX, Rows, StationaryStart, UniformStart, flat_start
from pymc_hmm_overfit.parts.stays import STAYS

STARTS = {"uniform": UniformStart, "stationary": StationaryStart, "estimated": Rows}


def sides_of(formulas: Sequence[str]) -> dict[str, str]:
    """Return the right side for each left side. Several for one add up."""
    sides: dict[str, str] = {}
    for left, right in map(split_formula, formulas):
        sides[left] = f"{sides[left]} + {right}" if left in sides else right
    return sides


def emission_sides(formulas: Sequence[str]) -> dict[str, str]:
    """Return ``sides_of`` without those of the chain."""
    sides = sides_of(formulas).items()
    return {left: right for left, right in sides if left not in {"transition", "initial"}}


def assemble(options: Options, data: Data) -> Hmm:
    """Return the model, or refuse a combination that makes no sense."""
    sides, n_states, stays = sides_of(options.formula), options.n_states, STAYS[options.dwell]
    _check_cells(options, data)
    prior, allowed = options.transition_prior, _allowed(options)
    if (prior.barrier or prior.lower) and ("transition" in sides or not allowed.all()):
        raise ValueError(
            "A `transition_prior` that keeps every move possible goes with neither `allowed` nor a "
            "formula on the transitions. Give Dirichlet parameters."
        )
    if options.initial == "stationary" and ("transition" in sides or stays.n_phases > 1):
        raise ValueError(
            'initial="stationary" needs one Markov matrix, so it goes with neither a formula on '
            'the transitions nor `dwell`. Use "uniform" or "estimated".'
        )
    if (
        options.initial == "stationary"
        and connected_components(allowed, connection="strong")[0] > 1
    ):
        raise ValueError(
            'initial="stationary" needs `allowed` moves that lead from every state to every other. '
            'Use "uniform" or "estimated".'
        )
    if "initial" in sides and options.initial != "estimated":
        raise ValueError(f"initial={options.initial!r} leaves nothing for a formula to explain.")
    moves = Rows(
        stays.moves_name, MATRIX, prior._replace(concentration=prior.concentration * allowed)
    )
    start = flat_start(n_states, STARTS[options.initial])
    moves, start = (
        _with_formula(rows, sides.pop(left), options, data) if left in sides else rows
        for rows, left in ((moves, "transition"), (start, "initial"))
    )
    return Hmm(build_emission(options, data, sides), moves, start, stays)


def _with_formula(rows: Rows, right: str, options: Options, data: Data) -> Rows:
    if rows.n_states > MAX_LOGIT_STATES:
        raise ValueError(f"With a formula on the chain, the limit is {MAX_LOGIT_STATES} states.")
    logit = LogitRows(rows.name, rows.dims, rows.prior, data, Design(right, data))
    if logit.n_past and rows.dims != MATRIX:
        raise ValueError("Nothing comes before the first state, so `initial` takes no lag.")
    effect_sd, spread = (options.priors.get(*default) for default in logit.settings.items())
    return replace(logit, effect_sd=effect_sd, spread=spread)


def _check_cells(options: Options, data: Data) -> None:
    n_states, order = options.n_states, options.autoregression
    n_cells = STAYS[options.dwell].n_phases * n_states ** (min(order, 64) + 1)
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"An autoregression of order {order} with {n_states} states has {n_cells:,} hidden "
            f"cells; the limit is {MAX_CELLS:,}. Lower either, or regress on the past values "
            'themselves, as in formula="y ~ lag(y, 1)".'
        )
    check_size(n_states, len(data.values) * (n_cells // n_states))
    if not (order or options.carry_over):
        raise ValueError("`carry_over=False` is about an autoregression: give `autoregression=1`.")
    if order >= data.lengths.max():
        raise ValueError(f"No sequence is longer than the {order} steps of the `autoregression`.")


def _allowed(options: Options) -> Bools:
    everything = np.ones((options.n_states,) * 2, bool)
    if options.allowed is None or isinstance(options.allowed, str):
        return everything if options.allowed is None else np.triu(everything)
    allowed = np.array(options.allowed, bool)
    if options.overfitted or allowed.shape != everything.shape:
        raise ValueError(
            f"`allowed` has shape {allowed.shape}, which fixes the number of states: pass "
            f'n_states={len(allowed)}. Only "left_to_right" suits any number.'
        )
    if not allowed.any(axis=1).all():
        raise ValueError(f"`allowed` leaves state {allowed.any(axis=1).argmin()} nowhere to go.")
    return allowed
