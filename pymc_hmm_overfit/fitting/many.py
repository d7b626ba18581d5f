"""A model of its own for each of many series."""

import copy
import inspect
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import ConvergenceWarning, recorded_problems
from pymc_hmm_overfit.fitting.fit import fit
from pymc_hmm_overfit.fitting.jobs import Job, failures, run_jobs, warn_once


def fit_quietly(y: Any, rng: np.random.Generator, options: dict[str, Any]) -> xr.DataTree:
    """Fit without a warning, which a worker would swallow, and the same way at each attempt."""
    idata = inspect.unwrap(fit)(y, random_seed=copy.deepcopy(rng), progressbar=False, **options)
    if idata["sample_stats"].attrs.get("interrupted"):
        raise KeyboardInterrupt  # a cut-off fit must not pass for a finished one
    return idata


def checked_options(options: dict[str, Any], executor: Executor | None) -> dict[str, Any]:
    """Refuse at once the arguments that every fit would refuse, and leave one core to each."""
    inspect.signature(fit).bind(None, **options)
    return {"cores": 1 if executor else None} | options


def fit_many(
    series: Iterable[Any] | Mapping[Any, Any],
    *,
    executor: Executor | None = None,
    checkpoint: str | PathLike[str] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> list[xr.DataTree | Exception] | dict[Any, xr.DataTree | Exception]:
    """Fit a model of its own to each series.

    Parameters
    ----------
    series : list or dict of series, or a DataFrame with one in each column
    executor : concurrent.futures.Executor, optional
        Where the fits run; by default, here and one after another. It does not affect the draws.
        For Dask, pass ``client.get_executor()``.
    checkpoint : path, optional
        A folder in which each result is saved as it arrives. A call with the same data, options
        and seed reads those back, and fits only the rest.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
    **options
        Passed to :func:`fit`.

    Returns
    -------
    list or dict
        For each series its result, or the exception that its fit raised. There is one warning
        for all failures, and one for all fits that have not converged.

    Examples
    --------
    >>> flow = ph.datasets.load_nile()
    >>> fits = ph.fit_many({"Nile": flow}, emission="normal", n_states=2, random_seed=1)
    >>> fits["Nile"].posterior.sizes["state"]
    2
    """
    named = hasattr(series, "items")
    pairs = list(series.items() if hasattr(series, "items") else enumerate(series))
    if len(data := dict(pairs)) < len(pairs):
        (name, _), *_ = Counter(name for name, _ in pairs).most_common()
        raise ValueError(f"Several series are named {name!r}. Give each its own name.")
    inputs = options | {"seed": copy.deepcopy(random_seed)}
    options = checked_options(options, executor)
    streams = np.random.default_rng(np.random.default_rng(random_seed).integers(2**63)).spawn(
        len(data)
    )
    jobs = {
        key: Job(partial(fit_quietly, y, streams[i], options), inputs | {"y": y, "position": i})
        for i, (key, y) in enumerate(data.items())
    }
    results = run_jobs(jobs, executor, checkpoint, progressbar)
    failed = failures(results)
    problems = {
        key: recorded_problems(idata) for key, idata in results.items() if key not in failed
    }
    warn_once(failed, len(jobs), "failed")
    warn_once(problems, len(jobs), "have not converged", ConvergenceWarning)
    return results if named else list(results.values())
