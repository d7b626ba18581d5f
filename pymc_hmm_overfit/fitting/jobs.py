"""Independent jobs on any executor, where neither a failure nor an interrupt costs a result."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable
from rich.console import Console
from rich.progress import track

from pymc_hmm_overfit.draws.waiting import waiting

# netCDF does not notice damaged numbers, and ignores what follows its end: a digest goes there.
_SEAL = b"\npymc_hmm_overfit sha256:"


class Job(NamedTuple):
    """A function without arguments, and all that its result depends on."""

    run: Callable[[], xr.DataTree]
    inputs: Mapping[str, Any]


def _describe(variable: Variable) -> Any:
    if isinstance(variable, TensorSharedVariable):
        return variable.get_value()
    if isinstance(variable, Constant):
        return variable.data
    return str(variable.owner and variable.owner.op)


def _plain(value: Any) -> Any:
    """Describe a value by its content, not by how this process happens to hold it."""
    match value:
        case Variable():
            return [*map(_describe, ancestors([value]))]
        case pd.MultiIndex():
            return [_plain(value.get_level_values(i)) for i in range(value.nlevels)]
        case pd.Index():
            levels = (value.categories, value.ordered) if value.dtype == "category" else None
            rows = pd.util.hash_pandas_object(value).to_numpy()
            return _plain([value.name, str(value.dtype), levels, rows])
        case pd.Series():
            return _plain([pd.Index(value, tupleize_cols=False), value.index])
        case pd.DataFrame():
            return _plain([*(pd.Index(column) for _, column in value.items()), value.index])
        case xr.DataArray():
            coords = {name: x.data for name, x in value.coords.items() if name not in value.indexes}
            return _plain([value.name, value.dims, value.values, coords, dict(value.indexes)])
        case np.ma.MaskedArray():
            return [value.compressed(), np.ma.getmaskarray(value).copy()]
        case np.ndarray():
            return value.copy()  # in C order
        case Mapping():  # the order of a dict can be that of the channels
            return [(key, _plain(item)) for key, item in value.items()]
        case list() | tuple():
            return [item if np.isscalar(item) else _plain(item) for item in value]
    match nw.from_native(value, pass_through=True, eager_only=True, allow_series=True):
        case nw.Series() as column:
            return _plain([column.name, str(column.dtype), pd.Index(column.to_numpy())])
        case nw.DataFrame() as table:
            return [_plain(column.to_native()) for column in table.iter_columns()]
    return value


def _file_for(job: Job, folder: Path) -> Path:
    import joblib  # slow to import, and most runs keep no checkpoint

    return folder / f"{joblib.hash({name: _plain(x) for name, x in job.inputs.items()})}.nc"


def _seal(content: bytes) -> bytes:
    return _SEAL + hashlib.sha256(content).digest()


def _save(result: xr.DataTree, file: Path) -> None:
    draft = file.with_suffix(".part")  # so that an interrupt leaves no half-written result
    result.to_netcdf(draft)
    seal = _seal(draft.read_bytes())
    with draft.open("ab") as stream:
        stream.write(seal)
    draft.replace(file)


def _load(file: Path) -> xr.DataTree | None:
    """Return a saved result, or None if the file is absent or damaged."""
    try:
        content, seal, digest = file.read_bytes().rpartition(_SEAL)
        return None if seal and seal + digest != _seal(content) else xr.load_datatree(file)
    except Exception:  # the readers of netCDF raise errors of many types
        return None


@waiting(None)  # the jobs have one bar between them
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
    results: dict[Any, Any] = {
        key: saved for key, file in files.items() if (saved := _load(file)) is not None
    }
    pending = {key: job.run for key, job in jobs.items() if key not in results}
    futures = {}
    try:
        finished: Iterable[tuple[Any, Callable[[], Any]]] = pending.items()
        if executor:
            futures = {executor.submit(run): key for key, run in pending.items()}
            finished = ((futures[future], future.result) for future in as_completed(futures))
        bar = {"console": Console(stderr=True), "disable": not progressbar}
        for key, fetch in track(finished, "Fitting", len(pending), **bar):  # type: ignore[arg-type]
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
