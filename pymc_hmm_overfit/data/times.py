"""Times as numbers along an axis: their own values, seconds, weekdays or months."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats

DAY = 86_400
_MONTHS = {"M": 1, "mo": 1, "month": 1, "Q": 3, "quarter": 3, "Y": 12, "y": 12, "year": 12}
_MONTHLY = re.compile(rf"(\d*) ?B?({'|'.join(_MONTHS)})[SEs]?(-\w+)?")


def as_times(labels: pd.Index) -> pd.Index | None:
    """Return labels as numbers, dates or durations, or None if they are none of these."""
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if labels.dtype.kind in "iufmM":
        return labels
    if labels.inferred_type == "date":
        return pd.DatetimeIndex(labels)
    if labels.inferred_type != "string":
        return None
    codes, texts = pd.factorize(labels)
    with suppress(ValueError):
        return pd.to_numeric(texts)[codes]
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-?Q\d", texts[0]):
            return pd.PeriodIndex(texts, freq="Q").to_timestamp()[codes]
        zoned = re.search(r":\d\d(\.\d+)? ?(Z|[+-][\d:]+)$", texts[0])
        return pd.to_datetime(texts, format="ISO8601", utc=bool(zoned))[codes]
    return None


def natural_axis(times: pd.Index) -> str:
    """Return the axis on which these times pass evenly."""
    return {"M": "elapsed", "m": "duration"}.get(times.dtype.kind, "number")


def measure(times: pd.Index, axis: str, origin: float = 0) -> Floats:
    """Return how far along an axis each time lies from ``origin``.

    ``"elapsed"`` and ``"duration"`` count real seconds, and ``"wall"`` those of the local clock.
    """
    if axis == "number":
        return times.to_numpy(float) - origin
    if getattr(times, "tz", None):
        times = times.tz_convert(None) if axis == "elapsed" else times.tz_localize(None)
    values = times.to_numpy()
    if axis == "month":
        return values.astype("M8[M]").astype(float) - origin
    if axis == "weekday":
        return np.busday_count("1970-01-01", values.astype("M8[D]")).astype(float) - origin
    whole = values.astype(f"{values.dtype.kind}8[s]")  # apart, or a float would lose the fraction
    return (whole.astype(float) - origin) + (values - whole) / np.timedelta64(1, "s")


def parse_step(step: Any, times: pd.Index) -> tuple[str, float]:
    """Return the axis that the user's ``step`` is on, and its size there."""
    axis, size = natural_axis(times), np.nan
    is_number = np.asarray(step).dtype.kind in "iuf" and np.ndim(step) == 0
    text = getattr(step, "freqstr", step)
    if axis == "number" or is_number:
        size = float(step) if axis == "number" and is_number else np.nan
    elif axis == "elapsed" and (monthly := _MONTHLY.fullmatch(str(text))):
        axis, size = "month", int(monthly[1] or 1) * _MONTHS[monthly[2]]
    elif axis == "elapsed" and (weekdays := re.fullmatch(r"(\d*)B", str(text))):
        axis, size = "weekday", int(weekdays[1] or 1)
    else:
        if isinstance(text, str):  # "h" is "1h", and "W-FRI" is "1W"
            text = re.sub(r"^(?=[A-Za-z])", "1", re.sub(r"-[A-Z]+$", "", text))
            text = re.sub(r"(?<=\d)d$", "D", text)
        with suppress(ValueError):
            size = pd.Timedelta(text) / pd.Timedelta(1, "s")
        axis = "wall" if axis == "elapsed" and size % DAY == 0 else axis
    if not 0 < size < np.inf:
        wanted = "number" if axis == "number" else 'duration such as "1h", "7D", "B" or "3 months"'
        raise ValueError(
            f'For times such as {times[0]}, `step` must be "row" or a positive {wanted}, not '
            f"{step!r}."
        )
    return axis, float(size)


def advance(times: pd.Index, axis: str, step: float, count: int) -> pd.Index:
    """Return the ``count`` times that follow the last of ``times``, a step apart."""
    ahead: np.ndarray = np.arange(1, count + 1)
    if axis == "number":
        whole = times.dtype.kind in "iu" and step == int(step)
        return pd.Index(times[-1] + ahead * (int(step) if whole else step))
    if axis in {"elapsed", "duration"}:
        return times[[-1]].repeat(count) + _seconds(ahead * step, times)
    local = times[-24:].tz_localize(None)
    if axis == "wall":
        later = local[[-1]].repeat(count) + _seconds(ahead * step, times)
    else:
        offset = pd.offsets.BDay(int(step)) if axis == "weekday" else _months(local, int(step))
        later = pd.DatetimeIndex([local[-1] + offset * int(k) for k in ahead]).as_unit(times.unit)
    return later.tz_localize(times.tz, ambiguous=np.ones(count, bool), nonexistent="shift_forward")


def _seconds(seconds: Floats, like: pd.Index) -> np.ndarray:
    per_second = np.timedelta64(1, "s") / np.timedelta64(1, like.unit)
    return np.rint(seconds * per_second).astype(np.int64).view(f"m8[{like.unit}]")


def _months(times: pd.DatetimeIndex, count: int) -> Any:
    """Return the offset that keeps to the same place in the month as these times do."""
    offsets = pd.offsets
    for kind in (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthEnd, offsets.BMonthBegin):
        if all(map(kind().is_on_offset, times)):
            return kind(count)
    return pd.DateOffset(months=count)
