"""Tables that the tests of the data package share."""

import datetime

import numpy as np
import pandas as pd
from dateutil import tz

N = 40
Y = np.random.default_rng(0).normal(size=N)
DAYS = pd.date_range("2020-03-10", periods=N)
HOURS = pd.date_range("2020-10-24 12:00", periods=N, freq="h", tz="Europe/Paris")
CEST = datetime.timezone(datetime.timedelta(hours=2), "CEST")
INDEXES = {
    "days": DAYS,
    "dates": pd.Index(DAYS.date),
    "iso": pd.Index(DAYS.strftime("%Y-%m-%d")),
    "arrow": DAYS.astype("timestamp[us][pyarrow]"),
    "local days": DAYS.tz_localize("Europe/Paris"),
    "utc days": DAYS.tz_localize("UTC").tz_convert("Europe/Paris"),
    "local six hours": pd.date_range("2020-03-25", periods=N, freq="6h").tz_localize("CET"),
    "hours": HOURS,
    "dateutil": HOURS.tz_convert(tz.gettz("America/New_York")),
    "dateutil offset": HOURS.tz_convert(tz.tzoffset("IST", 19800)),
    "named offset": HOURS.tz_convert(CEST),
    "utc": HOURS.tz_convert("UTC"),
    "milliseconds": pd.date_range("2020", periods=N, freq="4ms"),
    "weeks": pd.date_range("2020", periods=N, freq="W-FRI"),
    "four weeks": pd.date_range("2020-01-15", periods=N, freq="28D"),
    "months": pd.date_range("2020", periods=N, freq="MS"),
    "month ends": pd.date_range("2020", periods=N, freq="ME"),
    "business month ends": pd.date_range("2020", periods=N, freq="BME"),
    "quarters": pd.date_range("2020", periods=N, freq="QE"),
    "years": pd.date_range("1990", periods=N, freq="YS"),
    "old years": pd.date_range("1600", periods=N, freq="YS", unit="s"),
    "old days": pd.date_range("1500-02-10", periods=N, unit="s"),
    "periods": pd.period_range("2000Q1", periods=N, freq="Q"),
    "monthly periods": pd.period_range("2000-01", periods=N, freq="M"),
    "quarter text": pd.period_range("2000Q1", periods=N, freq="Q").astype(str),
    "durations": pd.to_timedelta(np.arange(N) * 30, unit="s"),
    "unnamed years": pd.Index(1980 + np.arange(N)),
    "waves": pd.Index(3 * np.arange(N, dtype="int32"), name="wave"),
    "nullable": pd.Index(np.arange(N), dtype="Int64", name="wave"),
    "floats": pd.Index(0.1 * np.arange(N)),
}


def panel(seed=0):
    """Return three animals of unequal length, sorted, with every kind of column."""
    rng, lengths = np.random.default_rng(seed), [12, 20, 8]
    wave = np.concatenate(
        [np.arange(n) + start for n, start in zip(lengths, [2, 0, 5], strict=True)]
    )
    return pd.DataFrame(
        {
            "animal": np.repeat(["a", "b", "c"], lengths),
            "wave": wave,
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(wave, unit="D"),
            "y": rng.normal(size=N),
            "call": rng.choice(["bark", "howl"], N),
            "x": rng.gamma(3, size=N),
            "food": rng.choice(["grass", "hay", "oats"], N),
            "sex": np.repeat(["f", "m", "f"], lengths),
            "state": rng.choice(np.array(["rest", "walk", None]), N),
        }
    )


OPTIONS = {
    "columns": ["y", "call"],
    "categorical": {"call"},
    "individual": "animal",
    "time": "wave",
    "covariates": ["x", "food", "sex", "wave"],
    "known_states": "state",
    "n_states": 2,
}


def assert_same_steps(found, expected):
    for name in ["values", "lengths", "known_states"]:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    np.testing.assert_allclose(found.clock, expected.clock, atol=1e-9)
    pd.testing.assert_frame_equal(found.covariates, expected.covariates)
    assert found.identities.equals(expected.identities)
