"""How long a stay lasts. A stay passes through phases, which are nodes of the hidden chain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.kernels.passes import Graph
from pymc_hmm_overfit.kernels.random import gammas, uniforms
from pymc_hmm_overfit.parts.categorical import dirichlet_log_evidence
from pymc_hmm_overfit.parts.emission import Refit, Variables


class Geometric:
    """One phase, so a Markov chain. ``theta`` (draw, phase, state) is all ones."""

    n_phases = 1
    moves_name = "transition"
    coords: Mapping[str, Any] = {}

    def graph(self, n_states: int) -> Graph:
        """Return the moves between nodes, which are numbered by state and then by phase."""
        return Graph.complete(n_states)

    def chances(self, theta: Any, matrices: Any, xp: Any = np) -> Any:
        """Return the graph's entries (draw, 1 or step, entry). ``xp`` is NumPy or ``pt``."""
        return matrices.reshape((matrices.shape[0], matrices.shape[1], -1))

    def lump(
        self, theta: Floats, matrices: Floats, used: Floats, streams: Streams | None
    ) -> tuple[Floats, Any]:
        """Turn the use of each entry into counts of moves, and of the first phases of stays."""
        return used.reshape(matrices.shape), 0.0

    def equivalent(self, theta: Any, matrix: Any, n_states: int) -> Any:
        """Return Markov matrices (..., state, next_state) with the same jumps and mean stays."""
        return matrix

    def update(self, streams: Streams, theta: Floats, counts: Floats) -> Floats:
        """Return a draw, given ``counts`` in the shape of ``theta``."""
        return theta

    def refit(self, theta: Floats, counts: Floats) -> Refit:
        """Return the fit to the counts."""
        return Refit(np.ones(counts.shape), 0.0)

    def variables(self, theta: Floats, matrix: Floats) -> Variables:
        """Return the variables of the PyMC model."""
        return {}

    def pack(self, values: Mapping[str, Floats], n_draws: int, n_states: int) -> Floats:
        """Undo ``variables``."""
        return np.ones((n_draws, 1, n_states))

    def to_pymc(self, n_states: int) -> Any:
        """Add the prior to the model in context, and return one draw's ``theta``."""
        return pt.ones((1, n_states))


class NegativeBinomial(Geometric):
    """A stay is 1 to 5 geometric phases in a row, so its length is negative binomial.

    ``theta`` holds the chance of each number of phases, which has a flat prior. A phase ends when
    the matrix of moves says to leave; only after the last is its choice of state followed.
    """

    n_phases = 5
    moves_name = "phase_transition"
    coords: Mapping[str, Any] = {"n_phases": np.arange(1, n_phases + 1)}

    def graph(self, n_states: int) -> Graph:
        nodes = np.arange(n_states * self.n_phases)
        state, inner = nodes // self.n_phases, nodes[nodes % self.n_phases > 0]
        return Graph(
            np.concatenate([nodes, inner, nodes[:: self.n_phases].repeat(len(nodes))]),
            np.concatenate([nodes, inner - 1, np.tile(nodes, n_states)]),
            np.r_[state, n_states + state[inner], 2 * n_states + np.arange(n_states * len(nodes))],
            state,
        )

    def chances(self, theta: Any, matrices: Any, xp: Any = np) -> Any:
        stays = xp.eye(theta.shape[2])
        jumps = (matrices * (1 - stays))[..., None] * theta.mT[:, None, None]
        flat = jumps.reshape((matrices.shape[0], matrices.shape[1], -1))
        return xp.concatenate([(matrices * stays).sum(3), jumps.sum((3, 4)), flat], axis=2)

    def lump(
        self, theta: Floats, matrices: Floats, used: Floats, streams: Streams | None
    ) -> tuple[Floats, Any]:
        stays = np.eye(size := theta.shape[2])
        jumps = used[..., 2 * size :].reshape(*matrices.shape, self.n_phases)
        moves, ended = (
            jumps.sum(axis=4) + used[..., :size, None] * stays,
            used[..., size : 2 * size],
        )
        choices = matrices * (1 - stays)
        choices /= choices.sum(axis=3, keepdims=True) + 1e-300
        # A phase that is not the last ignores its choice of state, so that is filled in.
        if streams is None:
            moves += ended[..., None] * choices
        else:
            for draw, own in enumerate(moves.reshape(len(moves), -1, size)):
                events = np.arange(len(own)).repeat(ended[draw].astype(int).ravel())
                levels = uniforms(streams[draw : draw + 1], len(events)).T * (1 - 1e-12)
                cumulative = choices[draw].reshape(-1, size)[events].cumsum(axis=1)
                np.add.at(own, (events, (cumulative <= levels).sum(axis=1)), 1)
        return moves, jumps.sum(axis=(1, 2)).mT

    def equivalent(self, theta: Any, matrix: Any, n_states: int) -> Any:
        pace = 1 / (theta * self.coords["n_phases"][:, None]).sum(axis=-2)[..., None]
        return matrix * pace + (1 - pace) * np.eye(n_states)

    def update(self, streams: Streams, theta: Floats, counts: Floats) -> Floats:
        weights = gammas(streams, counts + 1)
        return weights / weights.sum(axis=1, keepdims=True)

    def refit(self, theta: Floats, counts: Floats) -> Refit:
        theta = (counts + 0.1) / (counts + 0.1).sum(axis=1, keepdims=True)
        evidence = dirichlet_log_evidence(counts.mT, np.ones(self.n_phases))
        return Refit(theta, evidence - (counts * np.log(theta)).sum(axis=(1, 2)))

    def variables(self, theta: Floats, matrix: Floats) -> Variables:
        return {
            "phases": (("state", "n_phases"), theta.mT),
            "transition": (("state", "next_state"), self.equivalent(theta, matrix, theta.shape[2])),
        }

    def pack(self, values: Mapping[str, Floats], n_draws: int, n_states: int) -> Floats:
        return values["phases"].mT

    def to_pymc(self, n_states: int) -> Any:
        theta = pm.Dirichlet("phases", np.ones(self.n_phases), dims=("state", "n_phases")).T
        matrix = self.equivalent(theta, pm.modelcontext(None)[self.moves_name], n_states)
        pm.Deterministic("transition", matrix, dims=("state", "next_state"))
        return theta


STAYS = {"geometric": Geometric(), "negative_binomial": NegativeBinomial()}
