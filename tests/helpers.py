import warnings

import arviz as az
import numpy as np
from pytensor.compile import Mode

import pymc_hmm_overfit as ph

INTERPRETED = Mode("py", "fast_compile")  # Numba takes minutes to compile nested scans


def quick_fit(y, emission="normal", **options):
    """A short seeded fit, for tests that are not about convergence."""
    defaults = {"draws": 200, "tune": 200, "chains": 2, "random_seed": 1, "progressbar": False}
    with warnings.catch_warnings(action="ignore", category=ph.ConvergenceWarning):
        return ph.fit(y, emission=emission, **defaults | options)


def best_order(idata, *arguments, **options):
    return int(ph.order_posterior(idata, *arguments, **options)["probability"].idxmax())


def posterior_mean(idata, name):
    return idata.posterior[name].mean(["chain", "draw"]).values


def point_posterior(n_draws=1, **values):
    """A posterior whose draws all sit at these values."""
    draws = {
        k: np.broadcast_to(v, (1, n_draws, *np.shape(v))).astype(float) for k, v in values.items()
    }
    return az.from_dict({"posterior": draws})


def repeated(idata, n_draws):
    """The same result with its first draw so many times."""
    draws = idata.posterior.to_dataset().isel(chain=[0], draw=[0] * n_draws)
    result = idata.copy()
    result["posterior"] = draws.assign_coords(draw=np.arange(n_draws))
    return result
