"""Applies permutations of the states to every variable of a posterior."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.emissions import take_states
from pymc_hmm_overfit.posterior.labels import align, nearest_to_mode
from pymc_hmm_overfit.posterior.model_reader import ModelReader, flat_values
from pymc_hmm_overfit.posterior.quadrature import expectations
from pymc_hmm_overfit.posterior.record import Draws

type StateAxes = dict[str, tuple[int, ...]]

_STATE_DIMS = ("state", "next_state")
_MOST_GUESSES = 4096


def relabel(
    idata: xr.DataTree,
    by: str | Callable[[Floats], Floats] | None = None,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Return a copy of the draws in which each state keeps one label.

    Every posterior variable is permuted along each of its state axes. In a user's model these are
    found by testing which permutations leave the model as it is, so they need no ``dims``.

    Parameters
    ----------
    idata : xarray.DataTree
    by : str or callable, optional
        By default, states are matched by which observations they explain. Otherwise:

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
    draws = read_draws(idata, model, var_name)
    permutations = _permutations(draws, idata["posterior"], by)
    result = idata.copy()
    if (permutations == np.arange(draws.n_states)).all():
        return result
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    if draws.problem is None:
        reader = ModelReader.find(model, var_name, posterior)
        result["posterior"] = _relabel_model(reader, draws, permutations)
    elif draws.problem.family.traits.ordered:
        raise ValueError("The labels of this emission are fixed by its ordered shifts.")
    else:
        result["posterior"] = _permuted(
            posterior, _named_axes(posterior, _STATE_DIMS), permutations
        )
    return result


def _permutations(draws: Draws, posterior: Any, by: Any) -> Ints:
    if by is None:
        return align(draws, sort=True)
    if callable(by):
        scores = expectations(draws, by)
    elif by in posterior.data_vars:
        scores = flat_values(posterior[by])
    elif by == "persistence":
        scores = np.linalg.diagonal(draws.typical_matrices)
    elif by in {"mode", "mode_linear"}:
        return nearest_to_mode(
            draws, (lambda p: np.log(p + 1e-300)) if by == "mode" else np.asarray
        )
    else:
        raise ValueError(
            f"`by` must be a posterior variable, a function, 'persistence', 'mode' or "
            f"'mode_linear', not {by!r}."
        )
    if scores.shape != draws.initial.shape:
        raise ValueError(f"`by` must give one number per state, not shape {scores.shape[1:]}.")
    return np.argsort(scores, axis=1, kind="stable")


def _named_axes(posterior: xr.Dataset, state_dims: Any) -> StateAxes:
    """Return the axes with these names, counted in arrays of shape (draw, ...)."""
    return {
        str(name): tuple(i - 1 for i, dim in enumerate(variable.dims) if dim in state_dims)
        for name, variable in posterior.data_vars.items()
    }


def _permuted(posterior: xr.Dataset, axes: StateAxes, permutations: Ints) -> xr.Dataset:
    changed = {}
    for name in filter(axes.get, axes):
        values = take_states(flat_values(posterior[name]), permutations, *axes[name])
        changed[name] = posterior[name].copy(data=values.reshape(posterior[name].shape))
    return posterior.assign(changed)


def _relabel_model(reader: ModelReader, draws: Draws, permutations: Ints) -> xr.Dataset:
    axes = _find_state_axes(reader, draws, permutations)
    posterior = reader.posterior
    dims = {posterior[name].dims[axis + 1] for name in axes for axis in axes[name]}
    # A dimension that two axes share is not a state in general, so only unexamined ones follow it.
    posterior = _permuted(
        posterior, _named_axes(posterior, {*dims, *_STATE_DIMS}) | axes, permutations
    )
    derived = [v for v in reader.model.deterministics if v.name in posterior]
    if derived:
        values = replace(reader, posterior=posterior).evaluator.at_all_draws(derived)
        for variable, value in zip(derived, values, strict=True):
            old = posterior[variable.name]
            posterior[variable.name] = old.copy(data=value.reshape(old.shape))
    return posterior


def _find_state_axes(reader: ModelReader, draws: Draws, permutations: Ints) -> StateAxes:
    """Return the most axes whose permutation just renames the states and keeps the prior."""
    n_states, chain = draws.n_states, reader.chain
    upstream = set(ancestors([reader.variable]))
    free = [rv for rv in reader.model.free_RVs if rv in upstream and rv.name in reader.posterior]
    # Each distinct permutation is tried at one draw; a few are enough to generate all the rest.
    orders, examples = np.unique(permutations, axis=0, return_index=True)
    orders, examples = orders[-8:], examples[-8:]
    values = {rv: flat_values(reader.posterior[rv.name])[examples].astype(rv.dtype) for rv in free}
    options = [
        [axis for axis in range(1, x.ndim) if x.shape[axis] == n_states] for x in values.values()
    ]
    tried = {rv: x.copy() for rv, x in values.items()}  # overwritten in place by each guess
    evaluator = replace(
        reader.evaluator, values={**reader.evaluator.values, **tried}, n_draws=len(orders)
    )
    emissions = replace(reader.emissions, evaluator=evaluator)
    evaluate_chain = evaluator.at_one_draw([chain.transition, chain.initial])
    evaluate_prior = evaluator.at_one_draw(
        pm.math.sum([pm.logp(rv, rv, warn_rvs=False).sum() for rv in free])
    )

    def outputs(i: int) -> list[np.ndarray]:
        return [np.array(x) for x in (*evaluate_chain(i), emissions.table(i), evaluate_prior(i))]

    expected = []
    for i, order in enumerate(orders):
        transition, initial, table, prior = outputs(i)
        expected.append(
            [transition[..., order, :][..., order], initial[..., order], table[:, order], prior]
        )

    candidates = [(rv, axis) for rv, axes in zip(free, options, strict=True) for axis in axes]
    guesses = itertools.chain.from_iterable(
        itertools.combinations(candidates, size) for size in range(len(candidates), 0, -1)
    )
    fallback = None
    for guess in itertools.islice(guesses, _MOST_GUESSES):
        axes = {rv.name: tuple(axis for other, axis in guess if other is rv) for rv in free}
        for rv in free:
            tried[rv][...] = take_states(values[rv], orders, *axes[rv.name])
        agree = np.all(
            [list(map(np.allclose, outputs(i), wanted)) for i, wanted in enumerate(expected)],
            axis=0,
        )
        if agree.all():
            return axes
        if agree[:3].all():
            fallback = fallback or axes
    if fallback is None:
        raise ValueError(
            "The states of this model cannot be renamed by permuting axes of its free variables. "
            "The other functions of this package align the labels themselves, and still work."
        )
    return fallback
