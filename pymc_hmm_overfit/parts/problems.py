"""From a layout of coefficients and the data to the arrays that the compiled solver reads."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels.calls import clean
from pymc_hmm_overfit.kernels.predictors import Problem
from pymc_hmm_overfit.parts.coefficients import Coefficients


def problem_for(
    layout: Coefficients, data: Data, given: Floats, lagged: Floats, circular: bool = False
) -> Problem:
    """Return the kernels' view of the data. A step is scored if it has its value and covariates.

    ``given`` and ``lagged`` are those of ``Problem``.
    """
    blocks, levels = layout.covariates(data), layout.levels(data)
    distinct = {id(block): block for block in blocks}  # the logits of a row have the same one
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
    columns, pulls = [], []
    for index, block in enumerate(blocks):
        columns.append([index, -1, index, -1, layout.predictors[index].own])
        if len(block) and block[-1].any():
            columns.append([index, starts[id(block)] + len(block) - 1, -1, -1, 0])
    for term in layout.terms:
        group = layout.groups.index(term.group) if term.group else -1
        for row, column in enumerate(term.columns, start=term.rows.start):
            at = starts[id(blocks[term.predictor])] + column
            columns.append([term.predictor, at, row, group, term.own])
        if term.predictor < 0:
            pulls = [[0, -1, row, -1, term.own] for row in range(term.rows.start, term.rows.stop)]
    x = np.concatenate(list(distinct.values()))
    complete = ~np.isnan(x).any(axis=0)
    for lag, values in enumerate(lagged, start=1):
        values[lag:][~complete[:-lag]] = np.nan
    varying = np.array([len(block) > 0 for block in blocks])
    varying[0] |= len(lagged) > 0
    return Problem(
        clean(given),
        complete & ~np.isnan(given[0, 0]),
        np.nan_to_num(x),
        np.array(columns, np.int64),
        varying,
        data.bounds if len(levels) else data.bounds[[0, -1]],
        levels,
        clean(lagged),
        np.array(pulls, np.int64).reshape(-1, 5),
        circular,
        layout.carry_over,
    )
