"""How well the model predicts its own data: residuals, and terms for cross-validation."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri, softmax

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.inference import held_out_log_weights, run_filter
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.model_reader import ModelReader
from pymc_hmm_overfit.posterior.record import Draws, labelled
from pymc_hmm_overfit.posterior.states import probabilities_of
from pymc_hmm_overfit.validation import check_choice

_RESIDUAL_DRAWS = 200
_SMALLEST_TAIL = 1e-16


def _held_out(draws: Draws, draw: int, table: Floats) -> Floats:
    """Return log weights of the states given all else, which includes the step's known state."""
    return draws.restricted(held_out_log_weights(*draws.arguments(draw, table)))


def pseudo_residuals(
    idata: xr.DataTree,
    kind: str = "forecast",
    *,
    random_seed: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return residuals that are standard normal if the model is right.

    Each is the normal quantile of the observation's place in its predictive law, averaged over
    200 draws. A count takes a random place within its own probability. Residuals are capped at
    about 8 in size, and are NaN where the data are missing.

    Parameters
    ----------
    idata : xarray.DataTree
    kind : {"forecast", "ordinary"}
        Predict from the earlier steps, which makes the residuals independent, or from all others.
    random_seed : int or numpy.random.Generator, optional
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (time,) or (time, channel)
    """
    check_choice("kind", kind, ("forecast", "ordinary"))
    draws = read_draws(idata, model, var_name)
    y, discrete, which = (
        draws.series.values,
        draws.emissions.discrete,
        draws.spread(_RESIDUAL_DRAWS),
    )
    share = np.random.default_rng(random_seed).random((len(y), 1, *y.shape[1:]))
    place = np.zeros_like(y)
    for draw in which:
        if kind == "forecast":
            weights = probabilities_of(draws.arguments(draw), "predicted")
        else:
            weights = softmax(_held_out(draws, draw, draws.emissions.table(draw)), axis=1)
        cdf = draws.emissions.cdf(draw, y)
        if discrete.any():
            cdf = share * cdf + (1 - share) * draws.emissions.cdf(draw, y - discrete)
        place += np.einsum("tk,tk...->t...", weights, cdf) / len(which)
    if (np.isnan(place) & ~np.isnan(y)).any():
        message = "PyMC has no distribution function for an emission, so its residuals are NaN."
        warnings.warn(message, stacklevel=2)
    residuals = np.where(np.isnan(y), np.nan, ndtri(place.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)))
    return labelled(residuals, draws.step_coords | draws.event_coords).rename("residual")


def _log_mixture(log_weights: Floats, table: Floats) -> Floats:
    """Return the log of each row's weighted mean of ``exp(table)``."""

    def log_sum(terms: Floats) -> Floats:
        terms = np.ascontiguousarray(terms.T)  # NumPy reduces a long axis much faster
        best = terms.max(axis=0)
        return best + np.log(np.exp(terms - best).sum(axis=0))

    return log_sum(log_weights + table) - log_sum(log_weights)


def _by_sequence(draws: Draws, draw: int) -> Floats:
    *arrays, lanes = arguments = draws.arguments(draw)
    work = np.empty((2, *arguments.log_emission.shape))
    _, in_logs = run_filter(*arrays, work, lanes)
    with np.errstate(divide="ignore"):
        steps = _log_mixture(work[0] if in_logs else np.log(work[0]), arguments.log_emission)
    return np.add.reduceat(steps, draws.series.bounds[:-1])


def compute_log_likelihood(
    idata: xr.DataTree,
    by: str = "step",
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Return a copy of the draws with the ``log_likelihood`` group that ``az.loo`` needs.

    Parameters
    ----------
    idata : xarray.DataTree
    by : {"step", "sequence"}
        With ``"step"``, each observed step has the term log p(y_t | all other y, parameters).
        These terms do not add up to the likelihood, and covariates, lags among them, are held
        fixed. With ``"sequence"``, each sequence has its whole log-likelihood.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataTree
        The terms have shape (chain, draw, time) without the missing steps, or
        (chain, draw, sequence). The steps of a batch of series are numbered end to end.
    """
    check_choice("by", by, ("step", "sequence"))
    draws = read_draws(idata, model, var_name)
    name = "y" if draws.problem else ModelReader.find(model, var_name, None).variable.name
    observed = draws.series.observed
    if by == "sequence":
        coords = {"sequence": np.arange(len(draws.series.lengths))}
    elif len(draws.step_coords) > 1:
        coords = {"step": np.flatnonzero(observed)}
    else:
        time = draws.problem.coords["time"] if draws.problem else draws.series.time
        coords = {"time": time[observed]}
    (n_terms,) = map(len, coords.values())
    check_result_size(len(draws), n_terms, itemsize=8)
    terms = np.empty((len(draws), n_terms))
    for draw in range(len(draws)):
        if by == "sequence":
            terms[draw] = _by_sequence(draws, draw)
        else:
            table = draws.emissions.table(draw)
            terms[draw] = _log_mixture(_held_out(draws, draw, table), table)[observed]
    result = idata.copy()
    others = idata["log_likelihood"].to_dataset() if "log_likelihood" in idata else xr.Dataset()
    others = others.drop_vars([name, *coords], errors="ignore")
    result["log_likelihood"] = others.assign({name: draws.per_draw(terms, coords)})
    return result
