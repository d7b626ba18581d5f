"""What a user asked ``fit`` for, as plain data."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pymc_hmm_overfit.priors.transition import TransitionPrior


@dataclass(frozen=True)
class Options:
    """With the data, these determine a model. Most are the arguments of ``fit`` of the same name.

    Attributes
    ----------
    emission : str, or list of str with one for each channel
    overfitted : bool
        Whether ``n_states`` is an upper bound, and not a known order.
    transition_prior : TransitionPrior
        Before ``allowed`` has forbidden any move.
    """

    emission: str | list[str]
    transition_prior: TransitionPrior
    overfitted: bool = False
    initial: str = "uniform"
    priors: dict[str, Any] = field(default_factory=dict)
    formula: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)
    autoregression: int = 0
    carry_over: bool = True
    outliers: bool = False
    dwell: str = "geometric"
    allowed: str | list[list[bool]] | None = None
    trials: Any = None

    @property
    def n_states(self) -> int:
        """The number of fitted states."""
        return len(self.transition_prior.concentration)

    def of_order(self, order: int) -> Self:
        """Return the options for a known number of states."""
        return replace(
            self, transition_prior=self.transition_prior.resized(order), overfitted=False
        )
