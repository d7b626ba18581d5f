"""Reads a result of ``fit``, or the draws of a user's model, into the common record."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import resolve_shapes, rvs_in_graph
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.distributions.arguments import current_value
from pymc_hmm_overfit.distributions.emission import is_random, known_shape, log_emission_table
from pymc_hmm_overfit.distributions.random_variable import HiddenMarkovRV, split_inputs
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.posterior.emissions import FamilyEmissions
from pymc_hmm_overfit.posterior.graphs import Evaluator
from pymc_hmm_overfit.posterior.model_reader import (
    ModelReader,
    fastest_form,
    flat_values,
    model_emissions,
    sample_coords,
)
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.posterior.record import Draws
from pymc_hmm_overfit.series import Series


def read_draws(
    idata: xr.DataTree, model: pm.Model | None = None, var_name: str | None = None
) -> Draws:
    """Return the record for either route. A result of ``fit`` needs no model."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise TypeError("Pass the DataTree that `fit` or `pm.sample` returned, with its posterior.")
    if not {"chain", "draw"} <= set(idata["posterior"].dims):
        raise ValueError(
            "The posterior needs both `chain` and `draw`; select with lists or slices."
        )
    problem = Problem.of(idata)
    if problem is None or model is not None:
        return ModelReader.find(model, var_name, idata["posterior"]).draws()
    if var_name not in {None, "y"}:
        raise ValueError(f"The series in a result of `fit` is named 'y', not {var_name!r}.")

    posterior = idata["posterior"]
    values = {str(name): flat_values(variable) for name, variable in posterior.data_vars.items()}
    return Draws(
        problem.series,
        FamilyEmissions(
            problem.family,
            np.ascontiguousarray(problem.family.pack(values)),
            problem.series.columns,
        ),
        values["transition"],
        _initial_laws(problem, values),
        sample_coords(posterior),
        {"time": problem.series.time},
        transition_prior=problem.transition_prior,
        problem=problem,
    )


def read_dist(name: str, dist: TensorVariable) -> Draws:
    """Return a ``HiddenMarkov.dist`` with fixed parameters as a record of one draw and no data."""
    if not (is_random(dist) and isinstance(dist.owner.op, HiddenMarkovRV)):
        raise TypeError(f"`{name}` must come from HiddenMarkov.dist.")
    chain, components = split_inputs(dist.owner.inputs)
    event = tuple(map(current_value, known_shape(dist)[dist.ndim - dist.owner.op.ndim_supp + 1 :]))
    y = np.full((1, *event), np.nan)
    table = log_emission_table(components, pt.tensor(shape=y.shape), dist.owner.op.layout.per_state)
    if dist.ndim > y.ndim or not chain.transition.type.broadcastable[0]:
        raise ValueError(f"`{name}` must be one series with one transition matrix.")
    if rvs_in_graph([chain.transition, *resolve_shapes([table])]):
        raise ValueError(f"`{name}` must have fixed parameters, not random ones.")
    series, evaluator = Series(y, np.array([1]), pd.RangeIndex(1)), Evaluator({}, {}, 1)
    transition = np.array(chain.transition.eval(mode="FAST_COMPILE"), order="C")
    emissions = fastest_form(model_emissions(dist, evaluator, y), series)
    return Draws(series, emissions, transition, stationary_laws(transition), {}, {})


def _initial_laws(problem: Problem, values: dict[str, Floats]) -> Floats:
    if problem.initial == "estimated":
        return values["initial"]
    if problem.initial == "stationary":
        return stationary_laws(values["transition"])
    return np.full(values["transition"].shape[:2], 1 / problem.n_states)
