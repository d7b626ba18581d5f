"""What the names in a formula stand for."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools
from pymc_hmm_overfit.data.expressions import Source
from pymc_hmm_overfit.data.functions import as_factor
from pymc_hmm_overfit.data.keys import joined
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.steps import positions
from pymc_hmm_overfit.data.tables import no_such_column
from pymc_hmm_overfit.data.values import as_floats, factorize


def role_of(name: str, data: Data) -> str:
    """Return whether a name is a "covariate", a "channel", the "individual" or the "clock"."""
    encoder = data.encoder
    roles = {"time": "clock", encoder.time: "clock"}
    roles |= {"individual": "individual", encoder.individual: "individual"}
    roles |= dict.fromkeys(encoder.column_names, "channel")
    roles |= dict.fromkeys(data.covariates.columns, "covariate")
    if name not in roles:
        raise no_such_column(name, "the formula", filter(None, roles))
    return roles[name]


def variable(name: str, data: Data) -> Any:
    """Return a variable at every step, as floats or a Categorical."""
    role = role_of(name, data)
    if role == "clock":
        return data.clock
    if role == "covariate":
        column = data.covariates[name]
        return column.array if column.dtype == "category" else column.to_numpy(float)
    if role == "individual":
        return pd.Categorical(data.identities).take(data.sequence_of)
    channel = data.encoder.channel_of(name) or 0
    values = data.values[:, channel]
    if (labels := data.encoder.categories.get(channel)) is None:
        return values
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(np.int64), labels)


def steps_source(data: Data, training: Bools | bool = True) -> Source:
    """Return the variables at the steps of the data, with lags that stay within a sequence."""

    def lagged(values: Any, n: int) -> Any:
        earlier = values[np.maximum(np.arange(len(data.values)) - n, 0)]
        earlier[positions(data.lengths) < n] = np.nan
        return earlier

    size = len(data.values)
    return Source(size, lambda name: variable(name, data), lagged, data.describe_row, training)


def frame_source(frame: pd.DataFrame, typical: dict[str, Any], factors: set[str]) -> Source:
    """Return the variables in a frame, or else their typical values; a lag changes nothing."""

    def column(name: str) -> Any:
        values = frame[name] if name in frame else pd.Series([typical[name]]).repeat(len(frame))
        if name in factors:
            return pd.Categorical.from_codes(*factorize(values))
        return as_floats(values, f"The values of {name!r}")

    return Source(len(frame), column, lambda values, _: values, "position {}".format)


def group_of_sequences(names: tuple[str, ...], data: Data) -> pd.Index:
    """Return each sequence's level of a grouping, which must not change within it."""
    keys = []
    for name in names:
        if role_of(name, data) == "individual":
            keys.append(data.identities)
            continue
        factor = as_factor(variable(name, data))
        first = factor[data.bounds[:-1]]
        if (changed := (factor.codes != first.codes[data.sequence_of]) | factor.isna()).any():
            raise ValueError(
                f"The group {name!r} changes within a sequence, at "
                f"{data.describe_row(int(changed.argmax()))}. Pass it as `individual=`, or use it "
                "as an ordinary factor."
            )
        keys.append(factor.categories[first.codes])
    return joined(keys)
