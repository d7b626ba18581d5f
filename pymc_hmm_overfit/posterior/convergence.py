"""Whether the chains agree, judged on quantities that do not depend on the labels."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.record import Draws

_PROBLEMS = "convergence_problems"
_LARGEST_RHAT = 1.05
_SMALLEST_ESS = 50
_LARGEST_TRUNCATION = 0.01
_FEWEST_DRAWS = 8
_PROBE_QUANTILES = (0.1, 0.5, 0.9)


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Truncation(NamedTuple):
    """The posterior mean weight of a mixture's last component, in the state where it is largest.

    That component stands in for all later ones, so twice its weight bounds the L1 error of the
    state's density.
    """

    mass: float

    @property
    def is_small(self) -> bool:
        """Whether the truncation can be ignored."""
        return self.mass < _LARGEST_TRUNCATION


def truncation_error(idata: xr.DataTree) -> Truncation | None:
    """Return the error of cutting a Dirichlet process short, or None if the model has none."""
    for name, weights in idata["posterior"].data_vars.items():
        if str(name).endswith("weights") and "component" in weights.dims:
            return Truncation(float(weights.isel(component=-1).mean(["chain", "draw"]).max()))
    return None


def _label_free(draws: Draws, idata: xr.DataTree) -> dict[str, np.ndarray]:
    stats = idata.children.get("sample_stats", xr.DataTree())
    if "loglik" in stats:
        log_likelihood = stats["loglik"].transpose("chain", "draw").values.ravel()
    else:
        log_likelihood = draws.log_likelihoods()
    quantities = {"log-likelihood": log_likelihood}
    complete = draws.series.values[~np.isnan(draws.series.columns).any(axis=1)]
    if draws.emissions.varies or len(complete) == 0:
        return quantities
    ranked = np.argsort(complete.reshape(len(complete), -1)[:, 0], kind="stable")
    probes = complete[ranked[(np.array(_PROBE_QUANTILES) * len(ranked)).astype(int)]]
    tables = draws.emissions.tables_at(np.arange(len(draws)), probes)
    densities = np.exp(tables - tables.max(axis=(0, 2), keepdims=True))
    twice = np.einsum(
        "di,dpi,dij,dpj->pd",
        draws.occupancy,
        densities,
        draws.typical_matrices,
        densities,
        optimize=True,
    )
    names = [f"density of two steps at the {share:.0%} quantile" for share in _PROBE_QUANTILES]
    return quantities | dict(zip(names, twice, strict=True))


def convergence_table(draws: Draws, idata: xr.DataTree) -> pd.DataFrame:
    """Return R-hat and bulk ESS for each label-free quantity that varies."""
    n_chains, n_draws = draws.sample_shape
    rows = {}
    for name, values in _label_free(draws, idata).items():
        if n_draws >= _FEWEST_DRAWS and np.ptp(values) > 0:
            chains = values.reshape(n_chains, n_draws)
            halves = chains if n_chains > 1 else values[n_draws % 2 :].reshape(2, -1)
            rows[name] = float(array_stats.rhat(halves)), float(array_stats.ess(chains))
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["r_hat", "ess_bulk"])


def problems_in(table: pd.DataFrame, idata: xr.DataTree) -> list[str]:
    """Return one sentence for each thing that went wrong, and then what to do."""
    problems = []
    if idata["posterior"].sizes["draw"] < _FEWEST_DRAWS:
        problems.append("There are too few draws to judge convergence.")
    if (table["r_hat"] > _LARGEST_RHAT).any():
        name, worst = table["r_hat"].idxmax(), table["r_hat"].max()
        problems.append(f"The chains have not converged: R-hat is {worst:.2f} for the {name}.")
    elif (table["ess_bulk"] < _SMALLEST_ESS).any():
        name, worst = table["ess_bulk"].idxmin(), table["ess_bulk"].min()
        problems.append(
            f"The chains mix slowly: there are {worst:.0f} effective draws of the {name}."
        )
    if problems:
        problems.append(
            'Raise `tune` and `draws`; if chains still differ, try sampler="tempering".'
        )
    stats = idata.children.get("sample_stats", xr.DataTree())
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        problems.append(
            f'NUTS diverged in {count} draws, which may bias them; "gibbs" cannot diverge.'
        )
    if (error := truncation_error(idata)) is not None and not error.is_small:
        problems.append(
            f"The mixture has too few components: the last holds {error.mass:.1%} of a state. "
            'Raise `priors={"n_components": ...}`.'
        )
    return problems


def record_problems(idata: xr.DataTree) -> None:
    """Note in a new result of ``fit`` what is wrong with it; nothing if it has converged."""
    problems = problems_in(convergence_table(read_draws(idata), idata), idata)
    idata["sample_stats"].attrs[_PROBLEMS] = " ".join(problems)


def recorded_problems(idata: xr.DataTree) -> str:
    """Return the note of ``record_problems``."""
    return idata["sample_stats"].attrs[_PROBLEMS]


def warns_of_problems[**P](function: Callable[P, xr.DataTree]) -> Callable[P, xr.DataTree]:
    """Turn that note into a warning. ``inspect.unwrap`` gives the function that stays quiet."""

    @wraps(function)
    def warning_function(*arguments: P.args, **options: P.kwargs) -> xr.DataTree:
        idata = function(*arguments, **options)
        if problems := recorded_problems(idata):
            warnings.warn(problems, ConvergenceWarning, stacklevel=2)
        return idata

    return warning_function
