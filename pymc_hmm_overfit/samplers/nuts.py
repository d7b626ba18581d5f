"""NUTS on the PyMC model itself, through nutpie."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.ops.base import graph_lock
from pymc_hmm_overfit.samplers.gibbs import Settings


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
    """Run one chain from each start."""
    with graph_lock():
        points = [_unconstrained(model, start) for start in starts]
        compiled = nutpie.compile_pymc_model(model)
    by_seed: dict[int, Floats] = {}
    compiled = dataclasses.replace(
        compiled,
        # nutpie's own starts are jittered by one unit, whatever the scale of the data.
        initial_point_func=lambda seed: by_seed.setdefault(
            seed, points[len(by_seed) % len(points)]
        ),
        # It also rejects many kinds of label, so it is shown none.
        _coords={dim: pd.RangeIndex(len(labels)) for dim, labels in compiled.coords.items()},
    )
    sample = partial(nutpie.sample, compiled, chains=len(starts), seed=int(rng.integers(2**63)))
    # A chain asks for its start by its seed alone. On one core they ask in order, which settles it.
    trial = {"draws": len(starts), "tune": 1, "maxdepth": 1, "save_warmup": False}
    sample(**trial, cores=1, progress_bar=False, blocking=False).wait()
    sampled = sample(
        draws=settings.draws,
        tune=max(settings.tune, 1),
        cores=settings.cores,
        progress_bar=settings.progressbar,
        save_warmup=False,
    )
    posterior = sampled["posterior"].to_dataset()
    labels = {dim: list(x) for dim, x in model.coords.items() if x and dim in posterior.dims}
    sampled["posterior"] = posterior.assign_coords(labels)
    return sampled
