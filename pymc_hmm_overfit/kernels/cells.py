"""What each state gives to the nodes of a grid, and to the cells around them."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import kernel
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for, load, store


@kernel
def _cell_masses(tables: Floats, log_widths: Floats, lanes: Lanes) -> Floats:
    zero, masses = simd.full(lanes, 0.0), np.empty(tables.shape)
    for i in range(len(tables)):
        best, total = zero - 1e300, zero + 1e-300
        for node in range(len(log_widths)):
            log_mass = simd.minimum(load(tables, (i, node), zero), 1e300) + log_widths[node]
            store(masses, (i, node), log_mass)
            best = simd.maximum(log_mass, best)
        for node in range(len(log_widths)):
            mass = simd.exp(load(masses, (i, node), best) - best)
            store(masses, (i, node), mass)
            total += mass
        for node in range(len(log_widths)):
            store(masses, (i, node), load(masses, (i, node), zero) * (1.0 / total))
    return masses


@kernel
def _gathered(masses: Floats, weights: Floats, n_cells: int, lanes: Lanes) -> Floats:
    zero = previous = anchor = simd.full(lanes, 0.0)
    weight, previous_mass = load(weights, (), zero), 0.0
    blocks = np.zeros((len(masses) // len(lanes) + 1, len(lanes)))
    costs, forced = blocks.reshape(-1), np.zeros(len(masses), np.bool_)
    for node in range(len(masses)):
        weighted = load(masses, node, zero) * weight
        mass = simd.total(weighted)
        shares = weighted * (1 / (mass + 1e-300))
        change = simd.total(simd.maximum(shares - previous, previous - shares))
        costs[node] = min(mass, previous_mass) * change**2 + 1e-27 * mass**3
        # Across a gap the shares change where there is no mass, which costs nothing above.
        if simd.any_above(shares - anchor, 0.5):
            forced[node], anchor = True, shares
        previous, previous_mass = shares, mass
    for block in range(len(blocks)):  # cube roots, a vector at a time
        store(blocks, block, simd.exp(simd.log(load(blocks, block, zero)) * (1 / 3)))
    joined, budget = np.empty(masses.shape), costs.sum() / n_cells
    cell, spent, total = 0, 0.0, zero
    for node in range(len(masses)):
        spent += costs[node]
        if node > 0 and (spent >= budget or forced[node]):
            cell, spent, total = cell + 1, spent % budget, zero
        total += load(masses, node, zero)
        store(joined, cell, total)
    return joined[: cell + 1]


def cell_masses(tables: Floats, log_widths: Floats) -> Floats:
    """Turn log densities at the nodes (draw, node, state) into probabilities of their cells."""
    return _cell_masses(tables, log_widths, lanes_for(tables.shape[2]))


def gathered(masses: Floats, weights: Floats, n_cells: int) -> Floats:
    """Join neighbouring cells into about ``n_cells``, kept fine where the states' shares change.

    Joining loses only where the difference of two laws changes sign inside a cell, and these
    widths make that loss about equal everywhere.
    """
    return _gathered(masses, weights, n_cells, lanes_for(masses.shape[1]))
