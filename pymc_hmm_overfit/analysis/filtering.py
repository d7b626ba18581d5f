"""The forward recursion, taken up again from where it stopped.

Laws are kept as logarithms (draw, cell), so that a state which has become very unlikely can still
come back, as it can in one pass over all the data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.draws.batching import CELLS_PER_BATCH, N_PARTS
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels import sparse
from pymc_hmm_overfit.kernels.calls import clean

_TRUSTED = 1e-250


class Filtered(NamedTuple):
    """What some steps of one sequence give."""

    shares: Floats  # (step, state), averaged over the draws
    logs: Floats  # (draw, cell), at the last step
    log_likelihoods: Floats  # (draw,)


def _run(draws: Posterior, n_steps: int, arrays: Callable[[Ints], Any], held: int = 0) -> Filtered:
    """Filter ``arrays(which)``: tables and first laws over the cells, and the graph's entries."""
    graph, size = draws.hmm.graph, len(draws.hmm.graph.columns)
    totals, logs, values = [0.0] * N_PARTS, np.empty((len(draws), size)), np.empty(len(draws))
    cells, bounds = np.arange(size), np.array([0, n_steps])

    def run(part: int, which: Ints) -> None:
        tables, chances, first = map(clean, arrays(which))
        values[which], weights = sparse.messages(
            tables, cells, chances, first, bounds, graph.inward, False
        )
        if not np.isfinite(values[which]).all():
            raise ValueError("The values are impossible under some of the draws.")
        weights += tables
        logs[which] = weights[:, -1] - np.logaddexp.reduce(weights[:, -1], axis=1)[:, None]
        sparse.normalise(weights.reshape(-1, size))
        totals[part] += weights.sum(axis=0)

    per_draw = held or n_steps * (size + draws.hmm.moves.varies * int(graph.entries[-1]))
    if per_draw * len(draws) <= CELLS_PER_BATCH:  # threads would cost more than the work
        run(0, np.arange(len(draws)))
    else:
        draws.visit(run, cells=per_draw)
    return Filtered(draws.hmm.by_state(np.asarray(sum(totals)) / len(draws)), logs, values)


def from_start(draws: Posterior, sequence: int) -> Filtered:
    """Filter one sequence of the draws' own data."""
    span, columns = draws.data.span(sequence), draws.hmm.graph.columns

    def arrays(which: Ints) -> Any:
        found = draws.passes(which)
        chances = found.chances if found.chances.shape[1] == 1 else found.chances[:, span]
        first = found.initials[:, [sequence if found.initials.shape[1] > 1 else 0]]
        return found.tables[:, span].take(columns, axis=2), chances, first

    # A batch's tables span all sequences, so its size is set by those.
    return _run(draws, span.stop - span.start, arrays, draws.hmm.size)


def from_law(draws: Posterior, logs: Floats, data: Data, last: int) -> Filtered:
    """Filter the steps of one sequence after ``last``, at which the law was ``logs``."""
    hmm, steps = draws.hmm, draws.covariates.steps(data)

    def arrays(which: Ints) -> Any:
        tables, matrices = steps(which)
        tables = tables[:, last:].take(hmm.graph.columns, axis=2)
        tables[:, 0] = logs[which]  # from equal weights, this step arrives at that law
        matrices = matrices if matrices.shape[1] == 1 else matrices[:, last:]
        chances = hmm.stays.chances(draws.parameters.stays[which], matrices)
        return tables, chances, np.ones_like(tables[:, :1])

    found = _run(draws, len(data.values) - last, arrays)
    return found._replace(shares=found.shares[1:])


def one_step(logs: Floats, matrices: Floats, table: Floats) -> Filtered | None:
    """Take one step of a plain chain, or return None if it is impossible.

    ``matrices`` (state, next_state, draw) has the draws last, along which NumPy is fastest.
    """
    reached = np.einsum("id,ijd->jd", np.exp(logs.T), matrices)
    if reached.min() > _TRUSTED:
        weights = np.log(reached)
    else:
        with np.errstate(divide="ignore"):
            weights = np.logaddexp.reduce(logs.T[:, None] + np.log(matrices))
    weights += table.T
    if not np.isfinite(largest := weights.max(axis=0)).all():
        return None
    weights -= largest
    law = np.exp(weights)
    log_total = np.log(total := law.sum(axis=0))
    weights -= log_total
    return Filtered((law @ (1 / len(total) / total))[None], weights.T, largest + log_total)
