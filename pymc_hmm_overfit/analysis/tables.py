"""The parameters of a fit by name, as tables of medians and intervals."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.analysis.intervals import interval, read_ci_prob
from pymc_hmm_overfit.analysis.states import mean_dwell
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior

_SIMULATED_DRAWS, _SIMULATED_VALUES = 200, 1000
_POINTS = (10, 50, 90)
_COLUMNS = ["median", "lower", "upper"]
_UNSEEN = 0.01
"""A difference of this many posterior standard deviations is lost in the printed digits."""


def _entries(
    name: str, dims: tuple[str, ...], values: Any, labels: Mapping[Any, Any]
) -> Iterator[tuple[str, Floats]]:
    """Yield each entry along the last ``dims`` of ``values``, named as in ``cov[a, b]``."""
    sizes = values.shape[values.ndim - len(dims) :]
    axes = [np.asarray(labels.get(dim, range(size))) for dim, size in zip(dims, sizes, strict=True)]
    symmetric = len(dims) == 2 and sizes[0] == sizes[1] and np.allclose(values, values.mT, atol=0)
    is_move = dims[:2] == ("state", "next_state")
    for index in product(*map(range, sizes)):
        own, where = values[..., *index], [str(x[i]) for x, i in zip(axes, index, strict=True)]
        if is_move:
            where[:2] = [" -> ".join(where[:2])]
        if own.any() if is_move else not (symmetric and index[0] > index[1]):
            yield name + f"[{', '.join(where)}]" * bool(where), own


def _without_repeats(entries: dict[str, Floats]) -> dict[str, Floats]:
    """Drop each intercept that equals its parameter, as it does if the covariates average zero."""

    def repeats(name: str, values: Floats) -> bool:
        parameter = name.removesuffix("_Intercept")
        channel, _, rest = parameter.rpartition("_")
        twin = entries.get(parameter, entries.get(f"{rest}[{channel}]"))
        if parameter == name or twin is None:
            return False
        return bool((np.abs(values - twin) <= _UNSEEN * twin.std(axis=0)).all())

    return {name: values for name, values in entries.items() if not repeats(name, values)}


def _simulated_points(draws: Posterior) -> dict[str, Floats]:
    """Return quantiles (draw, state) of each channel that holds magnitudes."""
    which = draws.spread(_SIMULATED_DRAWS)
    try:
        values = draws.sample(np.random.default_rng(0), which, _SIMULATED_VALUES)
    except NotImplementedError:  # a CustomDist may have only a density
        return {}
    quantiles, found = np.quantile(values, np.divide(_POINTS, 100), axis=1), {}
    for column, channel in enumerate(draws.event_coords.get("channel", [None])):
        if draws.categories(column) is None and not draws.emission.circular[column]:
            for share, quantile in zip(_POINTS, quantiles[..., column], strict=True):
                found[f"{share}% point" + f"[{channel}]" * (channel is not None)] = quantile
    return found


def _of_the_chain(draws: Posterior) -> dict[str, Floats]:
    """Return what the chain says of each state, as (draw, state)."""
    found = {"share of time": draws.occupancy, "dwell time": mean_dwell(draws.typical_matrices)}
    is_learnt = draws.options and draws.options.initial == "estimated" and draws.n_states > 1
    return found | {"share of starts": draws.initial} if is_learnt else found


def parameter_tables(
    draws: Posterior, labels: Mapping[Any, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return what each state has to itself, by state and quantity, and all other parameters.

    The draws are aligned, and ``labels`` are those of the dimensions of their variables.
    """
    names, own, others = draws.state_coords["state"], dict[str, Floats](), dict[str, Floats]()
    labels = {**labels, "state": names, "next_state": names}
    of_the_start = draws.hmm.start.shown(draws.parameters.start)
    for name, (dims, values) in draws.shown().items():
        # Only differences between states reach the likelihood, but a spread is no coefficient.
        if name in of_the_start and not name.endswith("_sigma"):
            values = values - values[:, :1]
        if dims[:1] == ("state",) and dims[1:2] != ("next_state",):
            own.update(_entries(name, dims[1:], values, labels))
        else:
            others.update(_entries(name, dims, values, labels))
    own, others = _without_repeats(own), _without_repeats(others)
    if (draws.emission.flexible or not own) and not draws.emission.varies:
        own |= _simulated_points(draws)
    angles = bool(draws.emission.circular.any())
    rows = [interval(values, angles=angles) for values in own.values()]
    of_the_chain = _of_the_chain(draws)
    rows += map(interval, of_the_chain.values())
    index = pd.MultiIndex.from_product([names, [*own, *of_the_chain]], names=["state", "quantity"])
    tables = (
        pd.DataFrame(np.transpose(rows, (2, 0, 1)).reshape(-1, 3), index, _COLUMNS),
        pd.DataFrame([interval(x, angles=angles) for x in others.values()], [*others], _COLUMNS),
    )
    for table in tables:
        table.attrs["ci_prob"] = read_ci_prob(None)
    return tables
