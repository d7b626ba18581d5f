"""Data as the groups of a result, which any file can hold, and back."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_hmm_overfit.data.encoder import Encoder
from pymc_hmm_overfit.data.grid import Grid
from pymc_hmm_overfit.data.labels import pack, unpack
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import storable

N_TERMS = "n_terms"
"""The attribute of observations that were cut down to the steps with a term of the likelihood."""
_SUBSET = "Only `chain` and `draw` can be subset in a result of `fit`."


def to_groups(data: Data, whole: bool) -> tuple[xr.Dataset, xr.Dataset, dict[str, Any]]:
    """Return ``observed_data``, ``constant_data``, and the settings as JSON would hold them.

    With ``whole``, complete observations are stored as integers. The values are also kept among
    the constants, since PyMC's predictive sampling writes its own ``observed_data``.
    """
    encoder, y = data.encoder, data.values[data.rows]
    y = y.astype(np.int64) if whole and not np.isnan(y).any() else y
    coords = data.row_coords | {"time": storable(data.time)}
    if encoder.channels is None:
        observed = xr.Dataset({"y": ("time", y[:, 0])}, coords)
    else:
        coords["channel"] = storable(pd.Index(encoder.channels))
        observed = xr.Dataset({"y": (("time", "channel"), y)}, coords)

    labels, time = pack(data.time)
    arrays: dict[str, Any] = {"lengths": ("sequence", data.lengths)}
    arrays["grid_value"] = ("grid_step", "grid_channel"), data.values
    settings: dict[str, Any] = {"time": time, "encoder": _encoder_settings(encoder), "levels": {}}
    if labels.size:
        arrays["row_label"] = ("row", labels)
    if not np.array_equal(data.rows, np.arange(len(data.values))):
        arrays["row_step"] = ("row", data.rows)
    if data.individuals is not None:
        labels, settings["individuals"] = pack(pd.Index(data.individuals.array))
        arrays["sequence_label"] = ("sequence", labels)
    if data.timed:
        arrays["clock"] = ("grid_step", data.clock)
    if data.known_states is not None:
        arrays["known_states"] = ("grid_step", data.known_states)
    for number, (name, column) in enumerate(data.covariates.items()):
        if name in encoder.levels:
            settings["levels"][name], column = _listed(column.cat.categories), column.cat.codes
        arrays[f"covariate_{number}"] = ("grid_step", column.to_numpy())
    return observed, xr.Dataset(arrays), settings


def from_groups(observed_data: Any, constant_data: Any, settings: dict[str, Any]) -> Data:
    """Return the data that ``to_groups`` was given, from Datasets or the nodes of a DataTree."""
    stored = {name: variable.values for name, variable in constant_data.variables.items()}
    encoder, values = _encoder(settings["encoder"]), np.array(stored["grid_value"], order="C")
    time = unpack(stored.get("row_label"), settings["time"]).rename("time")
    lengths = stored["lengths"].astype(np.int64)
    n_steps = int(lengths.sum())
    rows = np.array(stored.get("row_step", np.arange(n_steps)), dtype=np.int64)
    sizes = (n_steps, len(encoder.channels or [0])), len(time)
    if (values.shape, len(rows)) != sizes or not _is_whole(
        observed_data["y"], time, n_steps, encoder
    ):
        raise ValueError(_SUBSET)

    covariates = {name: stored[f"covariate_{i}"] for i, name in enumerate(encoder.covariates)}
    for name, levels in settings["levels"].items():
        covariates[name] = pd.Categorical.from_codes(covariates[name], unpack(*levels))
    individuals = None
    if "individuals" in settings:
        individuals = unpack(stored["sequence_label"], settings["individuals"]).rename("individual")
    clock: Any = stored.get("clock")
    return Data(
        values,
        lengths,
        rows,
        time,
        encoder,
        individuals,
        pd.DataFrame(covariates, index=range(n_steps)),
        stored.get("known_states"),
        clock,
        timed=clock is not None,
    )


def _is_whole(y: xr.DataArray, time: pd.Index, n_steps: int, encoder: Encoder) -> bool:
    """Tell whether ``y`` is over the rows, over PyMC's steps, or over all steps with a term."""
    if encoder.channels is not None and not (
        "channel" in y.dims and np.array_equal(y["channel"], storable(pd.Index(encoder.channels)))
    ):
        return False
    return y.attrs.get(N_TERMS) == y.size or any(
        np.array_equal(y["time"], labels) for labels in (storable(time), np.arange(n_steps))
    )


def from_format_1(idata: xr.DataTree, settings: dict[str, Any]) -> Data:
    """Return the data of a result in format 1, whose rows are its steps."""
    y, labels = idata["observed_data"]["y"], idata["posterior"].indexes
    lengths = np.array(idata["constant_data"]["lengths"], dtype=np.int64)
    if "time" not in y.dims or lengths.sum() != y.sizes["time"]:
        raise ValueError(_SUBSET)
    time = y.indexes["time"]
    # Dates before 1677 come from cftime, or as numbers if the file was opened without decoding.
    if "since" in y["time"].attrs.get("units", ""):
        time = pd.Index(xr.coders.CFDatetimeCoder(time_unit="s").decode(y["time"].variable).values)
    elif isinstance(time, xr.CFTimeIndex):
        time = time.to_datetimeindex(unsafe=True, time_unit="us")
    if settings["time_zone"]:
        time = _in_zone(time.tz_localize("UTC"), settings["time_zone"])
    if settings["period"]:
        time = time.to_period(settings["period"])
    encoder = Encoder(
        channels=tuple(labels["channel"].tolist()) if y.ndim == 2 else None,
        categories={0: labels["category"].rename(None)} if "category" in labels else {},
        step="row",
        n_states=idata["posterior"].sizes["state"],
    )
    values = np.array(y, dtype=float, order="C").reshape(len(time), -1)
    return Data(values, lengths, np.arange(len(time)), time.rename("time"), encoder)


def _in_zone(time: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """Convert to a zone that format 1 holds as its ``str``, or keep UTC if that does not say it."""
    try:
        return time.tz_convert(zone.rpartition("zoneinfo/")[2].removesuffix("')"))
    except (KeyError, ValueError):
        return time


def _listed(labels: pd.Index) -> list[Any]:
    stored, form = pack(labels)
    return [stored.tolist(), form]


def _encoder_settings(encoder: Encoder) -> dict[str, Any]:
    settings = {field.name: _as(list, getattr(encoder, field.name)) for field in fields(encoder)}
    return settings | {
        "categories": {str(i): _listed(labels) for i, labels in encoder.categories.items()},
        "levels": {name: _listed(labels) for name, labels in encoder.levels.items()},
    }


def _encoder(settings: dict[str, Any]) -> Encoder:
    restored: dict[str, Any] = {
        "categories": {int(i): unpack(*labels) for i, labels in settings["categories"].items()},
        "levels": {name: unpack(*labels) for name, labels in settings["levels"].items()},
        "grid": settings["grid"] and Grid(*settings["grid"]),
    }
    return Encoder(**{name: _as(tuple, value) for name, value in settings.items()} | restored)


def _as(kind: type, value: Any) -> Any:
    """Turn nested tuples into lists or back, and NumPy's scalars into Python's."""
    if isinstance(value, list | tuple):
        return kind(_as(kind, entry) for entry in value)
    return value.item() if isinstance(value, np.generic) else value
