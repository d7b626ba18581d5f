"""The one place that asks where draws came from."""

import pymc as pm
import xarray as xr

from pymc_hmm_overfit.draws.fitted import SETTINGS, read_fit
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.users.posterior import read_model


def group_of(idata: xr.DataTree, name: str) -> xr.Dataset:
    """Return one group, which is empty if it is absent."""
    return idata.children.get(name, xr.DataTree()).to_dataset()


def read_draws(
    idata: xr.DataTree, model: pm.Model | None = None, var_name: str | None = None
) -> Posterior:
    """Return the draws of either route. A result of ``fit`` needs no model."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise TypeError("Pass the DataTree that `fit` or `pm.sample` returned, with its posterior.")
    if not {"chain", "draw"} <= set(idata["posterior"].dims):
        raise ValueError(
            "The posterior needs both `chain` and `draw`; select with lists or slices."
        )
    if model is not None or SETTINGS not in idata["posterior"].attrs:
        return read_model(idata["posterior"].to_dataset(), model, var_name)
    if var_name not in {None, "y"}:
        raise ValueError(f"The series in a result of `fit` is named 'y', not {var_name!r}.")
    return read_fit(idata)
