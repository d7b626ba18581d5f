"""The marginal likelihood, by sequential Monte Carlo from the prior to the posterior.

The particles start from the prior, which treats the states alike, so every labelling is covered.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.parts.hmm import Counts, Hmm
from pymc_hmm_overfit.samplers.tempering import Replicas

_SWEEPS_TO_THE_PRIOR = 60
_KEPT_SHARE = 0.9
"""The effective share of the particles that each rise in the power aims to keep."""
_MOVES = 2
_IMPOSSIBLE = -1e300


class Particles(Replicas):
    """A population under one power, which rises from zero to one."""

    def __init__(self, hmm: Hmm, size: int, rng: Generator) -> None:
        super().__init__(hmm, new_streams(rng, size), hmm.prior_centre(size))
        nothing = Counts(*(0 * counts for counts in hmm.count(self.parameters)))
        for _ in range(_SWEEPS_TO_THE_PRIOR):
            self.parameters = hmm.update(self.streams, self.parameters, nothing)
        self._replicas, self._powers = self.parameters, np.zeros(size)

    def _rise(self, tables: Floats, scores: Floats, step: float) -> tuple[Floats, float]:
        """Raise the power by at most ``step``; return the log weights, and the next step to try."""
        while True:
            powers = np.minimum(self._powers + step, 1)
            log_weights = np.nan_to_num(
                self._scores(self._replicas, tables, powers) - scores, nan=-np.inf
            )
            # No step is small enough to keep particles under which the data are impossible.
            alive = log_weights[log_weights > _IMPOSSIBLE]
            if not (len(alive) and step > 0):
                raise ValueError("The prior's draws make the data impossible. Use wider priors.")
            loss = np.log(len(alive) * (softmax(alive) ** 2).sum()) + 1e-12
            step *= float(np.clip(np.sqrt(-np.log(_KEPT_SHARE) / loss), 0.1, 3))
            if loss < -3 * np.log(_KEPT_SHARE):
                self._powers = powers
                return log_weights, step

    def log_evidence(self) -> float:
        """Run to the posterior, and return the estimate."""
        size, total, step = len(self._powers), 0.0, 1 / self.hmm.data.values.size
        tables, scores = self.hmm.emission.table(self._replicas.emission), np.zeros(size)
        while True:
            log_weights, step = self._rise(tables, scores, step)
            total += np.logaddexp.reduce(log_weights) - np.log(size)
            if self._powers[0] == 1:
                return total
            levels = (np.arange(size) + self._rng.random()) / size
            self._replicas = self._replicas.take(
                np.searchsorted(softmax(log_weights).cumsum()[:-1], levels)
            )
            for _ in range(_MOVES):
                tables, scores = self._move()
