"""Small real series, as pandas objects."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.Series:
    with files(__name__).joinpath(f"{name}.csv").open() as file:
        return pd.read_csv(file, comment="#", index_col=0).squeeze("columns")


def load_earthquakes() -> pd.Series:
    """Return the number of earthquakes of magnitude 7 or more in each year from 1900 to 2006.

    Collected by the US Geological Survey, and taken from the examples of hmmlearn (BSD licence).
    """
    return _read("earthquakes")


def load_nile() -> pd.Series:
    """Return the Nile's flow at Aswan in each year from 1871 to 1970, in 1e8 cubic metres.

    From Cobb (1978), and taken from statsmodels, which lists it as public domain.
    """
    return _read("nile")


def load_fedfunds() -> pd.Series:
    """Return the US federal funds rate in each quarter from 1954Q3 to 2010Q4, in per cent.

    Published by the Federal Reserve, and taken from the tests of statsmodels (BSD licence).
    """
    rate = _read("fedfunds")
    return rate.set_axis(pd.PeriodIndex(rate.index, freq="Q").to_timestamp())
