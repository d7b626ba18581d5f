"""The known arguments of a law, and the check that it can emit the data."""

from typing import Any

import numpy as np

from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws.base import Law


def values_of(givens: dict[str, Any], data: Data) -> dict[str, Any]:
    """Put its values (step,) in place of each name of a covariate."""
    return {
        k: data.covariates[v].to_numpy() if isinstance(v, str) else v for k, v in givens.items()
    }


def check_support(law: Law, data: Data, channel: int, givens: dict[str, Any]) -> None:
    """Refuse, by its row, the first value of a channel that the law cannot emit."""
    y, trials = data.values[:, channel], values_of(givens, data).get("trials", np.inf)
    outside = law.support.excludes(y) | (y > trials) | (trials > np.floor(trials))
    problem = f"must be {law.support.text}"
    if "trials" in givens:
        problem += ", up to a whole number of `trials`"
    if not outside.any() and (outside := np.isin(y, law.open_ends)).any():
        problem = "cannot lie at an end of their range that the training data did not hold"
    if outside.any():
        name = f" in {data.encoder.column_names[channel]!r}" * bool(data.encoder.channels)
        raise ValueError(
            f"The {law.name} values{name} {problem}: found {y[outside][0]:g} at "
            f"{data.describe_row(int(outside.argmax()))}."
        )
