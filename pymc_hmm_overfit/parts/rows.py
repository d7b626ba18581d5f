"""Rows of probabilities that are constant in time: a transition matrix, or the first state's law.

Here ``theta`` is (draw, row, source, state), and its first row holds the probabilities. Their
``counts`` are (draw, 1 or occasion, source, state), where an occasion is a step or a sequence.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels.conjugate import update_rows
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.parts.categorical import dirichlet_log_evidence
from pymc_hmm_overfit.parts.emission import Refit, Variables
from pymc_hmm_overfit.priors.transition import TransitionPrior

MATRIX, VECTOR = ("state", "next_state"), ("state",)
_PSEUDO_COUNT = 0.1
"""Added to each expected number of moves, so that no move becomes impossible for good."""
_STICKINESS = np.array([0.0, 10.0, 50.0])
"""The reference prior on transitions is an even mixture of flat rows with these extra stays."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that are independent under a prior of Dirichlet form."""

    name: str
    dims: tuple[str, ...]
    prior: TransitionPrior

    varies = False
    follows_moves = False
    """Whether this is the stationary law of the transitions."""
    n_past = 0
    """How many earlier values of the data the probabilities depend on."""

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.prior.concentration.shape[1]

    def on(self, data: Data) -> Self:
        """Return the same part for other data."""
        return self

    def estimated(self, n_states: int) -> "Rows":
        """Return the part that scores a fit of this order, with the same moves forbidden."""
        allowed = self.prior.concentration[:n_states, :n_states] > 0
        return replace(self, prior=TransitionPrior(allowed.astype(float)))

    def chances(self, theta: Floats, matrices: Any = None) -> Floats:
        """Return the probabilities (draw, 1 or occasion, source, state)."""
        return theta

    def average(self, theta: Floats) -> Floats:
        """Return the probabilities (draw, source, state), averaged over time if they change."""
        return theta[:, 0]

    def ahead(self, theta: Floats, windows: Data) -> Floats:
        """Return (draw, source, state) at the last step of each draw's own sequence."""
        return theta[:, 0]

    def start(self) -> Floats:
        """Return a valid (row, source, state)."""
        allowed = self.prior.concentration > 0
        return (allowed / allowed.sum(axis=1, keepdims=True))[None]

    def update(self, streams: Streams, theta: Floats, counts: Floats, firsts: Floats) -> Floats:
        """Return the next draw. ``firsts`` (draw, state or none) start from the stationary law."""
        theta, prior = theta.copy(), self.prior
        totals = prior.concentration + (
            counts[:, 0] if counts.shape[1] == 1 else counts.sum(axis=1)
        )
        update_rows(
            streams, theta.reshape(totals.shape), totals, prior.barrier, prior.lower, firsts
        )
        return theta

    def refit(self, theta: Floats, counts: Floats) -> Refit:
        """Return the fit, scored under the reference prior and not this part's own."""
        allowed = self.prior.concentration > 0
        totals, is_matrix = counts.sum(axis=1) * allowed, self.dims == MATRIX
        fit = totals + allowed * (_PSEUDO_COUNT if is_matrix else 1.0)
        fit /= fit.sum(axis=2, keepdims=True)
        stays = (
            _STICKINESS[:, None, None] * np.eye(self.n_states) if is_matrix else np.zeros((1, 1, 1))
        )
        by_prior = dirichlet_log_evidence(totals[:, None], (1 + stays) * allowed)
        evidence = np.logaddexp.reduce(by_prior, axis=1) - np.log(len(stays))
        return Refit(fit[:, None], evidence - xlogy(totals, fit).sum(axis=(1, 2)))

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters, other than ``prior``."""
        return {}

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of this part's own dimensions."""
        return {}

    def variables(self, theta: Floats) -> Variables:
        """Return the variables of the PyMC model."""
        found: Variables = {
            self.name: (self.dims, theta[:, 0, 0] if self.dims == VECTOR else theta[:, 0])
        }
        for state, row in enumerate(self.prior.concentration):
            if not self.prior.concentration.all() and np.count_nonzero(row) > 1:
                name = f"{self.name}_from_{state}"
                found[name] = (f"{name}_dim_0",), theta[:, 0, state, row > 0]
        return found

    def shown(self, theta: Floats) -> Variables:
        """Return the coefficients that a person wants to see."""
        return {}

    def pack(self, values: Mapping[str, Floats], n_draws: int) -> Floats:
        """Undo ``variables``."""
        return values[self.name].reshape(n_draws, 1, *self.prior.concentration.shape)

    def to_pymc(self) -> Any:
        """Add the prior to the model in context, and return ([occasion,] *dims)."""
        return self.prior.register(self.name, self.dims)


def flat_start(n_states: int, kind: type[Rows] = Rows) -> Any:
    """Return a law of the first state; by default, one that is estimated under a flat prior."""
    return kind("initial", VECTOR, TransitionPrior(np.ones((1, n_states))))


class UniformStart(Rows):
    """Each state is equally likely to come first."""

    def estimated(self, n_states: int) -> Rows:
        return flat_start(n_states)

    def update(self, streams: Streams, theta: Floats, counts: Floats, firsts: Floats) -> Floats:
        return theta

    def variables(self, theta: Floats) -> Variables:
        return {}

    def pack(self, values: Mapping[str, Floats], n_draws: int) -> Floats:
        return np.repeat(self.start()[None], n_draws, axis=0)

    def to_pymc(self) -> Any:
        return "uniform"


class StationaryStart(UniformStart):
    """The chain is at equilibrium from its first step."""

    follows_moves = True

    def chances(self, theta: Floats, matrices: Any = None) -> Floats:
        return stationary_laws(matrices)[:, :, None]

    def to_pymc(self) -> Any:
        return "stationary"
