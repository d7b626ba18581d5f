"""The order on series with flaws, and on models with structure, beside BIC and ICL."""

import numpy as np
import pandas as pd

from benchmarks.common import collect, run_parts
from benchmarks.criteria import answers
from benchmarks.flawed_series import MATCHED, UNMATCHED, flawed_case
from benchmarks.structured_series import KINDS, structured_case

N_SCENARIOS = len(MATCHED + UNMATCHED)
FLAWED_SEEDS = range(500_000, 500_000 + 27 * N_SCENARIOS)
STRUCTURED_SEEDS = range(600_000, 600_000 + 25 * len(KINDS))
LAYOUT = {"individual": "id", "time": "t", "max_states": 6}
SHORT = {"draws": 250, "thin": 1}
"""Merging starts from a few draws only, and the default would take hours over these studies."""


def _flawed(seed):
    kind, case = flawed_case(seed)
    return {"kind": kind, "order": case.order} | answers(
        case.table, emission=case.emission, **LAYOUT, **SHORT
    )


def _structured(seed):
    kind, order, table, options = structured_case(seed)
    return {"kind": kind, "order": order} | answers(table, False, **options, **LAYOUT, **SHORT)


def tally(rows, groups):
    right = rows[["found", "unadjusted", "bic", "icl"]].eq(rows["order"], axis=0).assign(series=1)
    sure = rows["confidence"] >= 0.9
    right = right.assign(**{"at 0.9": sure, "right at 0.9": sure & right["found"]})
    return pd.concat([right.groupby(group).sum() for group in (rows["kind"], groups)])


def flawed():
    """Right answers, given only the table and the family."""
    rows = collect("flawed", FLAWED_SEEDS, _flawed)
    unmatched = rows["kind"].isin([scenario.__name__ for scenario in UNMATCHED])
    return tally(rows, np.where(unmatched, "all unmatched", "all matched"))


def structured():
    """Right answers, each series fitted with its own structure."""
    rows = collect("structured", STRUCTURED_SEEDS, _structured)
    return tally(rows, np.full(len(rows), "all")).drop(columns="unadjusted")


if __name__ == "__main__":
    run_parts(flawed, structured)
