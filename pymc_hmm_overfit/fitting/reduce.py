"""From one overfitted fit to a proper posterior of one order."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.families import family_for
from pymc_hmm_overfit.families.categorical import pick_cells
from pymc_hmm_overfit.fitting.fit import read_settings, sample
from pymc_hmm_overfit.fitting.samplers.gibbs import Settings
from pymc_hmm_overfit.fitting.samplers.starts import position_from_states
from pymc_hmm_overfit.fitting.samplers.sweeps import target_of
from pymc_hmm_overfit.posterior.convergence import warns_of_problems
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.emissions import FamilyEmissions
from pymc_hmm_overfit.posterior.order import TooFewStatesWarning, as_dataset, crowding
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.posterior.record import Draws
from pymc_hmm_overfit.posterior.search import Search, search_orders
from pymc_hmm_overfit.priors.transition import read_transition_prior
from pymc_hmm_overfit.validation import check_count


@warns_of_problems
def reduce(
    idata: xr.DataTree,
    order: int | None = None,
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
    built-in family with all parameters free, and then gets the default priors of :func:`fit`.

    Parameters
    ----------
    idata : xarray.DataTree
    order : int, optional
        By default, the most probable order of :func:`order_posterior`.
    transition_prior : optional
        A prior for the smaller matrix. It is needed only if the first one treats states unequally.
    sampler, draws, tune, thin, chains, cores, random_seed, progressbar : optional
        As for :func:`fit`.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataTree
        As from ``fit(n_states=order)``, with ``order_probability`` in its ``constant_data``.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", max_states=4, random_seed=1)
    >>> ph.reduce(idata, random_seed=1).posterior["mu"].mean(["chain", "draw"]).round(-1).values
    array([ 850., 1100.])
    """
    record = read_draws(idata, model, var_name)
    problem = problem_like(record)
    if problem is None:
        raise ValueError(
            "Only built-in families can be refitted with fewer states. Build your model again "
            "with the order that `order_posterior` gives, and sample that."
        )
    if order is not None and check_count("order", order) > record.n_states:
        raise ValueError(f"`order` is {order}, but only {record.n_states} states were fitted.")
    settings = read_settings(
        replace(problem, overfitted=False), sampler, draws, tune, thin, cores, progressbar
    )
    search = search_orders(record, regimes=record.emissions.flexible)
    probability = as_dataset(record, search)["probability"]
    if order is None:
        order = search.order
        if advice := crowding(probability):
            warnings.warn(advice, TooFewStatesWarning, stacklevel=3)
    if transition_prior is not None:
        problem = replace(problem, transition_prior=read_transition_prior(transition_prior, order))
    result = refit(
        problem, search, order, sampler, settings, check_count("chains", chains), random_seed
    )
    result["constant_data"] = (
        result["constant_data"].to_dataset().assign(order_probability=probability)
    )
    return result


def problem_like(draws: Draws) -> Problem | None:
    """Return the built-in model of the same form as these draws, if there is one."""
    emissions = draws.emissions
    if draws.problem is not None:
        return draws.problem
    if not isinstance(emissions, FamilyEmissions) or not emissions.own_rows.all():
        return None
    if len(draws.step_coords) > 1:
        return None
    family = emissions.family
    if not family.traits.categorical:
        family = family_for(family.traits.name, draws.series)
    return Problem(
        draws.series, family, read_transition_prior(None, draws.n_states), "uniform", True
    )


def refit(
    problem: Problem,
    search: Search,
    order: int,
    sampler: str,
    settings: Settings,
    chains: int,
    random_seed: Any,
) -> xr.DataTree:
    """Sample the smaller model, each chain from its own random path under the best merged fit."""
    problem = replace(
        problem, transition_prior=problem.transition_prior.resized(order), overfitted=False
    )
    rng, target = np.random.default_rng(random_seed), target_of(problem)
    merger, candidate = search.best[order - 1]
    weights = merger.expect_from(candidate)[1].weights
    seen = ~np.isnan(target.y[:, 0])
    means = target.y[seen, 0] @ weights[seen] / (weights[seen].sum(axis=0) + 1e-300)
    weights = weights[:, np.argsort(means)]  # an ordered family can only start in order
    starts = [position_from_states(rng, target, pick_cells(rng, weights)) for _ in range(chains)]
    return sample(problem, sampler, settings, starts, rng)
