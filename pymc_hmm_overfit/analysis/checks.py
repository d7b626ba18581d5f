"""How well the model predicts data: residuals, terms for cross-validation, and scores."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.kernels.passes import HELD_OUT, PREDICTED
from pymc_hmm_overfit.laws.priors import wrapped
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.validation import check_choice

_RESIDUAL_DRAWS = 200
_SMALLEST_TAIL = 1e-16


def _read(idata: xr.DataTree, model: Any, var_name: Any, data: Any) -> Posterior:
    draws = read_draws(idata, model, var_name)
    return draws if data is None else draws.on(data)


def _widest_gap(angles: Floats) -> float:
    """Return the direction that is farthest from all the data."""
    angles = np.sort(wrapped(angles[~np.isnan(angles)]))
    gaps = np.diff(angles, append=angles[:1] + 2 * np.pi)
    return float(wrapped(angles + gaps / 2)[gaps.argmax()]) if len(gaps) else 0.0


def residuals_of(draws: Posterior, kind: str, random_seed: Any) -> Floats:
    """Do the work of ``pseudo_residuals``, and return (step, channel)."""
    check_choice("kind", kind, ("forecast", "ordinary"))
    hmm, emission, y = draws.hmm, draws.emission, draws.data.values
    share = np.random.default_rng(random_seed).random(y.shape)
    # A continuous law has mass at a value only if it is censored or inflated there.
    ends = np.array([np.fmin.reduce(y), np.fmax.reduce(y)])
    at_end = (y == ends[:, None]).any(axis=0) & (
        (ends == np.rint(ends)).any() or _has_ties(y, ends)
    )
    below = y - np.where(emission.discrete, 1, at_end * np.spacing(np.maximum(abs(y), 1e-290)))
    origins = [
        _widest_gap(x) if angle else 0.0 for x, angle in zip(y.T, emission.circular, strict=True)
    ]
    points = [
        y,
        *[below] * bool((below < y).any()),
        *[0 * y + origins] * bool(emission.circular.any()),
    ]

    def places(which: Ints) -> Floats:
        conditioning = PREDICTED if kind == "forecast" else HELD_OUT
        weights = hmm.by_history(draws.passes(which).probabilities(conditioning))
        if (
            kind == "ordinary" and draws.data.known_states is not None
        ):  # a step's known state counts
            weights *= np.exp(hmm.restricted(np.zeros_like(weights)))
            weights /= weights.sum(axis=2, keepdims=True)
        cdfs = (emission.cdf(draws.parameters.emission[which], x) for x in points)
        return np.stack([np.einsum("dth,dthc->dtc", weights, cdf) for cdf in cdfs], axis=1)

    found = draws.mean(places, draws.spread(_RESIDUAL_DRAWS))
    place = share * found[0] + (1 - share) * found[int((below < y).any())]
    place = np.where(emission.circular, (found[0] - found[-1]) % 1, place)
    if (np.isnan(place) & emission.scored).any():
        message = "PyMC has no distribution function for an emission, so its residuals are NaN."
        warnings.warn(message, stacklevel=3)
    return np.where(emission.scored, ndtri(place.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)), np.nan)


def _has_ties(y: Floats, ends: Floats) -> bool:
    return bool(((y == ends[:, None]).sum(axis=1) > 1).any())


def pseudo_residuals(
    idata: xr.DataTree,
    kind: str = "forecast",
    *,
    random_seed: Any = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return residuals that are standard normal if the model is right.

    Each is the normal quantile of the observation's place in its predictive law, averaged over
    200 draws. A count or a point mass takes a random place within its own probability, and angles
    are measured from the direction farthest from the data. Residuals are capped at about 8 in
    size, and are NaN where the data are missing or only conditioned on.

    Parameters
    ----------
    idata : xarray.DataTree
    kind : {"forecast", "ordinary"}
        Predict from the earlier steps, which makes the residuals independent, or from all others.
    random_seed : int or numpy.random.Generator, optional
    data : optional
        New data in the training data's form, to use in its place.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (time,) or (time, channel)
    """
    draws = _read(idata, model, var_name, data)
    return draws.per_row(residuals_of(draws, kind, random_seed), draws.event_coords).rename(
        "residual"
    )


