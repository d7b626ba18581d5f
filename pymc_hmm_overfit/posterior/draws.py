"""Reads a result of ``fit``, or the draws of a user's model, into the common record."""

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.posterior.emissions import FamilyEmissions
from pymc_hmm_overfit.posterior.model_reader import ModelReader, flat_values, sample_coords
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.posterior.record import Draws


def read_draws(
    idata: xr.DataTree, model: pm.Model | None = None, var_name: str | None = None
) -> Draws:
    """Return the record for either route. A result of ``fit`` needs no model."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise TypeError("Pass the DataTree that `fit` or `pm.sample` returned, with its posterior.")
    if not {"chain", "draw"} <= set(idata["posterior"].dims):
        raise ValueError("The posterior needs both `chain` and `draw`; select with lists or slices.")
    problem = Problem.of(idata)
    if problem is None or model is not None:
        return ModelReader.find(model, var_name, idata["posterior"]).draws()
    if var_name not in {None, "y"}:
        raise ValueError(f"The series in a result of `fit` is named 'y', not {var_name!r}.")

    posterior = idata["posterior"]
    values = {str(name): flat_values(variable) for name, variable in posterior.data_vars.items()}
    return Draws(
        problem.series,
        FamilyEmissions(problem.family, problem.family.pack(values), problem.series.columns),
        values["transition"],
        _initial_laws(problem, values),
        sample_coords(posterior),
        {"time": problem.series.time},
        problem=problem,
    )


def _initial_laws(problem: Problem, values: dict[str, Floats]) -> Floats:
    if problem.initial == "estimated":
        return values["initial"]
    if problem.initial == "stationary":
        return stationary_laws(values["transition"])
    return np.full(values["transition"].shape[:2], 1 / problem.n_states)
