"""NUTS on the PyMC model itself, through nutpie."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.fitting.samplers.gibbs import Settings


def _unconstrained(model: pm.Model, values: Mapping[str, Floats]) -> Floats:
    parts = []
    for variable in model.free_RVs:
        value, transform = values[variable.name], model.rvs_to_transforms[variable]
        if transform is not None:
            value = transform.forward(pm.math.constant(value), *variable.owner.inputs)
            value = value.eval(mode="FAST_COMPILE")
        parts.append(np.ravel(value))
    # A Gibbs draw may have underflowed to the edge of the simplex.
    return np.nan_to_num(np.concatenate(parts), posinf=30, neginf=-30)


def run_nuts(
    model: pm.Model, starts: Sequence[Mapping[str, Floats]], rng: Generator, settings: Settings
) -> xr.DataTree:
    """Run one chain per start, each from one of them, picked by the chain's own seed."""
    points = [_unconstrained(model, start) for start in starts]
    # nutpie's own starts are jittered by one unit, whatever the scale of the data.
    compiled = dataclasses.replace(
        nutpie.compile_pymc_model(model), initial_point_func=lambda seed: points[seed % len(points)]
    )
    return nutpie.sample(
        compiled,
        draws=settings.draws,
        tune=max(settings.tune, 1),
        chains=len(starts),
        cores=settings.cores,
        seed=int(rng.integers(2**63)),
        progress_bar=settings.progressbar,
        save_warmup=False,
    )