def _terms(draws: Posterior, which: Ints, by: str) -> Floats:
    terms = draws.passes(which).log_predictions(HELD_OUT if by == "step" else PREDICTED)
    if by == "sequence":
        return np.add.reduceat(terms, draws.data.bounds[:-1], axis=1)
    if by == "step" and draws.data.known_states is not None:  # its known state is not left out
        weights = draws.hmm.by_history(draws.passes(which).probabilities(HELD_OUT))
        possible = np.exp(draws.hmm.restricted(np.zeros_like(weights)))
        terms -= np.log((weights * possible).sum(axis=2))
    return terms


def compute_log_likelihood(
    idata: xr.DataTree,
    by: str = "step",
    *,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Return a copy of the draws with the ``log_likelihood`` group that ``az.loo`` needs.

    Parameters
    ----------
    idata : xarray.DataTree
    by : {"step", "ahead", "sequence"}
        With ``"step"``, each observed step has the term log p(y_t | all other y, parameters).
        **These terms see the future**, so their sum is neither the likelihood nor a held-out
        score; covariates, lags among them, are held fixed. With ``"ahead"`` the terms are
        log p(y_t | earlier y, parameters), which add up to the likelihood. With ``"sequence"``,
        each sequence has its whole log-likelihood.
    data : optional
        New data in the training data's form, to use in its place.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataTree
        The terms have shape (chain, draw, time) without the missing steps, or
        (chain, draw, sequence). The steps of a batch of series are numbered end to end.
    """
    check_choice("by", by, ("step", "ahead", "sequence"))
    draws = _read(idata, model, var_name, data)
    record, kept = draws.data, draws.emission.scored.any(axis=1)[draws.data.rows]
    if by == "sequence":
        steps, coords = np.arange(len(record.lengths)), {"sequence": storable(record.identities)}
    elif len(draws.row_axes) > 1:
        steps, coords = record.rows[kept], {"step": record.rows[kept]}
    else:
        steps, coords = record.rows[kept], {"time": storable(record.time)[kept]}
    check_result_size(len(draws), len(steps), itemsize=8)
    terms = np.empty((len(draws), len(steps)))
    whole = by == "sequence" or np.array_equal(steps, np.arange(len(record.values)))

    def fill(_: int, which: Ints) -> None:
        terms[which] = _terms(draws, which, by)[:, slice(None) if whole else steps]

    draws.visit(fill)
    result = idata.copy()
    others = idata["log_likelihood"].to_dataset() if "log_likelihood" in idata else xr.Dataset()
    others = others.drop_vars([draws.name, *coords], errors="ignore")
    result["log_likelihood"] = others.assign({draws.name: draws.per_draw(terms, coords)})
    return result


def score(
    idata: xr.DataTree,
    data: Any,
    continues: bool = False,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> float:
    """Return the log posterior predictive density of new data, all together.

    Parameters
    ----------
    idata : xarray.DataTree
    data
        In the training data's form.
    continues : bool, default False
        Whether each sequence goes on from the end of its training data, and does not start afresh.
    model, var_name : optional
        As for :func:`order_posterior`.

    Examples
    --------
    >>> flow = ph.datasets.load_nile()
    >>> idata = ph.fit(flow.loc[:1950], emission="normal", n_states=2, random_seed=1)
    >>> round(ph.score(idata, flow.loc[1951:], continues=True))
    -126
    """
    draws = read_draws(idata, model, var_name)
    if continues:
        joined = draws.on(draws.data.followed_by(draws.data.encoder.read(data)))
        values = joined.log_likelihoods() - draws.log_likelihoods()
    else:
        values = draws.on(data).log_likelihoods()
    return float(np.logaddexp.reduce(values) - np.log(len(values)))
