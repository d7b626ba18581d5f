"""The prior on a transition matrix: its recommended forms, and the record that samplers read."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor.random.basic import DirichletRV

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.distributions.emission import is_random
from pymc_hmm_overfit.priors.simplex import ExponentialSimplex, GuardedSimplexRV, TruncatedDirichlet
from pymc_hmm_overfit.validation import check_count, refuse_where


class TransitionPrior(NamedTuple):
    """Independent rows ``u``, each with a density of one form.

    It is ``prod(u ** (concentration - 1)) * exp(-barrier * sum(1 / u))``, where ``u >= lower``.
    A concentration of zero forbids the move.
    """

    concentration: Floats  # (state, next_state)
    barrier: float = 0.0
    lower: float = 0.0

    @property
    def exchangeable(self) -> bool:
        """Whether renaming the states leaves the prior as it is."""
        return bool((self._spread(len(self.concentration)) == self.concentration).all())

    def _spread(self, n_states: int) -> Floats:
        stay, move = self.concentration[0, 0], self.concentration[0, -1]
        return np.where(np.eye(n_states), stay, move)

    def resized(self, n_states: int) -> "TransitionPrior":
        """Return the same prior for another number of states."""
        if n_states == len(self.concentration):
            return self
        if not self.exchangeable:
            raise ValueError(
                "The transition prior treats the states differently, so it has no version for "
                f"{n_states} states. Pass a new `transition_prior`."
            )
        return self._replace(concentration=self._spread(n_states))

    def register(self, name: str, dims: tuple[str, ...]) -> Any:
        """Add the matrix, or its one row, to the PyMC model in context."""
        n_states, shape = self.concentration.shape[1], self.concentration.shape[-len(dims) :]
        if n_states == 1:
            return pm.Deterministic(name, pm.math.ones(shape), dims=dims)
        if not self.concentration.all():
            rows = []
            for state, row in enumerate(self.concentration):
                one = np.count_nonzero(row) == 1
                free = 1.0 if one else pm.Dirichlet(f"{name}_from_{state}", row[row > 0])
                rows.append(pm.math.zeros(n_states)[np.flatnonzero(row)].set(free))
            return pm.Deterministic(name, pm.math.stack(rows), dims=dims)
        if self.barrier > 0:
            return ExponentialSimplex(name, self.barrier, n_states, dims=dims)
        if self.lower > 0:
            return TruncatedDirichlet(name, self.concentration, self.lower, dims=dims)
        return pm.Dirichlet(name, self.concentration.reshape(shape), dims=dims)


def consistent_concentration(n_states: int, n_params: int) -> float:
    """Return the symmetric Dirichlet parameter above which Gassiat and Rousseau's rate holds.

    Their Theorem 2 needs each row's parameters to sum to more than ``k (k - 1 + d)``.

    Parameters
    ----------
    n_states : int
        The number of fitted states, ``k``.
    n_params : int
        The number of emission parameters of one state, ``d``.

    Examples
    --------
    >>> ph.consistent_concentration(2, 1)
    2.0
    """
    return float(check_count("n_states", n_states) - 1 + check_count("n_params", n_params, 0))


def sticky_concentration(n_states: int, stickiness: float = 1.5, base: float = 0.5) -> Floats:
    """Return Dirichlet parameters that favour staying in a state. The defaults are ``fit``'s.

    Parameters
    ----------
    n_states : int
    stickiness : float
        What the diagonal gets on top of ``base``: a number of stays seen in advance.
    base : float
        The parameter of every move.

    Returns
    -------
    ndarray, shape (state, next_state)

    Examples
    --------
    >>> ph.sticky_concentration(2, stickiness=9, base=1)
    array([[10.,  1.],
           [ 1., 10.]])
    """
    return base + stickiness * np.eye(check_count("n_states", n_states))


def prior_of(dist: Any) -> TransitionPrior | None:
    """Return the record of a distribution, or None unless it has that form and fixed parameters."""
    if not (is_random(dist) and isinstance(dist.owner.op, DirichletRV | GuardedSimplexRV)):
        return None
    parameters = list(dist.owner.op.dist_params(dist.owner))
    if rvs_in_graph(parameters):
        return None
    concentration, *bounds = (parameter.eval(mode="FAST_COMPILE") for parameter in parameters)
    if any(np.ptp(bound) > 0 for bound in bounds):
        return None
    return TransitionPrior(concentration, *(float(bound.flat[0]) for bound in bounds))


def read_transition_prior(given: Any, n_states: int) -> TransitionPrior:
    """Read the ``transition_prior`` argument of ``fit``."""
    if given is None:
        given = sticky_concentration(n_states)
    prior = prior_of(given) if is_random(given) else given
    if prior is None:
        raise ValueError(
            "`transition_prior` must be Dirichlet parameters, or the .dist() of a Dirichlet, "
            "TruncatedDirichlet or ExponentialSimplex with fixed parameters and one bound."
        )
    if not isinstance(prior, TransitionPrior):
        prior = TransitionPrior(np.asarray(prior, dtype=float))
    values = prior.concentration
    if values.shape not in {(), (n_states,), (1, n_states), (n_states, n_states)}:
        raise ValueError(f"`transition_prior` has shape {values.shape}, for {n_states} states.")
    refuse_where(
        ~(np.isfinite(values) & (values > 0)), values, "`transition_prior` must be positive"
    )
    return prior._replace(concentration=np.full((n_states, n_states), values, dtype=float))
