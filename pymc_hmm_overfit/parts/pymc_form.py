"""A model as PyMC sees it."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.distributions.emission import log_emission_table
from pymc_hmm_overfit.distributions.hidden_markov import HiddenMarkov
from pymc_hmm_overfit.limits import MAX_STATES
from pymc_hmm_overfit.ops.base import graph_lock
from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from pymc_hmm_overfit.ops.stationary import stationary_distribution
from pymc_hmm_overfit.parts.hmm import Hmm


def channel_coords(hmm: Hmm) -> dict[str, Any]:
    """Return the labels of the channels, in a form that files can hold."""
    channels = hmm.data.encoder.channels
    names = () if channels is None else ("channel", "other_channel")
    return {name: storable(pd.Index(channels)) for name in names}


@graph_lock()
def pymc_model(hmm: Hmm) -> pm.Model:
    """Return a new PyMC model with the same posterior, whose ``HiddenMarkov`` runs over the cells.

    Its ``time`` is the user's rows if these are the steps, and otherwise the steps' numbers.
    """
    data, coords = hmm.data, channel_coords(hmm)
    if (n_cells := len(hmm.histories)) > MAX_STATES:
        raise ValueError(
            f"This model has {n_cells} hidden cells; the limit in PyMC is {MAX_STATES}."
        )
    steps = np.arange(len(data.values))
    time = storable(data.time) if np.array_equal(data.rows, steps) else steps
    y = np.where(hmm.emission.scored, data.values, np.nan)
    y = np.where(hmm.emission.circular & (abs(y) > np.pi), (y + np.pi) % (2 * np.pi) - np.pi, y)
    with pm.Model(coords=hmm.coords | coords | {"time": time}, model=None) as model:
        chain, emission = _chain(hmm), hmm.emission.to_pymc(hmm.histories)
        y, dims = (y, ("time", "channel")) if coords else (y[:, 0], ("time",))
        known = data.known_states if n_cells == hmm.n_states else None
        HiddenMarkov("y", emission=emission, **chain, known_states=known, observed=y, dims=dims)
        if known is None and data.known_states is not None:
            pm.Potential("known_states", _log_chance_of_known_states(hmm, emission, y, chain))
    return model


def _log_chance_of_known_states(hmm: Hmm, emission: Any, y: Floats, chain: dict[str, Any]) -> Any:
    """Return it given ``y``. ``HiddenMarkov`` can be told of one cell, but not of a state's set."""
    table = log_emission_table([emission], pt.constant(y), per_state=False)
    ruled_out = hmm.restricted(np.zeros((1, len(y), len(hmm.histories))))[0]
    bounds = np.append(0, np.cumsum(chain.get("lengths", len(y))))
    arrays = pt.atleast_Nd(chain["transition"], n=3), chain["initial"], bounds
    forward = ForwardBackward(len(hmm.histories))
    return forward(table + ruled_out, *arrays)[0] - forward(table, *arrays)[0]


def _chain(hmm: Hmm) -> dict[str, Any]:
    """Add the chain's priors to the model in context, and return its arguments."""
    data, graph, n_cells = hmm.data, hmm.graph, len(hmm.histories)
    transition, initial = hmm.moves.to_pymc(), hmm.start.to_pymc()
    phases, varying = hmm.stays.to_pymc(hmm.n_states)[None], hmm.moves.varies
    if n_cells > hmm.n_states:
        if isinstance(initial, str):
            uniform = pt.full(hmm.n_states, 1 / hmm.n_states)
            initial = uniform if initial == "uniform" else stationary_distribution(transition)
        initial = hmm.first_cells(pt.atleast_Nd(initial, n=3), phases)[0]
        chances = hmm.stays.chances(phases, pt.atleast_Nd(transition, n=4), pt)[0]
        blank = pt.zeros((len(data.values) if varying else 1, n_cells, n_cells))
        transition = blank[:, graph.sources, graph.targets].inc(chances[:, graph.entries])
        transition = transition if varying else transition[0]
        initial = initial if hmm.start.varies else initial[0]
    arguments = {"transition": transition, "initial": initial, "lengths": data.lengths}
    if hmm.start.varies:  # one long sequence, which forgets its state at each start
        transition = pt.broadcast_to(transition, (len(data.values), n_cells, n_cells))
        restarts = transition[data.bounds[:-1]].set(initial[:, None])
        arguments = {"transition": restarts, "initial": initial[0]}
    return arguments | {"time_varying": varying or hmm.start.varies}
