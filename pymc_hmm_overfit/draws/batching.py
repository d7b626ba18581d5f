"""Work on many draws, a small batch at a time and on several threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from threading import Event
from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.draws.waiting import waiting
from pymc_hmm_overfit.kernels.jit import available_cores

N_PARTS = 4
"""Draws are shared out in this many parts on every machine, so that results do not depend on it."""
CELLS_PER_BATCH = 200_000
_MANY_CELLS = 3_000_000  # beyond this, each thread holds hundreds of megabytes


def threads_for(cells: int) -> int:
    """Return how many threads may each hold arrays of this size."""
    return min(N_PARTS if cells < _MANY_CELLS else 2, available_cores())


def in_batches(
    visitor: Callable[[int, Ints], Any], which: Ints, cells: int, n_threads: int
) -> list[Any]:
    """Return ``visitor(part, draws)`` for batches that cover ``which``; a draw takes ``cells``."""
    size, parts, ended = max(1, CELLS_PER_BATCH // cells), np.array_split(which, N_PARTS), Event()

    def visit_part(part: int) -> list[Any]:
        batches = (parts[part][i : i + size] for i in range(0, len(parts[part]), size))
        return [visitor(part, batch) for batch in batches if not ended.is_set()]

    with waiting("Going through the draws"), ThreadPoolExecutor(n_threads) as pool:
        try:
            return list(chain.from_iterable(pool.map(visit_part, range(N_PARTS))))
        finally:
            ended.set()  # so that Ctrl-C or an error need not wait for the other parts
