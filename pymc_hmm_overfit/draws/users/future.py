"""A user's model beyond the end of its data, one step at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.graph.traversal import ancestors

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.distributions.emission import log_emission_table
from pymc_hmm_overfit.distributions.random_variable import stack_states
from pymc_hmm_overfit.draws.users.reader import Reader
from pymc_hmm_overfit.validation import check_count, refuse_where

_CHECKED_STEPS = 7


class FutureModel:
    """Gives each draw's transition matrix and random emissions at a future step of one series."""

    def __init__(
        self,
        reader: Reader,
        series: int,
        history: Floats,
        steps: int,
        future: Mapping[str, Any],
        lags: Mapping[str, int],
        rng: Generator,
    ) -> None:
        emissions = reader.emission
        self._layout, self._lags, self._series = emissions.layout, lags, series
        self._batch, self._event = (
            reader.steps_shape[:-1],
            reader.y.shape[len(reader.steps_shape) :],
        )
        table = stack_states(emissions.sized(1, self._batch), self._layout, len(self._event))
        outputs = [reader.chain.transition, table]

        used = set(ancestors(outputs, blockers=reader.model.basic_RVs))
        containers = {data.name: data for data in reader.model.data_vars if data in used}
        n_steps = reader.steps_shape[-1]
        if unknown := {*future, *lags} - {*containers}:
            raise ValueError(f"{sorted(unknown)} are not pm.Data that this series depends on.")
        needed = {name for name, data in containers.items() if n_steps in data.get_value().shape}
        if missing := needed - {*future, *lags}:
            raise ValueError(
                f"A forecast needs the future of {sorted(missing)}. Pass their next {steps} values "
                "as `future={name: values}`, or `lags={name: 1}` for one that is the lagged series."
            )
        self._future = {
            name: _by_step(name, values, containers[name].get_value().shape, n_steps, steps)
            for name, values in future.items()
        }
        for name, lag in lags.items():
            if check_count(f"lags[{name!r}]", lag) > len(history) or np.isnan(history[-lag:]).any():
                raise ValueError(f"The lag in {name!r} needs the last {lag} observations.")
        self._blanks = {name: containers[name].type() for name in [*future, *lags]}
        replaced = {containers[name]: blank for name, blank in self._blanks.items()}
        evaluator = replace(reader.evaluator, observed={**reader.evaluator.observed, **replaced})
        with _for_one_step():
            self._evaluate = evaluator.at_one_draw(outputs, list(self._blanks.values()), rng)
        self._check_stepwise(reader, evaluator, {name: containers[name] for name in self._blanks})

    def _check_stepwise(self, reader: Reader, evaluator: Any, containers: dict[str, Any]) -> None:
        """Verify, on the data, that a step's parameters follow from its own covariates alone."""
        emission, n_steps, time = reader.emission, reader.steps_shape[-1], len(self._batch)
        y = pt.tensor(shape=(*self._batch, 1, *self._event))
        with _for_one_step():
            table = log_emission_table(emission.sized(1, self._batch), y, self._layout.per_state)
            outputs = [reader.chain.transition, table]
            alone = evaluator.at_one_draw(outputs, [y, *self._blanks.values()])
        matrices = reader.evaluator.at_one_draw(reader.chain.transition)(0)
        tables = emission.table_of(0).reshape(*reader.steps_shape, -1)
        values = [data.get_value() for data in containers.values()]
        for step in np.unique(np.linspace(0, n_steps - 1, _CHECKED_STEPS).astype(int)):
            own = (
                x.take([step], x.shape.index(n_steps)) if n_steps in x.shape else x for x in values
            )
            with _for_one_step():
                matrix, row = alone(0, reader.y.take([step], time), *own)
            if matrix.shape[-3] > 1 or row.shape[-2] > 1:
                raise ValueError(FIXED_COVARIATES)
            same = np.allclose(matrix, matrices.take([step], -3, mode="clip"))
            if not (same and np.allclose(row, tables.take([step], time))):
                raise ValueError(
                    "A step's parameters depend on other steps' covariates, as through `x.mean()` "
                    "or a cumulative sum, so they cannot be continued. Do that arithmetic before "
                    "the covariate goes into pm.Data."
                )

    def step(self, draw: int, ahead: int, past: Floats) -> tuple[Floats, Floats]:
        """Return the matrix and one emission per state, given the series up to this step."""
        values = {name: by_step[ahead] for name, by_step in self._future.items()}
        for name, lag in self._lags.items():
            values[name] = np.broadcast_to(
                past[-lag].reshape(self._event), (*self._batch, 1, *self._event)
            )
        inputs = [np.array(values[name], dtype=blank.dtype) for name, blank in self._blanks.items()]
        n_states = self._layout.n_states
        matrix, table = self._evaluate(draw, *inputs)
        matrix = np.broadcast_to(matrix, (*self._batch, 1, n_states, n_states))
        return (
            matrix.reshape(-1, n_states, n_states)[self._series],
            table.reshape(-1, n_states, *(self._event or (1,)))[self._series],
        )


FIXED_COVARIATES = (
    "This model changes with time through arrays that a forecast cannot extend. Hold each "
    "covariate in pm.Data, and pass its next values as `future={name: values}`."
)


@contextmanager
def _for_one_step() -> Iterator[None]:
    """Explain the shape errors of a graph that holds arrays as long as the data."""
    try:
        yield
    except (ValueError, AssertionError) as error:
        raise ValueError(FIXED_COVARIATES) from error


def _by_step(
    name: str, given: Any, shape: tuple[int, ...], n_steps: int, steps: int
) -> list[Floats]:
    """Split a covariate's future along its time axis, keeping that axis."""
    values = as_floats(given)
    refuse_where(np.isnan(values), values, f"future[{name!r}] cannot have missing values")
    if n_steps not in shape:
        return [values] * steps
    axis = shape.index(n_steps)
    if values.shape != (wanted := (*shape[:axis], steps, *shape[axis + 1 :])):
        raise ValueError(f"future[{name!r}] must have shape {wanted}, not {values.shape}.")
    return np.split(values, steps, axis=axis)
