"""Models of two states, written out from their posterior variables as chains of plain arrays."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import softmax

from tests import oracles
from tests.helpers import quick_fit

HALVES = np.full(2, 0.5)


class Chain(NamedTuple):
    """Cells are numbered by their state first. ``means`` and ``sds`` are those of ``y``."""

    first: np.ndarray  # (cell,)
    matrices: np.ndarray  # ([step,] cell, cell), into each step
    means: np.ndarray  # ([step,] cell), NaN where a step is only conditioned on
    sds: np.ndarray
    others: np.ndarray = 0.0  # the log densities of further channels


def plain(draw, rows):
    return Chain(HALVES, draw["transition"], draw["mu"], draw["sigma"])


def with_formulas(draw, rows):
    x = rows["x"].to_numpy()[:, None]
    matrices = softmax(draw["transition_Intercept"] + draw["transition_x"] * x[..., None], axis=2)
    means = draw["y_mu_Intercept"] + draw["y_mu_x"] * x
    counts = np.nan_to_num(stats.poisson(draw["n_mu"]).logpmf(rows[["n"]]))
    return Chain(draw["initial"], matrices, means, draw["y_sigma"], counts)


def with_a_lag(draw, rows):
    means = draw["mu_Intercept"] + draw["mu_lag(y, 1)"] * rows[["y"]].shift().to_numpy()
    return Chain(HALVES, draw["transition"], means, draw["sigma"])


def autoregressive(draw, rows):
    now, before = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    deviations = rows[["y"]].shift().to_numpy() - draw["mu"][before]
    means = draw["mu"][now] + draw["phi"][now, 0] * deviations
    matrix = draw["transition"][now[:, None], now] * (now[:, None] == before)
    return Chain((now == before) / 2, matrix, means, draw["sigma"][now])


def with_phases(draw, rows):
    ends, lengths, matrix = (
        1 - np.diag(draw["phase_transition"]),
        draw["phases"],
        np.zeros((10, 10)),
    )
    for state, left in np.ndindex(2, 5):
        cell = 5 * state + left
        matrix[cell, cell] = 1 - ends[state]
        if left:
            matrix[cell, cell - 1] = ends[state]
        else:
            matrix[cell].reshape(2, 5)[1 - state] = ends[state] * lengths[1 - state]
    return Chain(lengths.ravel() / 2, matrix, draw["mu"].repeat(5), draw["sigma"].repeat(5))


OPTIONS = {
    plain: {},
    with_formulas: {
        "emission": {"y": "normal", "n": "poisson"},
        "formula": ["y ~ x", "transition ~ x"],
        "initial": "estimated",
    },
    with_a_lag: {"formula": "y ~ lag(y, 1)"},
    autoregressive: {"autoregression": 1},
    with_phases: {"dwell": "negative_binomial"},
}


def visits(seed, name, days):
    y, states = oracles.normal_series(seed, [0, 3], len(days), stay=0.85)
    rng = np.random.default_rng(seed + 100)
    x, n = rng.normal(2, size=len(days)), rng.poisson(2 + states)
    return pd.DataFrame({"id": name, "day": days, "y": y + x / 4, "x": x, "n": n})


TRAINING = pd.concat([visits(0, "ann", range(90)), visits(1, "bob", range(70))], ignore_index=True)
LATER = pd.concat([visits(2, "bob", range(70, 82)), visits(3, "cy", range(9))], ignore_index=True)


@cache
def fitted(model):
    table = TRAINING if model is with_formulas else TRAINING[["id", "day", "y"]]
    layout = {"individual": "id", "time": "day", "draws": 3, "chains": 1}
    return quick_fit(table, n_states=2, **layout, **OPTIONS[model])


def each_draw(idata):
    posterior = idata.posterior.to_dataset().isel(chain=0)
    return [{k: v.values[i] for k, v in posterior.items()} for i in range(posterior.sizes["draw"])]


def arrays(chain, rows):
    """Return the log emissions (step, cell), and the matrix into each step."""
    table = np.nan_to_num(stats.norm.logpdf(rows[["y"]], chain.means, chain.sds)) + chain.others
    return table, np.broadcast_to(chain.matrices, (len(rows), *chain.matrices.shape[-2:]))


def recursions(model, draw, rows):
    """Return the terms, the laws (step, state) and the best path of one sequence."""
    chain = model(draw, rows)
    table, matrices = arrays(chain, rows)
    predicted, filtered, after = np.ones((3, *table.shape))
    best, paths = oracles.log(chain.first) + table[0], np.arange(table.shape[1])[:, None]
    for t, densities in enumerate(np.exp(table)):
        predicted[t] = filtered[t - 1] @ matrices[t] if t else chain.first
        filtered[t] = predicted[t] * densities / (predicted[t] @ densities)
        if t:
            scores = best[:, None] + oracles.log(matrices[t])
            best = scores.max(axis=0) + table[t]
            paths = np.column_stack([paths[scores.argmax(axis=0)], np.arange(len(best))])
    terms = np.log(np.vecdot(predicted, np.exp(table)))
    for t in range(len(rows) - 1, 0, -1):
        after[t - 1] = matrices[t] @ (np.exp(table[t] - terms[t]) * after[t])
    laws = {"predicted": predicted, "filtered": filtered, "smoothed": filtered * after}
    return {kind: law.reshape(len(rows), 2, -1).sum(axis=2) for kind, law in laws.items()} | {
        "ahead": terms,
        "step": -np.log(np.vecdot(predicted, after)) + terms,
        "place": np.vecdot(predicted, stats.norm.cdf(rows[["y"]], chain.means, chain.sds)),
        "path": paths[best.argmax()] // (len(best) // 2),
    }


def expected(model, idata, table):
    """Return the recursions (draw, row, ...) of a table that is sorted by individual and day."""
    found = [
        [recursions(model, draw, rows) for _, rows in table.groupby("id")]
        for draw in each_draw(idata)
    ]
    return {
        name: np.array([np.concatenate([one[name] for one in draw]) for draw in found])
        for name in found[0][0]
    }
