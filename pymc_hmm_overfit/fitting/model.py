"""The PyMC model and the priors behind ``fit``."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.draws.fitted import read_fit
from pymc_hmm_overfit.fitting.request import read_request
from pymc_hmm_overfit.parts.pymc_form import pymc_model


def build_model(y: Any, *, emission: Any, n_states: int, **options: Any) -> pm.Model:
    """Return the PyMC model that ``fit`` samples, to read, extend or sample yourself.

    The arguments are those of :func:`fit` that describe the data and the model. The observed
    variable is ``y``. With ``autoregression`` or ``dwell``, its hidden chain also runs over the
    earlier states and the phases of a stay.

    Examples
    --------
    >>> ph.build_model([3, 1, 9, 12], emission="poisson", n_states=2).free_RVs
    [transition, mu]
    """
    return pymc_model(read_request(y, n_states, emission=emission, **options)[1])


def model_of(idata: xr.DataTree) -> pm.Model:
    """Return the PyMC model behind a result of :func:`fit`, for PyMC's own functions.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.model_of(idata).observed_RVs
    [y]
    """
    return pymc_model(read_fit(idata).hmm)


def default_priors(y: Any, *, emission: Any, **options: Any) -> dict[str, Any]:
    """Return the hyperparameters that ``fit`` would use for these data and ``options``.

    Pass any of them back, changed, as ``fit(..., priors={...})``.

    Examples
    --------
    >>> ph.default_priors([0, 1, 4, 9], emission="poisson")
    {'mu_shape': 1.0, 'mu_rate': 0.2}
    """
    hmm = read_request(y, options.pop("n_states", 2), emission=emission, **options)[1]
    return {k: v if np.ndim(v) else float(v) for k, v in hmm.settings.items()}
