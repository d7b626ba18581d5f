"""Gives each state one label in all the draws, by one of several rules."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import CHOSEN_LABELS, Posterior, flat_values, in_order
from pymc_hmm_overfit.draws.quadrature import expectations
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.labels.alignment import align, movable

_MOST_STATES_TO_ENUMERATE = 7


def relabel(
    idata: xr.DataTree,
    by: str | Callable[[Floats], Floats] | None = None,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Return a copy of the draws in which each state keeps one label.

    Every posterior variable is permuted along each of its state axes. In a user's model these are
    found by testing which permutations keep the joint density, so they need no ``dims``; if none
    does, the call is refused. Known states keep their labels.

    Parameters
    ----------
    idata : xarray.DataTree
    by : str or callable, optional
        By default, states are matched by their emissions and persistence. Labels that are chosen
        otherwise stay in all later results:

        - the name of a posterior variable with one number per state: sort by it;
        - ``"persistence"``: sort by the probability of staying (Vernet's first ordering);
        - a bounded function of the observation: sort by its mean in each state (her second);
        - ``"mode"``: the permutation nearest to the draw of highest likelihood, with transitions
          on the log scale (Gassiat and Rousseau's rule); ``"mode_linear"`` leaves them as they are.
    model : pymc.Model, optional
        The model of the draws, unless it is in context or they come from :func:`fit`.
    var_name : str, optional
        Which ``HiddenMarkov`` variable, if the model has several.

    Returns
    -------
    xarray.DataTree
    """
    draws, posterior = read_draws(idata, model, var_name), idata["posterior"].to_dataset()
    permutations = _permutations(draws, posterior, by)
    if (permutations != np.arange(draws.n_states)).any():
        posterior = draws.renamed(posterior, permutations)
    attrs = {name: value for name, value in posterior.attrs.items() if name != CHOSEN_LABELS}
    if by is not None:
        attrs[CHOSEN_LABELS] = by if isinstance(by, str) else "function"
    result = idata.copy()
    result["posterior"] = posterior.drop_attrs(deep=False).assign_attrs(attrs)
    return result


def _permutations(draws: Posterior, posterior: Any, by: Any) -> Ints:
    if by is None:
        return align(draws, sort=True)
    if callable(by):
        scores = expectations(draws, by)
    elif by in posterior.data_vars:
        scores = flat_values(in_order(posterior, draws.state_coords, "")[by])
    elif by == "persistence":
        scores = np.linalg.diagonal(draws.typical_matrices)
    elif by in {"mode", "mode_linear"}:
        return _nearest_to_mode(
            draws, (lambda p: np.log(p + 1e-300)) if by == "mode" else np.asarray
        )
    else:
        raise ValueError(
            f"`by` must be a posterior variable, a function, 'persistence', 'mode' or "
            f"'mode_linear', not {by!r}."
        )
    if scores.shape != draws.initial.shape:
        raise ValueError(f"`by` must give one number per state, not shape {scores.shape[1:]}.")
    free, permutations = movable(draws), np.tile(np.arange(draws.n_states), (len(draws), 1))
    permutations[:, free] = free[np.argsort(scores[:, free], axis=1, kind="stable")]
    return permutations


def _nearest_to_mode(draws: Posterior, scale: Callable[[Floats], Floats]) -> Ints:
    """Return the paper's relabelling: the permutation nearest to the draw of highest likelihood.

    Distance is Euclidean in the emission parameters and in ``scale`` of the transitions.
    """
    if draws.n_states > _MOST_STATES_TO_ENUMERATE:
        raise ValueError(
            f"This rule tries every order: it takes {_MOST_STATES_TO_ENUMERATE} states at most."
        )
    draws.require_fixed_emissions("Relabelling by the nearest parameters")
    matrices = scale(draws.matrices("Relabelling by the nearest parameters"))
    parameters = draws.emission.natural(draws.parameters.emission)
    mode = draws.log_likelihoods().argmax()
    candidates = np.array(list(itertools.permutations(range(draws.n_states))))
    pinned = np.setdiff1d(np.arange(draws.n_states), movable(draws))
    candidates = candidates[(candidates[:, pinned] == pinned).all(axis=1)]
    nearest, choice = np.full(len(draws), np.inf), np.zeros(len(draws), dtype=int)
    for index, order in enumerate(candidates):
        distance = ((matrices[:, order][:, :, order] - matrices[mode]) ** 2).sum(axis=(1, 2))
        distance += ((parameters[:, order] - parameters[mode]) ** 2).sum(axis=(1, 2))
        choice[distance < nearest] = index
        nearest = np.minimum(nearest, distance)
    return candidates[choice]
