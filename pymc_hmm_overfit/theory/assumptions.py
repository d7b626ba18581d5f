"""Which conditions of the two papers' theorems a prior and its posterior meet."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import LARGEST_TRUNCATION
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.quadrature import typical_values
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.priors.transition import TransitionPrior, consistent_concentration

_GASSIAT, _VERNET = "Gassiat & Rousseau", "Vernet"


class _Row(NamedTuple):
    condition: str
    paper: str
    holds: bool | np.bool_ | None
    value: float
    detail: str


def _rho(draws: Posterior) -> Floats:
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(1 - draws.matrices("The mixing rate").min(axis=1).sum(axis=1), 0)


def mixing_rate(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Return Gassiat and Rousseau's ``rho = 1 / (1 - sum_j min_i P[i, j])`` for every draw.

    The chain forgets its start at least as fast as ``rho ** -t``: values near 1 mean slow mixing,
    and infinity means independent states. The arguments are those of :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (chain, draw)
    """
    draws = read_draws(idata, model, var_name)
    return draws.per_draw(_rho(draws)).rename("rho")


def rate_exponent(prior: TransitionPrior | None, n_parameters: float) -> float | None:
    """Return ``r`` if Theorem 2 gives this prior the rate ``n ** -r``, up to logarithms."""
    if prior is None or prior.lower > 0:
        return None
    if prior.barrier > 0:
        return 0.5
    n_states, total = len(prior.concentration), prior.concentration.sum(axis=1).min()
    needed = n_states * consistent_concentration(n_states, int(np.ceil(n_parameters)))
    return float((total - needed) / (2 * total)) if total > needed else None


def _overfitting_rows(draws: Posterior) -> Iterator[_Row]:
    prior, n_steps = draws.transition_prior, draws.data.observed.sum()
    flows = draws.occupancy[..., None] * draws.typical_matrices
    rarest = np.median(flows.min(axis=(1, 2))) * n_steps
    yield _Row(
        "positive transitions",
        _GASSIAT,
        rarest >= 1,
        rarest,
        "expected count of the rarest move; needs 1",
    )
    rho = np.median(_rho(draws))
    yield _Row("mixing", _GASSIAT, rho > 1 + n_steps**-0.5, rho, "median rho; needs 1 + n ** -0.5")
    if draws.emission.flexible:
        return
    size = int(np.ceil(draws.n_parameters))
    exponent = rate_exponent(prior, size)
    if prior is None:
        yield _Row(
            "transition prior", _GASSIAT, None, np.nan, "not of a form that the theorem names"
        )
    elif prior.barrier > 0 or prior.lower > 0:
        kind = "exponential type" if prior.barrier > 0 else "not positive on the whole simplex"
        yield _Row("transition prior", _GASSIAT, prior.barrier > 0, prior.barrier, kind)
    else:
        needed = draws.n_states * consistent_concentration(draws.n_states, size)
        total = prior.concentration.sum(axis=1).min()
        yield _Row(
            "transition prior",
            _GASSIAT,
            total > needed,
            total,
            f"sum of a row's parameters; needs over {needed:g}",
        )
    if prior is None or exponent is None:
        yield _Row("rate", _GASSIAT, False, np.nan, "the theorem gives none for this prior")
    else:
        logs = 1.5 if prior.barrier > 0 else 1
        rate = n_steps**-exponent * np.log(n_steps) ** logs
        yield _Row("rate", _GASSIAT, True, rate, f"n ** -{exponent:.3g} * log(n) ** {logs:g}")


def _full_rank(condition: str, matrices: Floats) -> _Row:
    """Compare the smallest singular value of the mean matrix with its posterior noise."""
    mean = matrices.mean(axis=0)
    left, singular, _ = np.linalg.svd(mean, full_matrices=False)
    smallest = singular[-1] if len(singular) == len(mean) else 0.0
    noise = np.sqrt(((left[:, -1] @ (matrices - mean)) ** 2).sum(axis=1).mean())
    detail = f"smallest singular value; needs twice its noise, {2 * noise:.2g}"
    return _Row(condition, _VERNET, smallest > 2 * noise, smallest, detail)


def _emission_profiles(draws: Posterior) -> Floats:
    """Return (draw, state, state): the mean share of each state's density where each one emits."""
    values = typical_values(draws, max(32, 512 // draws.n_states))
    values = values.reshape(-1, *values.shape[3:])
    tables = draws.tables_at(draws.spread(200), values)
    densities = np.exp(tables - tables.max(axis=(0, 2), keepdims=True))
    shares = densities / densities.mean(axis=0).sum(axis=-1, keepdims=True)
    return draws.n_states * shares.mT @ shares.mean(axis=0) / len(values)


def _tail_index(values: Floats) -> float:
    """Return Hill's estimate of how many moments exist, from the largest root-n deviations."""
    deviations = np.sort(np.abs(values - np.median(values)))[-int(np.sqrt(len(values))) - 1 :]
    deviations = deviations[deviations > 0]
    excess = np.log(deviations / deviations[0]).mean() if len(deviations) else 0.0
    return 1 / excess if excess > 0 else np.inf


def _unknown_shape_rows(draws: Posterior) -> Iterator[_Row]:
    prior = draws.transition_prior
    lower = np.nan if prior is None else prior.lower
    floored = None if prior is None else bool(lower > 0 and draws.initial.min() >= lower)
    yield _Row(
        "floor", _VERNET, floored, lower, "least transition and initial probability; needs over 0"
    )
    draws = aligned(draws)
    yield _full_rank("full rank", draws.typical_matrices)
    if not draws.emission.varies:
        yield _full_rank("linear independence", _emission_profiles(draws))
    index = min(_tail_index(column[~np.isnan(column)]) for column in draws.data.values.T)
    yield _Row(
        "tails", _VERNET, index > 2, index, "estimated number of finite moments; needs over 2"
    )
    chance = (draws.stationary("The dominant state").max(axis=1) > 0.5).mean()
    yield _Row(
        "dominant state",
        _VERNET,
        chance > 0.95,
        chance,
        "probability that a state holds half the time; translated emissions need it",
    )


def check_assumptions(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> pd.DataFrame:
    """Return a table of the theorems' conditions, and the rate that holds for this prior.

    Conditions on the prior are checked exactly. Those on the truth are judged from the posterior,
    and an overfitted model rightly fails the two on rank. The arguments are those of
    :func:`order_posterior`.

    Returns
    -------
    pandas.DataFrame
        One row per condition, with ``paper``, ``holds`` (missing if it cannot be told), ``value``
        and ``detail``.
    """
    draws = read_draws(idata, model, var_name)
    rows = [*_overfitting_rows(draws), *_unknown_shape_rows(draws)]
    if (mass := draws.truncation()) is not None:
        small = mass < LARGEST_TRUNCATION
        rows.append(_Row("truncation", _VERNET, small, mass, "mass beyond the last component"))
    return pd.DataFrame(rows).astype({"holds": "boolean"}).set_index("condition")
