"""Labels such as periods and zoned times, which files cannot hold as they are."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dateutil import tz

from pymc_hmm_overfit.data.values import storable


def coordinate(index: pd.Index) -> Any:
    """Return a ``time`` coordinate that selects by the user's labels and can still be saved.

    Xarray looks labels up in the pandas index, and writes them as the encoding says: as text.
    """
    if index.inferred_type not in {"datetime64", "period", "date"}:
        return index
    if storable(index[[index.argmin(), index.argmax()]]).dtype == index.dtype:
        return index
    wrapped = xr.indexes.PandasIndex(index, "time", coord_dtype=np.dtype(object))
    variable = wrapped.create_variables()["time"]
    variable.encoding = {"dtype": "U48"}
    return variable


def pack(index: pd.Index) -> tuple[np.ndarray, dict[str, Any]]:
    """Return labels that are ``plain`` as numbers or text, and JSON that says how to read them."""
    if isinstance(index, pd.RangeIndex):
        return np.zeros(0), {"kind": "range", "range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.PeriodIndex):
        return index.asi8, {"kind": "period", "dtype": str(index.dtype)}
    if isinstance(index, pd.DatetimeIndex):
        zone = describe_zone(index.tz)
        return index.asi8, {"kind": "time", "dtype": f"M8[{index.unit}]", "zone": zone}
    if isinstance(index, pd.TimedeltaIndex):
        return index.asi8, {"kind": "time", "dtype": f"m8[{index.unit}]", "zone": None}
    if index.inferred_type == "date":
        return np.array(index, dtype="M8[D]").view(np.int64), {"kind": "date"}
    dtype = str(index.dtype) if index.dtype.kind in "biuf" else "str"
    return np.array(index, dtype=dtype), {"kind": "plain", "dtype": dtype}


def unpack(stored: Any, form: dict[str, Any]) -> pd.Index:
    """Return the labels that ``pack`` was given."""
    if form["kind"] == "range":
        return pd.RangeIndex(*form["range"])
    if form["kind"] == "plain":
        return pd.Index(stored, dtype=form["dtype"])
    numbers = np.array(stored, dtype=np.int64)
    if form["kind"] == "period":
        return pd.Index(pd.arrays.PeriodArray(numbers, dtype=form["dtype"]))
    if form["kind"] == "date":
        return pd.Index(numbers.view("M8[D]").astype(object))
    index = pd.Index(numbers.view(form["dtype"]))
    return index.tz_localize("UTC").tz_convert(_zone(form["zone"])) if form["zone"] else index


def describe_zone(zone: Any) -> str | dict[str, Any] | None:
    """Return the name of a time zone or its fixed offset, and refuse a zone with neither."""
    if zone is None:
        return None
    if path := getattr(zone, "_filename", None):
        return "dateutil/" + path.rpartition("zoneinfo/")[2]
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise ValueError(
            f"The time zone {zone!r} has no name that a saved result could hold. Convert the times "
            'to a named zone, as in `.tz_convert("Europe/Paris")`.'
        )
    dateutil = isinstance(zone, tz.tzoffset)
    return {"seconds": offset.total_seconds(), "name": zone.tzname(None), "dateutil": dateutil}


def _zone(described: str | dict[str, Any]) -> Any:
    if isinstance(described, str):
        return described
    offset, name = datetime.timedelta(seconds=described["seconds"]), described["name"]
    if described["dateutil"]:
        return tz.tzoffset(name, offset)
    unnamed = datetime.timezone(offset)
    return unnamed if name in {None, unnamed.tzname(None)} else datetime.timezone(offset, name)
