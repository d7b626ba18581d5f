"""A filter that takes new observations as they come."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import softmax

from pymc_hmm_overfit.analysis.filtering import from_law, from_start, one_step
from pymc_hmm_overfit.analysis.forecast import continue_from
from pymc_hmm_overfit.analysis.tails import KEPT_STEPS, End, piece_of, read_steps
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.labels import coordinate
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.validation import check_count

_BLOCK = 256
"""Plain numbers get their labels, and join the kept steps, this many at a time."""
_FEWEST_EFFECTIVE = 0.1
_NUMBERS = float, int, np.floating, np.integer


class Online:
    """The filter that :func:`online` returns. It can be pickled.

    Attributes
    ----------
    log_weights : ndarray, shape (draw,)
        Each draw's log-likelihood of the new data. They are tracked, but never applied.
    """

    def __init__(self, idata: xr.DataTree, sequence: int, model: Any, var_name: Any) -> None:
        groups = {"posterior", "observed_data", "constant_data"} & set(idata.children)
        self._draws = draws = read_aligned(idata, model, var_name)
        model = None if draws.options else model or pm.Model.get_context()
        self._source = xr.DataTree.from_dict({k: idata[k].dataset for k in groups}), model, var_name
        self._ends: dict[Any, End] = {}
        self._usual = draws.data.identities[draws.data.sequence_of[draws.data.span(sequence).start]]
        self.log_weights = np.zeros(len(draws))
        self._end_of(self._usual)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out compiled code. Only cloudpickle can hold a PyMC model."""
        kept = {k: vars(self)[k] for k in ("_ends", "_usual", "log_weights")}
        return kept | {"_source": cloudpickle.dumps(self._source)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _source=pickle.loads(state["_source"]))
        self._draws = read_aligned(*self._source)

    def __repr__(self) -> str:
        return (
            f"<Online filter of {self._draws.n_states} states: the new data leave "
            f"{self.effective_draws:,.0f} of {len(self._draws):,} draws effective"
            f"{', so a refit is due' * self.refit_due}>"
        )

    @property
    def effective_draws(self) -> float:
        """How many draws would be left, in effect, if they were weighted by the new data."""
        return float(1 / (softmax(self.log_weights) ** 2).sum())

    @property
    def refit_due(self) -> bool:
        """Whether that is under a tenth: the new data would then move the posterior."""
        return self.effective_draws < _FEWEST_EFFECTIVE * len(self._draws)

    @property
    def score(self) -> float:
        """The log predictive density of all new data, as from :func:`score` with ``continues``."""
        return float(np.logaddexp.reduce(self.log_weights) - np.log(len(self._draws)))

    def _end_of(self, individual: Any) -> End | None:
        """Return where a sequence stands, or None if it has not begun."""
        draws, data = self._draws, self._draws.covariates.data
        if individual not in self._ends and individual in data.identities:
            sequence = data.identities.get_loc(individual)
            alone = data.individuals is not None  # then the others need not be filtered too
            own = draws.on(piece_of(data, sequence)) if alone else draws
            logs = from_start(own, 0 if alone else sequence).logs
            self._ends[individual] = self._end(data, sequence, logs)
        return self._ends.get(individual)

    def _end(self, data: Data, sequence: int, logs: Floats) -> End:
        tail = piece_of(data, sequence, max(KEPT_STEPS, self._draws.hmm.n_past))
        return End(tail, logs, int(data.lengths[sequence]))

    @cached_property
    def _plain(self) -> tuple[Floats, Any] | None:
        """The matrices (state, next_state, draw) and the densities, if a number makes a step."""
        draws, hmm = self._draws, self._draws.hmm
        if hmm.emission.varies or hmm.moves.varies or not hmm.graph.is_complete:
            return None
        if draws.event_coords or draws.categories() is not None or hmm.data.encoder.covariates:
            return None
        matrices = draws.typical_matrices.transpose(1, 2, 0).copy()
        return matrices, hmm.emission.fixed(draws.parameters.emission)

    def _result(self, shares: Floats, time: pd.Index, individuals: Any) -> xr.DataArray:
        coords = {"time": coordinate(time)} | self._draws.state_coords
        if self._draws.data.individuals is not None:
            coords["individual"] = "time", np.resize(individuals, len(time))
        return xr.DataArray(shares, coords, ("time", "state"), "filtered")

    def _quick_update(self, value: Any) -> xr.DataArray | None:
        """Take a plain number. Anything else, or one to be refused, gives None."""
        if not isinstance(value, _NUMBERS) or self._plain is None:
            return None
        (matrices, tables_at), end = self._plain, self._ends[self._usual]
        if np.isinf(value) or (self._draws.emission.discrete[0] and (value < 0 or value % 1 > 0)):
            return None
        found = one_step(end.logs, matrices, tables_at(np.array([[value]], float))[:, 0])
        if found is None:
            return None
        if len(end.waiting) == _BLOCK:
            end.catch_up()
        if end.blank is None:  # labelling a result costs far more than slicing one
            shares, whose = np.zeros((_BLOCK, len(matrices))), storable(end.tail.identities)
            end.blank = self._result(shares, end.later_labels(_BLOCK), whose)
        result = end.blank.isel(time=slice(len(end.waiting), len(end.waiting) + 1))
        result.data, end.logs = found.shares, found.logs
        end.waiting.append(float(value))
        self.log_weights = self.log_weights + found.log_likelihoods
        return result

    def update(self, values: Any) -> xr.DataArray:
        """Take the next observations, and return the filtered probabilities of their states.

        Parameters
        ----------
        values
            One value, one row as a dict or a vector, or many in the training data's form, with any
            covariates. NaN is a step without an observation, and times show gaps. Rows that name
            their individual go on from its own end, or start afresh if it is new.

        Returns
        -------
        xarray.DataArray, shape (time, state)
            Values without labels continue those of the data. If they are refused, the filter stays
            as it was.
        """
        if (quick := self._quick_update(values)) is not None:
            return quick
        draws, new = self._draws, read_steps(self._draws.covariates.data.encoder, values)
        if new.individuals is None or draws.data.individuals is None:
            new = self._ends[self._usual].adopt(new)
        ends, weights = {}, self.log_weights.copy()
        shares = np.empty((len(new.values), draws.n_states))
        for sequence, individual in enumerate(new.identities):
            piece, end = piece_of(new, sequence), self._end_of(individual)
            if end is None:
                found = from_start(draws.on(piece), 0)
                ends[individual] = self._end(piece, 0, found.logs)
            else:
                end.catch_up()
                past = piece_of(end.tail, 0, max(draws.hmm.n_past, 1))
                found = from_law(draws, end.logs, past.followed_by(piece), len(past.values) - 1)
                ends[individual] = replace(end, logs=found.logs, waiting=[])
                ends[individual].append(piece)
            shares[new.span(sequence)] = found.shares[-len(piece.values) :]
            weights += found.log_likelihoods
        self._ends.update(ends)
        self.log_weights = weights
        return self._result(shares[new.rows], new.time, new.row_coords["individual"][1])

    def forecast(
        self,
        steps: int,
        *,
        future: Any = None,
        lags: Mapping[str, int] | None = None,
        individual: Any = None,
        random_seed: Any = None,
    ) -> xr.Dataset:
        """Return what :func:`forecast` would, from where the filter stands.

        ``individual`` is by default that of the filter's ``sequence``.
        """
        if (end := self._end_of(self._usual if individual is None else individual)) is None:
            raise ValueError(f"No data have been seen for the individual {individual!r}.")
        check_result_size(
            len(self._draws), check_count("steps", steps), 8 * (1 + end.tail.values.shape[1])
        )
        end.catch_up()
        draws: Posterior = replace(self._draws, hmm=self._draws.covariates.on(end.tail))
        rng = np.random.default_rng(random_seed)
        return continue_from(draws, np.exp(end.logs), 0, steps, future, lags or {}, rng)


def online(
    idata: xr.DataTree,
    *,
    sequence: int = -1,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> Online:
    """Return a filter that stands at the end of the data, with the labels aligned.

    Each step takes the same time and memory, and the probabilities equal the filtered ones of
    :func:`state_probabilities` on all the data together. New data do **not** reweight the draws:
    the parameters stay those of the fit, and ``refit_due`` tells when that no longer suffices.

    Parameters
    ----------
    idata : xarray.DataTree
    sequence : int, default -1
        The sequence that values continue if they name no individual.
    model, var_name : optional
        As for :func:`order_posterior`. A covariate in ``pm.Data`` comes as a column of that name.

    Returns
    -------
    Online

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.online(idata).update(800.0).round(1).to_pandas()  # doctest: +NORMALIZE_WHITESPACE
    state    0    1
    time
    1971   1.0  0.0
    """
    return Online(idata, sequence, model, var_name)
