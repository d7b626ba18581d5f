"""How well the model predicts its own data: residuals, and terms for cross-validation."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.batches import HELD_OUT, PREDICTED, log_predictions, probabilities
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.model_reader import ModelReader
from pymc_hmm_overfit.posterior.record import Draws, labelled
from pymc_hmm_overfit.validation import check_choice

_RESIDUAL_DRAWS = 200
_SMALLEST_TAIL = 1e-16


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
    y, discrete = draws.series.values, draws.emissions.discrete
    share = np.random.default_rng(random_seed).random((len(y), 1, *y.shape[1:]))

    def places(which: Ints) -> Floats:
        weights = probabilities(*draws.batch(which), PREDICTED if kind == "forecast" else HELD_OUT)
        if kind == "ordinary" and draws.known_states is not None:  # a step's known state counts
            known = draws.known_states >= 0
            weights[:, known] = np.eye(draws.n_states)[draws.known_states[known]]
        cdf = draws.emissions.cdf(which, y)
        if discrete.any():
            cdf = share * cdf + (1 - share) * draws.emissions.cdf(which, y - discrete)
        return np.einsum("dtk,dtk...->dt...", weights, cdf)

    place = draws.mean(places, y.shape, draws.spread(_RESIDUAL_DRAWS))
    if (np.isnan(place) & ~np.isnan(y)).any():
        message = "PyMC has no distribution function for an emission, so its residuals are NaN."
        warnings.warn(message, stacklevel=2)
    residuals = np.where(np.isnan(y), np.nan, ndtri(place.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)))
    return labelled(residuals, draws.step_coords | draws.event_coords).rename("residual")


def _terms(draws: Draws, which: Ints, by: str) -> Floats:
    batch = draws.batch(which)
    if by == "sequence":
        return np.add.reduceat(log_predictions(*batch, PREDICTED), draws.series.bounds[:-1], axis=1)
    terms = log_predictions(*batch, HELD_OUT)
    if draws.known_states is not None:  # only the observation is left out, not its known state
        known = np.flatnonzero(draws.known_states >= 0)
        terms[:, known] = batch.tables[:, known, draws.known_states[known]]
    return terms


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
    kept = slice(None) if by == "sequence" or observed.all() else observed

    def fill(_: int, which: Ints) -> None:
        terms[which] = _terms(draws, which, by)[:, kept]

    draws.visit(fill)
    result = idata.copy()
    others = idata["log_likelihood"].to_dataset() if "log_likelihood" in idata else xr.Dataset()
    others = others.drop_vars([name, *coords], errors="ignore")
    result["log_likelihood"] = others.assign({name: draws.per_draw(terms, coords)})
    return result
