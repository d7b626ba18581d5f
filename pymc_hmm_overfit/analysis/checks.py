"""How well the model predicts data: residuals, terms for cross-validation, and scores."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.saving import N_TERMS
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.draws.posterior import Posterior, flat_values, labelled
from pymc_hmm_overfit.draws.reading import group_of, read_draws
from pymc_hmm_overfit.kernels.passes import HELD_OUT, PREDICTED
from pymc_hmm_overfit.laws.priors import wrapped
from pymc_hmm_overfit.limits import MAX_RESULT_BYTES, check_result_size
from pymc_hmm_overfit.validation import check_choice

_RESIDUAL_DRAWS = 200
_ROOM_FOR_LOO = 4  # times the size of the terms
_FEWEST_FOR_LOO = 200  # draws
_SMALLEST_TAIL = 1e-16


def _read(idata: xr.DataTree, model: Any, var_name: Any, data: Any) -> Posterior:
    draws = read_draws(idata, model, var_name)
    return draws if data is None else draws.on(data)


def _widest_gap(angles: Floats) -> float:
    """Return the direction that is farthest from all the data."""
    angles = np.sort(wrapped(angles[~np.isnan(angles)]))
    gaps = np.diff(angles, append=angles[:1] + 2 * np.pi)
    return float(wrapped(angles + gaps / 2)[gaps.argmax()]) if len(gaps) else 0.0


def _just_below(y: Floats, discrete: Bools) -> Floats:
    """Return the next lower value wherever a law may have mass, and else the value itself.

    A continuous law has mass only where it is censored or inflated: at an end of the data, which
    then is a whole number or repeats.
    """
    ends = np.array([np.fmin.reduce(y), np.fmax.reduce(y)])[:, None]
    at_ends = y == ends
    may_have_mass = (ends == np.rint(ends)) | (at_ends.sum(axis=1, keepdims=True) > 1)
    least_step = np.spacing(np.maximum(abs(y), 1e-290))
    return y - np.where(discrete, 1, (at_ends & may_have_mass).any(axis=0) * least_step)


def _held_out_weights(draws: Posterior, which: Ints) -> Floats:
    """Return each history's chance given all other steps, but none if a known state excludes it."""
    weights = draws.hmm.by_history(draws.passes(which).probabilities(HELD_OUT))
    return weights * np.exp(draws.hmm.restricted(np.zeros_like(weights)))


def _predictive_cdfs(draws: Posterior, kind: str, points: dict[str, Floats]) -> dict[str, Floats]:
    """Return each step's predictive distribution function at several arrays (step, channel)."""

    def of_draws(which: Ints) -> Floats:
        if kind == "forecast":
            weights = draws.hmm.by_history(draws.passes(which).probabilities(PREDICTED))
        else:
            weights = _held_out_weights(draws, which)
            weights /= weights.sum(axis=2, keepdims=True)
        cdfs = (draws.emission.cdf(draws.parameters.emission[which], x) for x in points.values())
        return np.stack([np.einsum("dth,dthc->dtc", weights, cdf) for cdf in cdfs], axis=1)

    return dict(zip(points, draws.mean(of_draws, draws.spread(_RESIDUAL_DRAWS)), strict=True))


def residuals_of(draws: Posterior, kind: str, random_seed: Any) -> Floats:
    """Do the work of ``pseudo_residuals``, and return (step, channel)."""
    check_choice("kind", kind, ("forecast", "ordinary"))
    emission, y = draws.emission, draws.data.values
    points = {"value": y}
    if ((below := _just_below(y, emission.discrete)) < y).any():
        points["below"] = below
    if emission.circular.any():
        points["origin"] = np.where(emission.circular, [*map(_widest_gap, y.T)], y)
    cdfs = _predictive_cdfs(draws, kind, points)

    upper, share = cdfs["value"], np.random.default_rng(random_seed).random(y.shape)
    place = share * upper + (1 - share) * cdfs.get("below", upper)
    if "origin" in cdfs:
        place = np.where(emission.circular, (upper - cdfs["origin"]) % 1, place)
    if (np.isnan(place) & emission.scored).any():
        message = "PyMC has no distribution function for an emission, so its residuals are NaN."
        warnings.warn(message, stacklevel=3)
    return np.where(emission.scored, ndtri(place.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)), np.nan)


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
    residuals = residuals_of(draws, kind, random_seed)
    return draws.per_row(residuals, draws.event_coords).rename("residual")


