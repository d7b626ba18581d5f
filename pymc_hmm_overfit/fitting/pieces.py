"""Vernet's three priors on emissions of unknown shape, as pieces of a user's PyMC model."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.fitting.request import read_request


def _add_emission(emission: str, y: Any, n_states: int, name: str, priors: Any) -> TensorVariable:
    hmm = read_request(y, n_states, emission=emission, step="row", priors=priors)[1]
    outer = pm.modelcontext(None)
    with pm.Model(name=name, model=outer) if name else nullcontext(outer) as model:
        if "state" not in model.coords:
            model.add_coord("state", range(n_states))
        if (known := int(model.dim_lengths["state"].eval())) != n_states:
            raise ValueError(
                f"`n_states` is {n_states}, but the model's `state` has length {known}."
            )
        model.add_coords(hmm.emission.coords)
        return hmm.emission.to_pymc(hmm.histories)


def mixture_emission(
    y: Any, n_states: int, *, name: str = "", priors: Mapping[str, Any] | None = None
) -> TensorVariable:
    """Give each state its own Dirichlet-process location-scale mixture of normals.

    Adds ``concentration`` (state,) and ``weights``, ``mu``, ``variance`` and ``sigma``
    (state, component) to the model in context.

    Parameters
    ----------
    y : array_like, shape (time,)
        The data, to which the base measure is scaled.
    n_states : int
    name : str, optional
        A prefix for the variables' names, as in a nested ``pm.Model``.
    priors : dict, optional
        Hyperparameters in place of those of :func:`default_priors`, such as ``n_components``.

    Returns
    -------
    TensorVariable
        An ``emission`` for :class:`HiddenMarkov`.

    Examples
    --------
    >>> y = ph.datasets.load_nile()
    >>> with pm.Model():
    ...     P = ph.TruncatedDirichlet("P", np.ones((2, 2)), lower=0.005)
    ...     flow = ph.HiddenMarkov("y", P, ph.mixture_emission(y, 2), observed=y)
    """
    return _add_emission("mixture", y, n_states, name, priors)


def translated_emission(
    y: Any, n_states: int, *, name: str = "", priors: Mapping[str, Any] | None = None
) -> TensorVariable:
    """Give all states one Dirichlet-process mixture of normals, each at its own shift.

    Adds the variables of :func:`mixture_emission` without their state axis, and ``shift``
    (state,), which rises from zero by ``gap``. The arguments are those of that function.
    """
    return _add_emission("translated", y, n_states, name, priors)


def discrete_emission(
    y: Any, n_states: int, *, name: str = "", priors: Mapping[str, Any] | None = None
) -> TensorVariable:
    """Give each state its own Dirichlet process on all the non-negative integers.

    Adds ``p`` (state, value): the probability of each count in ``y``, then that of all other
    counts together, labelled -1. The arguments are those of :func:`mixture_emission`.
    """
    return _add_emission("discrete", y, n_states, name, priors)
