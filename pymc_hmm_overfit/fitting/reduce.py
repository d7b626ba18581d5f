"""From one overfitted fit to a proper posterior of one order."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import statistics_of, warns_of_problems
from pymc_hmm_overfit.draws.reading import group_of, read_draws
from pymc_hmm_overfit.draws.waiting import waiting
from pymc_hmm_overfit.fitting.sampling import read_settings, sample
from pymc_hmm_overfit.order.answer import Answer, crowding, read_adjust
from pymc_hmm_overfit.order.posterior import TooFewStatesWarning
from pymc_hmm_overfit.parts.assembly import assemble
from pymc_hmm_overfit.parts.categorical import pick_cells
from pymc_hmm_overfit.priors.transition import read_transition_prior
from pymc_hmm_overfit.samplers.gibbs import Settings
from pymc_hmm_overfit.validation import check_count


@warns_of_problems
def reduce(
    idata: xr.DataTree,
    order: int | None = None,
    adjust: Any = "auto",
    *,
    transition_prior: Any = None,
    sampler: str = "auto",
    draws: int = 1000,
    tune: int = 500,
    thin: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Fit again with just ``order`` states, starting from the merged draws.

    The priors are those of the first fit. A user's own model can be reduced if its emission is a
    built-in family with all parameters free and its chain has no structure. It then gets the
    default priors of :func:`fit`.

    Parameters
    ----------
    idata : xarray.DataTree
    order : int, optional
        By default, the most probable order of :func:`order_posterior`.
    adjust : optional
        As for :func:`order_posterior`. The fit has the adjustments of the most probable order
        whatever ``order`` is, so that fits of several orders can be compared.
    transition_prior : optional
        A prior for the smaller matrix. It is needed only if the first one treats states unequally.
    sampler, draws, tune, thin, chains, cores, random_seed, progressbar : optional
        As for :func:`fit`.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataTree
        As from ``fit(n_states=order)``, with the order posterior in its ``constant_data``:
        ``order_probability``, ``unadjusted`` and ``adjustment_probability``.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", max_states=4, random_seed=1)
    >>> ph.reduce(idata, random_seed=1).posterior["mu"].mean(["chain", "draw"]).round(-1).values
    array([ 850., 1100.])
    """
    settings = read_settings(sampler, draws, tune, thin, chains, cores, progressbar)
    fitted = read_draws(idata, model, var_name)
    fitted.like_options()  # refuses at once what cannot be refitted
    if order is not None and check_count("order", order) > fitted.n_states:
        raise ValueError(f"`order` is {order}, but only {fitted.n_states} states were fitted.")
    with nullcontext() if progressbar else waiting(None):
        answer = Answer.of(fitted, statistics_of(idata), False, read_adjust(adjust))
    if order is None and (advice := crowding(answer.dataset())):
        warnings.warn(advice, TooFewStatesWarning, stacklevel=3)
    return refit(answer, order or answer.order, transition_prior, sampler, settings, random_seed)


def refit(
    answer: Answer,
    order: int,
    transition_prior: Any,
    sampler: str,
    settings: Settings,
    random_seed: Any,
) -> xr.DataTree:
    """Sample the smaller model, each chain from its own random path under the best merged fit."""
    options, data = answer.options_of(answer.order), answer.draws.data
    if transition_prior is not None:
        options = replace(options, transition_prior=read_transition_prior(transition_prior, order))
    options, weights = options.of_order(order), answer.account_of(order).weights(order)
    hmm = assemble(options, data)
    if hmm.emission.ordered:  # it can only start in order
        seen = ~np.isnan(data.values[:, 0])
        weights = weights[
            :,
            np.argsort(data.values[seen, 0] @ weights[seen] / (weights[seen].sum(axis=0) + 1e-300)),
        ]
    result = sample(
        options, hmm, sampler, settings, random_seed, lambda rng, _: pick_cells(rng, weights)
    )
    found = answer.dataset().drop_dims(["chain", "draw"]).rename(probability="order_probability")
    constant = result["constant_data"].to_dataset().assign(found)
    result["constant_data"] = constant.assign_attrs(found.attrs)
    return result


def recorded_order(idata: xr.DataTree) -> xr.Dataset | None:
    """Return the order posterior that a result of ``reduce`` carries, with its attributes."""
    constant = group_of(idata, "constant_data")
    if "order_probability" not in constant:
        return None
    names = [name for name in ("order_probability", "unadjusted") if name in constant]
    return constant[names].rename(order_probability="probability")
