"""Many independent fits, on any executor, with one failure costing no other result."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from rich.console import Console
from rich.progress import track

from pymc_hmm_overfit.fitting.fit import fit


def _outcome(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except Exception as error:
        return error


def run_jobs(
    jobs: Sequence[Callable[[], Any]], executor: Executor | None, progressbar: bool
) -> list[Any]:
    """Return each job's result, or the exception that it raised, in the order of the jobs."""
    results: list[Any] = [None] * len(jobs)
    futures = {executor.submit(job): i for i, job in enumerate(jobs)} if executor else {}
    finished: Iterable[tuple[int, Any]] = (
        ((futures[future], future.result) for future in as_completed(futures))
        if executor
        else enumerate(jobs)
    )
    try:
        for i, job in track(
            finished, "Fitting", len(jobs), console=Console(stderr=True), disable=not progressbar
        ):
            results[i] = _outcome(job)
    finally:
        for future in futures:
            future.cancel()
    return results


def warn_of_failures(results: Mapping[Any, Any]) -> None:
    """Warn once, naming the first job that raised."""
    if failed := {key: error for key, error in results.items() if isinstance(error, Exception)}:
        key, error = next(iter(failed.items()))
        message = f"{len(failed)} of {len(results)} fits failed. The first was {key!r}: {error}"
        warnings.warn(message, stacklevel=3)


def fit_many(
    series: Iterable[Any] | Mapping[Any, Any],
    *,
    executor: Executor | None = None,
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
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
    **options
        Passed to :func:`fit`.

    Returns
    -------
    list or dict
        For each series its result, or the exception that its fit raised, of which there is one
        warning.

    Examples
    --------
    >>> flow = ph.datasets.load_nile()
    >>> fits = ph.fit_many({"Nile": flow}, emission="normal", n_states=2, random_seed=1)
    >>> fits["Nile"].posterior.sizes["state"]
    2
    """
    named = hasattr(series, "items")
    data = dict(series.items() if hasattr(series, "items") else enumerate(series))
    options = {"cores": 1 if executor else None} | options
    streams = np.random.default_rng(random_seed).spawn(len(data))
    jobs = [
        partial(fit, y, random_seed=stream, progressbar=False, **options)
        for y, stream in zip(data.values(), streams, strict=True)
    ]
    results = dict(zip(data, run_jobs(jobs, executor, progressbar), strict=True))
    warn_of_failures(results)
    return results if named else list(results.values())
