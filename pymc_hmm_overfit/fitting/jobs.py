"""Independent jobs on any executor, where neither a failure nor an interrupt costs a result."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable
from rich.console import Console
from rich.progress import track


class Job(NamedTuple):
    """A function without arguments, and all that its result depends on."""

    run: Callable[[], xr.DataTree]
    inputs: Mapping[str, Any]


def _plain(value: Any) -> Any:
    """Describe a distribution by its operations and numbers, which a new process will share."""

    def describe(variable: Variable) -> Any:
        if isinstance(variable, TensorSharedVariable):
            return variable.get_value()
        return (
            variable.data
            if isinstance(variable, Constant)
            else str(variable.owner and variable.owner.op)
        )

    return [*map(describe, ancestors([value]))] if isinstance(value, Variable) else value


def _file_for(job: Job, folder: Path) -> Path:
    import joblib  # slow to import, and most runs keep no checkpoint

    return folder / f"{joblib.hash({name: _plain(x) for name, x in job.inputs.items()})}.nc"


def _save(result: xr.DataTree, file: Path) -> None:
    draft = file.with_suffix(".part")  # so that an interrupt leaves no half-written result
    result.to_netcdf(draft)
    draft.replace(file)


def run_jobs(
    jobs: Mapping[Any, Job],
    executor: Executor | None,
    checkpoint: str | PathLike[str] | None,
    progressbar: bool,
) -> dict[Any, Any]:
    """Return each job's result, or the exception that it raised."""
    files = {}
    if checkpoint is not None:
        Path(checkpoint).mkdir(parents=True, exist_ok=True)
        files = {key: _file_for(job, Path(checkpoint)) for key, job in jobs.items()}
    results: dict[Any, Any] = {k: xr.load_datatree(f) for k, f in files.items() if f.exists()}
    waiting = {key: job.run for key, job in jobs.items() if key not in results}
    futures = {}
    try:
        finished: Iterable[tuple[Any, Callable[[], Any]]] = waiting.items()
        if executor:
            futures = {executor.submit(run): key for key, run in waiting.items()}
            finished = ((futures[future], future.result) for future in as_completed(futures))
        bar = {"console": Console(stderr=True), "disable": not progressbar}
        for key, fetch in track(finished, "Fitting", len(waiting), **bar):  # type: ignore[arg-type]
            try:
                results[key] = fetch()
            except Exception as error:
                results[key] = error
            else:
                if files:
                    _save(results[key], files[key])
    finally:
        for future in futures:
            future.cancel()
    return {key: results[key] for key in jobs}


def warn_once(
    complaints: Mapping[Any, Any], total: int, verb: str, category: type[Warning] = UserWarning
) -> None:
    """Say how many fits have a complaint against them, and quote the first."""
    if found := {key: complaint for key, complaint in complaints.items() if complaint}:
        key, complaint = next(iter(found.items()))
        message = f"{len(found)} of {total} fits {verb}. The first was {key!r}: {complaint}"
        warnings.warn(message, category, stacklevel=3)


def failures(results: Mapping[Any, Any]) -> dict[Any, Exception]:
    """Return the outcomes of the jobs that raised."""
    return {key: error for key, error in results.items() if isinstance(error, Exception)}
