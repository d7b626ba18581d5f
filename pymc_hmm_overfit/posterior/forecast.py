"""What comes after the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.families.categorical import pick_cells
from pymc_hmm_overfit.kernels.batches import FILTERED, probabilities
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.emissions import take_states
from pymc_hmm_overfit.posterior.future import FutureModel
from pymc_hmm_overfit.posterior.labels import align
from pymc_hmm_overfit.posterior.model_reader import ModelReader
from pymc_hmm_overfit.posterior.record import Draws, labelled
from pymc_hmm_overfit.validation import check_count


def forecast(
    idata: xr.DataTree,
    steps: int,
    *,
    future: Mapping[str, Any] | None = None,
    lags: Mapping[str, int] | None = None,
    sequence: int = -1,
    random_seed: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Continue the series once for each posterior draw, with the labels aligned.

    Parameters
    ----------
    idata : xarray.DataTree
    steps : int
        How far ahead to go.
    future : dict, optional
        For each ``pm.Data`` covariate, by name, its values at the next ``steps`` steps.
    lags : dict, optional
        For each ``pm.Data`` that holds the lagged series, by name, its lag. The forecast's own
        values are fed back into it.
    sequence : int, default -1
        Which sequence to continue, if there are several.
    random_seed : int or numpy.random.Generator, optional
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.Dataset
        ``y`` and ``state`` over (chain, draw, step), and ``probability`` (step, hidden_state),
        which is exact for each draw and not a count of the simulated states. ``step`` counts from
        1. If the data's index is regular, the coordinate ``time`` continues it.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.forecast(idata, 3)["time"].values
    array([1971, 1972, 1973])
    """
    draws, rng = read_draws(idata, model, var_name), np.random.default_rng(random_seed)
    check_result_size(len(draws), check_count("steps", steps), itemsize=8 * (2 + draws.n_states))
    span = draws.series.span(sequence)

    def last_laws(_: int, which: Ints) -> Floats:
        return probabilities(*draws.batch(which), FILTERED)[:, span.stop - 1].copy()

    laws = np.concatenate(draws.visit(last_laws))
    if draws.emissions.varies or callable(draws.transitions) or future or lags:
        if draws.problem is not None:
            raise ValueError(
                "A result of `fit` has no covariates, so it takes no `future` or `lags`."
            )
        reader = ModelReader.find(model, var_name, idata["posterior"])
        history = draws.series.values[span]
        series = span.start // reader.steps_shape[-1]
        later = FutureModel(reader, series, history, steps, future or {}, lags or {}, rng)
        memory = history[len(history) - max((lags or {}).values(), default=0) :]
        y, states, ahead = _step_by_step(later, laws, memory, steps, rng)
    else:
        y, states, ahead = _all_at_once(draws, laws, steps, rng)

    permutations, step_coords = align(draws), {"step": np.arange(1, steps + 1)}
    states = np.take_along_axis(np.argsort(permutations), states, axis=1)
    if draws.categories is not None:
        y = np.asarray(draws.categories)[y.astype(int)]
    elif draws.emissions.discrete.all():
        y = y.astype(np.int64)
    probability = take_states(ahead, permutations, 2).mean(axis=0)
    result = xr.Dataset(
        {
            "y": draws.per_draw(y, step_coords | draws.event_coords),
            "state": draws.per_draw(states, step_coords),
            "probability": labelled(
                probability, step_coords | {"hidden_state": draws.state_coords["state"]}
            ),
        }
    )
    time = _continued(draws.series.time[span], steps)
    return result if time is None else result.assign_coords(time=("step", time))


def _all_at_once(
    draws: Draws, laws: Floats, steps: int, rng: Generator
) -> tuple[Floats, Ints, Floats]:
    matrices, everyone = draws.matrices("This forecast"), np.arange(len(draws))
    states, ahead = [pick_cells(rng, laws)], [laws]
    for _ in range(steps):
        states.append(pick_cells(rng, matrices[everyone, states[-1]]))
        ahead.append(np.vecmat(ahead[-1], matrices))
    paths = np.stack(states[1:], axis=1)
    y = draws.emissions.simulate(rng, everyone, steps)[everyone[:, None], np.arange(steps), paths]
    return y, paths, np.stack(ahead[1:], axis=1)


def _step_by_step(
    later: FutureModel, laws: Floats, memory: Floats, steps: int, rng: Generator
) -> tuple[Floats, Ints, Floats]:
    y = np.empty((len(laws), len(memory) + steps, *memory.shape[1:]))
    y[:, : len(memory)] = memory
    paths = np.empty((len(laws), steps), np.int64)
    ahead = np.empty((len(laws), steps, laws.shape[1]))
    for draw, law in enumerate(laws):
        state = pick_cells(rng, law)
        for step in range(steps):
            matrix, emitted = later.step(draw, step, y[draw, : len(memory) + step])
            state, law = pick_cells(rng, matrix[state]), law @ matrix
            y[draw, len(memory) + step] = emitted[state]
            paths[draw, step] = state
            ahead[draw, step] = law
    return y[:, len(memory) :], paths, ahead


def _continued(time: pd.Index, steps: int) -> pd.Index | None:
    """Return the next labels of a regular index, and None for any other."""
    if isinstance(time, pd.PeriodIndex):
        return pd.period_range(time[-1], periods=steps + 1)[1:]
    if isinstance(time, pd.DatetimeIndex):
        frequency = pd.DatetimeIndex(time, freq="infer").freq
        return pd.date_range(time[-1], periods=steps + 1, freq=frequency)[1:] if frequency else None
    if time.dtype.kind not in "iuf" or len(time) < 2:
        return None
    gaps = np.diff(time)
    regular = gaps[0] > 0 and np.allclose(gaps, gaps[0], atol=0)
    return pd.Index(time[-1] + gaps[-1] * np.arange(1, steps + 1)) if regular else None