def _terms(draws: Posterior, which: Ints, by: str) -> Floats:
    terms = draws.passes(which).log_predictions(HELD_OUT if by == "step" else PREDICTED)
    if by == "sequence":
        return np.add.reduceat(terms, draws.data.bounds[:-1], axis=1)
    if by == "step" and draws.data.known_states is not None:  # its known state is not left out
        terms -= np.log(_held_out_weights(draws, which).sum(axis=2))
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
        (chain, draw, sequence). The steps of a batch of series are numbered end to end. If another
        variable has other times, the last dimension is prefixed by this one's name. For
        ``az.loo_pit``, sample the posterior predictive first: in the copy, it and the observations
        are then cut down to the same steps. If the terms would take over 8 GB, the draws of the
        copy are thinned to 2 GB, with a warning, provided that 200 remain.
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
    every = -(-_ROOM_FOR_LOO * 8 * len(draws) * len(steps) // MAX_RESULT_BYTES)
    if _ROOM_FOR_LOO < every <= len(draws) / _FEWEST_FOR_LOO:
        warnings.warn(
            f"The terms of all draws would not fit, so 1 in {every} is kept.", stacklevel=2
        )
        fewer = idata.isel(draw=slice(None, None, every), missing_dims="ignore")
        return compute_log_likelihood(fewer, by, data=data, model=model, var_name=var_name)
    check_result_size(len(draws), len(steps), itemsize=8)
    terms = np.empty((len(draws), len(steps)))
    whole = by == "sequence" or np.array_equal(steps, np.arange(len(record.values)))

    def fill(_: int, which: Ints) -> None:
        terms[which] = _terms(draws, which, by)[:, slice(None) if whole else steps]

    draws.visit(fill)
    groups = {"log_likelihood": draws.per_draw(terms, coords)}
    if by != "sequence" and data is None:
        groups |= _beside_terms(idata, draws, steps, coords)
    return _with_variable(idata, draws.name, groups, *coords)


def _beside_terms(
    idata: xr.DataTree, draws: Posterior, steps: Ints, coords: dict[str, Any]
) -> dict[str, xr.DataArray]:
    """Return a scalar series and its predictions at just these steps, as ``az.loo_pit`` needs."""
    drawn, y = group_of(idata, "posterior_predictive").get(draws.name), draws.data.values
    if drawn is None or draws.event_coords or np.prod(drawn.shape[2:]) != len(y):
        return {}
    samples = {dim: drawn[dim].values for dim in ("chain", "draw")}
    return {
        "observed_data": labelled(y[steps], coords).assign_attrs({N_TERMS: len(steps)}),
        "posterior_predictive": labelled(
            flat_values(drawn).reshape(-1, len(y))[:, steps], samples | coords
        ),
    }


def _with_variable(
    idata: xr.DataTree, name: str, groups: dict[str, xr.DataArray], dim: str
) -> xr.DataTree:
    """Return a copy with a variable in these groups. It renames a ``dim`` that clashes."""
    others = {group: group_of(idata, group) for group in groups}
    others = {
        group: x[[other for other in x.data_vars if other != name]] for group, x in others.items()
    }
    labels = groups["log_likelihood"][dim]
    clashes = any(dim in x.dims and not np.array_equal(x[dim], labels) for x in others.values())
    result = idata.copy()
    for group, variable in groups.items():
        own = variable.rename({dim: f"{name}_{dim}"}) if clashes else variable
        result[group] = others[group].assign({name: own})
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
