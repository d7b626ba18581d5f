"""The posterior of the order and of the adjustments, from all that was tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import LARGEST_RHAT, convergence_table
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior, labelled
from pymc_hmm_overfit.draws.waiting import waiting
from pymc_hmm_overfit.order.adjusting import Account, adjusted_accounts, plain_account
from pymc_hmm_overfit.order.explanations import EXPLANATIONS
from pymc_hmm_overfit.order.score import probabilities
from pymc_hmm_overfit.order.search import Search, search_orders
from pymc_hmm_overfit.order.words import in_words
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.validation import check_choice

_CROWDED = 0.25


def read_adjust(adjust: Any) -> list[str]:
    """Return the names of the explanations that the argument ``adjust`` asks for."""
    if adjust is False or adjust is True or (isinstance(adjust, str) and adjust == "auto"):
        return list(EXPLANATIONS) if adjust else []
    names = list(adjust) if isinstance(adjust, list | tuple | set) else [adjust]
    for name in names:
        check_choice("adjust", name, EXPLANATIONS)
    return [name for name in EXPLANATIONS if name in names]


@dataclass(frozen=True)
class Answer:
    """``r_hat`` is the largest of the fit's label-free quantities."""

    draws: Posterior
    search: Search
    accounts: Sequence[Account]
    r_hat: float

    @classmethod
    @waiting("Weighing the orders")
    def of(
        cls, draws: Posterior, stats: xr.Dataset, regimes: bool, adjust: Sequence[str]
    ) -> "Answer":
        """Search the orders of the fitted model, and then of its adjusted forms."""
        search = search_orders(draws, regimes or draws.emission.flexible)
        adjust = [] if regimes and not draws.emission.flexible else adjust
        accounts = adjusted_accounts(plain_account(draws.options, search), draws.hmm, adjust)
        return cls(draws, search, accounts, convergence_table(draws, stats)["r_hat"].max())

    @cached_property
    def _scores(self) -> Floats:
        return np.array([account.scores(self.draws.n_states) for account in self.accounts])

    def _with_doubt(self, probability: Floats) -> Floats:
        """Give neighbouring orders the share of the variance that lies between the chains.

        Chains that disagree may all have missed a better mode, which merging would then miss too.
        """
        if not self.r_hat > LARGEST_RHAT:
            return probability
        orders = np.arange(len(probability))
        near = (abs(orders - orders[:, None]) <= 1) * np.isfinite(self.search.scores)
        blurred = probability @ (near / np.maximum(near.sum(axis=1, keepdims=True), 1))
        # Doubt must not choose another order, such as one that lies between two likely ones.
        shares = np.linspace(1 - self.r_hat**-2, 0, 10)[:, None]
        spread = probability + shares * (blurred - probability)
        return spread[spread.argmax(axis=1) == probability.argmax()][0]

    def without(self, *names: str) -> Floats:
        """Return the probability of each order, among the accounts that have none of these."""
        kept = [not set(names) & set(account.names) for account in self.accounts]
        return self._with_doubt(probabilities(self._scores[kept], axis=None).sum(axis=0))

    @property
    def order(self) -> int:
        """The most probable order."""
        return int(self.without().argmax()) + 1

    def account_of(self, order: int) -> Account:
        """Return the best account with this number of states."""
        if not np.isfinite(self._scores[:, order - 1]).any() and order not in self.search.best:
            raise ValueError(f"`order` is {order}, but more states than that are known.")
        return self.accounts[int(self._scores[:, order - 1].argmax())]

    def options_of(self, order: int) -> Options:
        """Return the options of ``fit`` for that account."""
        return self.account_of(order).options or self.draws.like_options()

    def dataset(self) -> xr.Dataset:
        """Return the answer with its labels."""
        search, coords = self.search, self.draws.sample_coords
        orders = {"order": 1 + np.arange(self.draws.n_states)}
        shares = probabilities(self._scores, axis=None).sum(axis=1)
        called_for = [shares @ [name in a.names for a in self.accounts] for name in EXPLANATIONS]
        merged = coords | {"draw": coords["draw"][search.merged_draws[0]]}
        return xr.Dataset(
            {
                "probability": labelled(self.without(), orders),
                "unadjusted": labelled(self.without(*EXPLANATIONS), orders),
                "adjustment_probability": labelled(called_for, {"adjustment": list(EXPLANATIONS)}),
                "n_states": labelled(1 + search.paths.argmax(axis=-1), merged),
            },
            attrs={
                "adjustments": "; ".join(self.account_of(self.order).texts),
                "largest_order_share": float(probabilities(self._scores, axis=None)[:, -1].sum()),
            }
            | in_words(self, dict(zip(EXPLANATIONS, map(float, called_for), strict=True))),
        )


def crowding(result: xr.Dataset) -> str | None:
    """Return advice if the fit may have had too few states. Doubt from poor mixing is no sign."""
    largest = int(result["order"][-1])
    share = result.attrs.get("largest_order_share", float(result["probability"][-1]))
    if share < _CROWDED:
        return None
    return (
        f"The largest order fitted, {largest}, has probability {share:.2f}, so there may be more "
        "states. Raise `max_states`, or the number of states in your own model, and fit again."
    )
