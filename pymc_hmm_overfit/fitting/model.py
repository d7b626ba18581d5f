"""From the arguments of ``fit`` to a problem, and from a problem to its PyMC model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.distributions.hidden_markov import HiddenMarkov
from pymc_hmm_overfit.families import FAMILIES, family_for, tunable
from pymc_hmm_overfit.posterior.problem import INITIAL_LAWS, Problem
from pymc_hmm_overfit.priors.transition import (
    TransitionPrior,
    read_transition_prior,
    sticky_concentration,
)
from pymc_hmm_overfit.series import read_series
from pymc_hmm_overfit.validation import check_choice, check_count

_MANY_SEQUENCES = 10
_FLOOR = 0.01
"""Over the length of the data: a move this rare is not expected to be seen even once."""


def read_problem(
    y: Any,
    emission: str,
    n_states: int,
    *,
    overfitted: bool = False,
    lengths: Any = None,
    initial: str = "auto",
    transition_prior: Any = None,
    priors: Mapping[str, Any] | None = None,
) -> Problem:
    """Check the data and the options, and fill in the defaults."""
    check_choice("emission", emission, FAMILIES)
    check_choice("initial", initial, ("auto", *INITIAL_LAWS))
    check_count("max_states" if overfitted else "n_states", n_states)
    traits = FAMILIES[emission].traits
    series = read_series(
        y,
        lengths,
        multivariate=traits.multivariate,
        categorical=traits.categorical,
        n_states=n_states,
    )
    if series.observed.any() and np.nanmin(series.values) == np.nanmax(series.values):
        raise ValueError("The data are constant, so there are no states to tell apart.")
    if initial == "auto":
        initial = "estimated" if len(series.lengths) >= _MANY_SEQUENCES else "uniform"
    family = family_for(emission, series, priors)
    if transition_prior is None and traits.nonparametric:  # Vernet's theorems need a floor
        floor = _FLOOR / max(len(series.values), n_states)
        transition_prior = TransitionPrior(sticky_concentration(n_states), lower=floor)
    prior = read_transition_prior(transition_prior, n_states)
    return Problem(series, family, prior, initial, overfitted)


def model_for(problem: Problem) -> pm.Model:
    """Return the PyMC model of a problem."""
    with pm.Model(coords=problem.coords) as model:
        transition = problem.transition_prior.register("transition", ("state", "next_state"))
        initial = problem.initial
        if initial == "estimated" and problem.n_states == 1:
            initial = pm.Deterministic("initial", pm.math.ones(1), dims="state")
        elif initial == "estimated":
            initial = pm.Dirichlet("initial", np.ones(problem.n_states), dims="state")
        HiddenMarkov(
            "y",
            transition,
            problem.family.build_emission(problem.n_states),
            initial=initial,
            lengths=problem.series.lengths,
            observed=problem.series.values,
            dims=problem.data_dims,
        )
    return model


def build_model(
    y: Any,
    *,
    emission: str,
    n_states: int,
    lengths: Any = None,
    initial: str = "auto",
    transition_prior: Any = None,
    priors: Mapping[str, Any] | None = None,
) -> pm.Model:
    """Return the PyMC model that ``fit`` samples, to read, extend or sample yourself.

    The arguments are those of :func:`fit`. The observed variable is ``y``.

    Examples
    --------
    >>> ph.build_model([3, 1, 9, 12], emission="poisson", n_states=2).free_RVs
    [transition, mu]
    """
    problem = read_problem(
        y,
        emission,
        n_states,
        lengths=lengths,
        initial=initial,
        transition_prior=transition_prior,
        priors=priors,
    )
    return model_for(problem)


def problem_of(idata: xr.DataTree) -> Problem:
    """Return the problem behind a result of ``fit``, and refuse any other draws."""
    if (problem := Problem.of(idata)) is None:
        raise ValueError("These draws are not a result of `fit`, so they carry no model.")
    return problem


def model_of(idata: xr.DataTree) -> pm.Model:
    """Return the PyMC model behind a result of :func:`fit`, for PyMC's own functions.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.model_of(idata).observed_RVs
    [y]
    """
    return model_for(problem_of(idata))


def default_priors(y: Any, *, emission: str, lengths: Any = None) -> dict[str, Any]:
    """Return the hyperparameters that ``fit`` would give the emission prior for these data.

    Pass any of them back, changed, as ``fit(..., priors={...})``.

    Examples
    --------
    >>> ph.default_priors([0, 1, 4, 9], emission="poisson")
    {'mu_shape': 1.0, 'mu_rate': 0.2}
    """
    return tunable(read_problem(y, emission, 1, lengths=lengths).family)
