"""How the transitions and the emissions change with one covariate."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.validation import check_choice

_N_VALUES = 50
_FEW_VALUES = 12
_PER_PERIOD, _MOST_PERIODS = 12, 30


def _default_values(seen: pd.Series, period: float) -> pd.Index:
    if seen.dtype == "category":
        return seen.cat.remove_unused_categories().cat.categories
    distinct, spacing = np.unique(seen), period / _PER_PERIOD
    if len(distinct) > _FEW_VALUES and distinct[-1] - distinct[0] > spacing * _N_VALUES:
        # A coarser grid would draw a false wave.
        values = distinct[0] + spacing * np.arange(_PER_PERIOD * _MOST_PERIODS + 1)
        return pd.Index(values[values <= distinct[-1]])
    if len(distinct) <= _FEW_VALUES or seen.dtype.kind in "iub":
        return pd.Index(distinct[:: 1 + len(distinct) // (2 * _N_VALUES)])
    return pd.Index(np.linspace(distinct[0], distinct[-1], _N_VALUES))


def effects_of(draws: Posterior, covariate: str, values: Any, labels: Any) -> xr.Dataset:
    """Do the work of ``effects`` on aligned draws, whose dimensions have these ``labels``."""
    covariates, size = draws.covariates, draws.n_states
    if not covariates.names:
        raise ValueError(
            "No parameter depends on a covariate. Give `fit` a `formula`, or hold the covariate of "
            "your own model in pm.Data."
        )
    check_choice("covariate", covariate, covariates.names)
    seen = covariates.seen(covariate)
    if values is None:
        values = _default_values(seen, covariates.period(covariate))
    else:
        values = pd.Index(np.ravel(values))
    if values.empty or values.hasnans:
        raise ValueError("`values` must hold at least one value, and none that is missing.")
    if seen.dtype == "category" and (unknown := values.difference(seen.cat.categories)).size:
        raise ValueError(
            f"The training data had no level {unknown.tolist()[0]!r} of {covariate!r}."
        )
    check_result_size(len(draws), len(values) * size**2, itemsize=8)
    found = covariates.at(covariate, values)
    matrices = found["transition"][1]
    laws = stationary_laws(np.ascontiguousarray(matrices).reshape(-1, size, size))
    found["stationary"] = ("state",), laws.reshape(matrices.shape[:-1])
    if covariate in {"chain", "draw", "state", "next_state", *found}:
        raise ValueError(f"The result needs the name {covariate!r}, so rename that covariate.")
    result = xr.Dataset(
        {
            name: (
                ("chain", "draw", covariate, *dims),
                x.reshape(*draws.sample_shape, *x.shape[1:]),
            )
            for name, (dims, x) in found.items()
        }
    )
    states = dict.fromkeys(("state", "next_state"), draws.state_coords["state"])
    coords = {**labels, **draws.sample_coords, **states, covariate: storable(values)}
    return result.assign_coords(
        {dim: np.asarray(coords[dim]) for dim in result.dims if dim in coords}
    )


def effects(
    idata: xr.DataTree,
    covariate: str,
    values: Any = None,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Return the model's parameters at each value of one covariate, with the labels aligned.

    The other covariates are held at their means, or for a factor or integer ``pm.Data`` at the
    commonest level. Group effects are zero, so this is a typical individual. A lag is held at its
    variable's value, and an autoregression's deviations and other covariates' waves at zero.

    Parameters
    ----------
    idata : xarray.DataTree
    covariate : str
        A variable of a formula, which may be the grouping. In a user's model, a ``pm.Data`` with
        one number for each step; the series of a batch are averaged.
    values : array_like, optional
        By default, the levels of a factor or 50 points across the data; for a short wave, 12 points
        in each of up to 30 periods. Dates count in steps since the first.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.Dataset
        Over (chain, draw, <covariate>, ...): ``transition``, ``stationary`` (the share of time in
        each state if the covariate stayed at that value), each parameter of the emission in the
        data's units, and ``initial`` if it follows a formula.

    Examples
    --------
    >>> table = ph.datasets.load_nile().reset_index()
    >>> options = {"time": "year", "formula": "volume ~ year", "n_states": 1, "random_seed": 1}
    >>> found = ph.effects(ph.fit(table, emission="normal", **options), "year", [1871, 1970])
    >>> found["mu"].mean(["chain", "draw", "state"]).round(-2).values
    array([1100.,  800.])
    """
    draws = read_aligned(idata, model, var_name)
    return effects_of(draws, covariate, values, idata["posterior"].indexes)
