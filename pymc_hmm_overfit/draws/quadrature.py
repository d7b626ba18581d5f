"""Integration over a scalar observation, on a grid that follows the emission laws' own mass."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels.cells import cell_masses

_GRID_DRAWS = 32
_NODES_PER_STATE = 256


class Grid(NamedTuple):
    """Nodes in increasing order, and the logarithm of the width that each stands for."""

    nodes: Floats
    log_widths: Floats

    def masses(self, tables: Floats) -> Floats:
        """Turn log densities at the nodes (draw, node, state) into probabilities of their cells."""
        return cell_masses(tables, self.log_widths)


def grid_through(samples: Floats, n_nodes: int, discrete: bool) -> Grid:
    """Return cells that hold equal shares of the samples, made finer where the samples thin out."""
    values = np.sort(samples[np.isfinite(samples)], axis=None)
    edges = np.unique(values[np.linspace(0, len(values) - 1, n_nodes + 1).astype(int)])
    if discrete and edges[-1] - edges[0] < n_nodes:
        nodes = np.arange(edges[0], edges[-1] + 1)
        return Grid(nodes, np.zeros(len(nodes)))
    # A cell much wider than its neighbour spans a tail or a gap, where its midpoint says little.
    widths = np.diff(edges)
    padded = np.pad(widths, 1, mode="edge")
    wide = np.flatnonzero(widths > 1.5 * np.minimum(padded[:-2], padded[2:]))
    wide = wide[np.argsort(-widths[wide] / np.minimum(padded[wide], padded[wide + 2]))[:32]]
    cuts = 0.5 ** np.arange(1, 11)
    inner = edges[wide, None] + widths[wide, None] * np.concatenate([cuts, 1 - cuts])
    edges = np.union1d(edges, inner)
    if not discrete:
        return Grid((edges[:-1] + edges[1:]) / 2, np.log(np.diff(edges)))
    edges = np.union1d(np.round(edges), np.round(edges) + 1)
    return Grid(np.floor((edges[:-1] + edges[1:] - 1) / 2), np.log(np.diff(edges)))


def typical_values(draws: Posterior, per_state: int) -> Floats:
    """Return about ``per_state`` random observations from each state, over several draws."""
    which = draws.spread(_GRID_DRAWS)
    return draws.sample(np.random.default_rng(0), which, per_state // len(which))


def expectations(draws: Posterior, function: Callable[[Floats], Floats]) -> Floats:
    """Return the mean of ``function(y)`` in each state, as (draw, state)."""
    draws.require_fixed_emissions("The mean of a function")
    if draws.event_coords:
        raise ValueError("The mean of a function needs scalar observations.")
    samples = typical_values(draws, 16 * _NODES_PER_STATE)
    grid = grid_through(samples, _NODES_PER_STATE * draws.n_states, draws.emission.discrete[0])
    heights = np.asarray(function(grid.nodes), dtype=float)

    def means(_: int, which: Ints) -> Floats:
        return heights @ grid.masses(draws.tables_at(which, grid.nodes))

    return np.concatenate(draws.visit(means, cells=len(heights) * draws.n_states))
