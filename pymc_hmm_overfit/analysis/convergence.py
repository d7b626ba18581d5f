"""Whether the chains agree, judged on quantities that do not depend on the labels."""

import warnings
from collections.abc import Callable
from functools import wraps

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import group_of

PROBLEMS = "convergence_problems"
"""The attribute of a result's ``sample_stats`` that holds the text of its warning."""
LARGEST_RHAT = 1.05
LARGEST_TRUNCATION = 0.01
"""A mixture's last component stands in for all later ones, so twice its weight bounds the error."""
_SMALLEST_ESS = 50
_FEWEST_DRAWS = 8
_PROBE_QUANTILES = (0.1, 0.5, 0.9)


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def statistics_of(idata: xr.DataTree) -> xr.Dataset:
    """Return the sampler's statistics for the draws that the posterior holds, or none."""
    stats, posterior = group_of(idata, "sample_stats"), idata["posterior"]
    for dim in {"chain", "draw"} & stats.indexes.keys():
        if not stats.indexes[dim].equals(posterior.indexes[dim]):
            if not (
                stats.indexes[dim].is_unique
                and posterior.indexes[dim].isin(stats.indexes[dim]).all()
            ):
                return xr.Dataset()
            stats = stats.sel({dim: posterior.indexes[dim]})
    return stats


def _label_free(draws: Posterior, stats: xr.Dataset) -> dict[str, Floats]:
    recorded = "loglik" in stats and stats["loglik"].transpose("chain", "draw").values.ravel()
    quantities = {"log-likelihood": draws.log_likelihoods() if recorded is False else recorded}
    complete = draws.data.values[~np.isnan(draws.data.values).any(axis=1)]
    if draws.emission.varies or len(complete) == 0:
        if draws.options and not draws.options.overfitted and draws.n_states > 1:
            quantities["share of the rarest state"] = draws.occupancy.min(axis=1)
        return quantities
    ranks = (np.array(_PROBE_QUANTILES) * len(complete)).astype(int)
    probes = complete[np.argsort(complete[:, 0], kind="stable")[ranks]]
    tables = draws.tables_at(np.arange(len(draws)), probes)
    densities = np.exp(tables - tables.max(axis=(0, 2), keepdims=True))
    twice = np.vecdot((draws.occupancy[:, None] * densities) @ draws.typical_matrices, densities)
    names = [f"density of two steps at the {share:.0%} quantile" for share in _PROBE_QUANTILES]
    return quantities | dict(zip(names, twice.T, strict=True))


def convergence_table(draws: Posterior, stats: xr.Dataset) -> pd.DataFrame:
    """Return R-hat and bulk ESS for each label-free quantity that varies."""
    n_chains, n_draws = draws.sample_shape
    rows = {}
    for name, values in _label_free(draws, stats).items():
        if n_draws >= _FEWEST_DRAWS and np.ptp(values) > 0:
            chains = values.reshape(n_chains, n_draws)
            halves = chains if n_chains > 1 else values[n_draws % 2 :].reshape(2, -1)
            rows[name] = float(array_stats.rhat(halves)), float(array_stats.ess(chains))
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["r_hat", "ess_bulk"])


def mixing_problem(table: pd.DataFrame) -> str | None:
    """Return a sentence if the chains disagree or crawl."""
    if (table["r_hat"] > LARGEST_RHAT).any():
        name, worst = table["r_hat"].idxmax(), table["r_hat"].max()
        return f"The chains have not converged: R-hat is {worst:.2f} for the {name}."
    if (table["ess_bulk"] < _SMALLEST_ESS).any():
        name, worst = table["ess_bulk"].idxmin(), table["ess_bulk"].min()
        return f"The chains mix slowly: there are {worst:.0f} effective draws of the {name}."
    return None


def problems_in(draws: Posterior, table: pd.DataFrame, stats: xr.Dataset) -> list[str]:
    """Return one sentence for each thing that went wrong, and then what to do."""
    problems = ["There are too few draws to judge convergence."] * (
        draws.sample_shape[1] < _FEWEST_DRAWS
    )
    problems += filter(None, [mixing_problem(table)])
    problems += [draws.advice] * bool(problems)
    if stats.attrs.get("interrupted"):
        problems.append("Sampling was interrupted, so these are the draws that had been made.")
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        problems.append(f"NUTS diverged in {count} draws, which may bias them.")
    if (mass := draws.truncation()) is not None and mass >= LARGEST_TRUNCATION:
        problems.append(
            f"The mixture has too few components: the last holds {mass:.1%} of a state. "
            'Raise `priors={"n_components": ...}`.'
        )
    return problems


def recorded_problems(idata: xr.DataTree) -> str:
    """Return what was wrong with a new result of ``fit``; nothing if it had converged."""
    return idata["sample_stats"].attrs[PROBLEMS]


def warns_of_problems[**P](function: Callable[P, xr.DataTree]) -> Callable[P, xr.DataTree]:
    """Turn that note into a warning. ``inspect.unwrap`` gives the function that stays quiet."""

    @wraps(function)
    def warning_function(*arguments: P.args, **options: P.kwargs) -> xr.DataTree:
        idata = function(*arguments, **options)
        if problems := recorded_problems(idata):
            warnings.warn(problems, ConvergenceWarning, stacklevel=2)
        return idata

    return warning_function
