"""Scores each order together with other explanations, adding these one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.kernels.passes import PREDICTED
from pymc_hmm_overfit.order.explanations import EXPLANATIONS, Change, Situation
from pymc_hmm_overfit.order.merging import QUICK, Effort, Fits, Merger
from pymc_hmm_overfit.order.search import Search
from pymc_hmm_overfit.parts.assembly import assemble
from pymc_hmm_overfit.parts.hmm import Hmm
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.starts import random_path, standardised
from pymc_hmm_overfit.priors.transition import read_transition_prior

COST = 5.0
"""What an explanation must gain in score to draw level. Calibrated on seeds below 1,000."""
_SCREEN, _FINISH = Effort(4, 0.5), Effort(40, 0.02)
_MOST_ADJUSTMENTS, _MOST_PARENTS = 4, 6
_WITHIN_REACH, _REACH_PER_STEP = 8.0, 0.01
"""How far a screened explanation may trail the best, and still be searched in full."""
_MOST_FULL_SEARCHES = 3
_RESIDUAL_VIEWS = (0, 1, 2)


@dataclass(eq=False)
class Account:
    """One model of the data, with its best fit of each order so far."""

    options: Options | None
    merger: Merger
    fits: dict[int, Fits] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    cost: float = 0.0
    needs_switching: bool = False
    given_scores: Floats | None = None

    def scores(self, n_orders: int) -> Floats:
        """Return the score of each order, less the cost of the adjustments."""
        if self.given_scores is not None:
            return self.given_scores[:n_orders]
        scores = np.full(n_orders, -np.inf)
        for order in self.fits.keys() & range(1 + self.needs_switching, n_orders + 1):
            scores[order - 1] = self.fits[order].scores[0] - self.cost
        return scores

    @property
    def order(self) -> int:
        """The best order."""
        return int(self.scores(max(self.fits)).argmax()) + 1

    @property
    def score(self) -> float:
        """The score of the best order."""
        return float(self.scores(max(self.fits)).max())

    def offer(self, fits: Fits) -> None:
        """Keep the best of these fits, if it is the best of its order."""
        order, best = fits.parameters.stays.shape[2], fits.best()
        if order not in self.fits or best.scores[0] > self.fits[order].scores[0]:
            self.fits[order] = best

    def weights(self, order: int) -> Floats:
        """Return the smoothed probabilities (step, state) under the fit of this order."""
        if order not in self._weights:
            counts = self.merger.expect(self.fits[order].parameters)
            self._weights[order] = self.merger.model(order).by_state(counts.weights[0])
        return self._weights[order]

    @cached_property
    def _weights(self) -> dict[int, Floats]:
        return {}

    def log_predictions(self, which: Bools) -> float:
        """Return what these values (step, channel) add to the best fit's score.

        A model that only conditions on them is credited with this, so that the two compare.
        """
        if not which.any():
            return 0.0
        hmm, parameters = self.merger.model(self.order), self.fits[self.order].parameters
        chances = hmm.by_history(hmm.passes(parameters).probabilities(PREDICTED))[0]

        def terms(values: Floats) -> Floats:
            emission = hmm.emission.on(hmm.data.with_values(values))
            return logsumexp(emission.table(parameters.emission)[0], axis=1, b=chances)

        # In turns, so that no step that is read has lost a lag.
        whole, turns = terms(hmm.data.values), np.arange(len(which)) % (hmm.n_past + 1)
        total = -self.merger.optimism(parameters, which.mean(axis=1))
        for turn in range(hmm.n_past + 1):
            blank = which & (turns == turn)[:, None]
            rest = terms(np.where(blank, np.nan, hmm.data.values))
            total += (whole - rest)[blank.any(axis=1)].sum()
        return total

    def residuals(self) -> Floats:
        """Return what the fit with the fewest states leaves, as (step, feature)."""
        return self.merger.hmm.emission.residuals(self.fits[min(self.fits)].parameters.emission)


def plain_account(options: Options | None, search: Search) -> Account:
    """Return the account of the model as it was fitted."""
    return Account(options, search.merger, search.best, given_scores=search.scores)


def _model_of(change: Change, parent: Account, fitted: Hmm) -> Hmm | None:
    """Return the changed model, or None if the change does not apply to these data."""
    options, top = change.options, min(parent.order + 1, fitted.n_states)
    options = replace(
        options, transition_prior=read_transition_prior(None, max(top, parent.merger.lowest_order))
    )
    try:
        hmm = assemble(options, fitted.data)
    except ValueError:
        return None
    if fitted.emission.flexible:  # regimes are scored on a stand-in, which cannot follow a formula
        return (
            None
            if hmm.emission.settings.keys() != fitted.emission.settings.keys()
            else replace(hmm, emission=parent.merger.hmm.emission)
        )
    return hmm


def _screened(parent: Account, names: Sequence[str], fitted: Hmm) -> Iterator[Account]:
    """Yield each change to the parent, after a few steps from its fits of each order."""
    assert parent.options is not None
    now = Situation(parent.options, fitted.data, parent.residuals(), parent.weights(parent.order))
    credits: dict[bytes, float] = {}  # the forms of an autoregression leave the same values out
    for name in names:
        for change in EXPLANATIONS[name](now):
            if (hmm := _model_of(change, parent, fitted)) is None:
                continue
            unscored = parent.merger.hmm.emission.scored & ~hmm.emission.scored
            if (key := unscored.tobytes()) not in credits:
                credits[key] = parent.log_predictions(unscored)
            child = Account(
                change.options,
                Merger(hmm),
                names=(*parent.names, name),
                texts=(*parent.texts, change.text),
                cost=parent.cost + COST + change.extra_cost - credits[key],
                needs_switching=parent.needs_switching or change.needs_switching,
            )
            for order in range(parent.order, min(parent.fits) - 1, -1):
                start = child.merger.starting_from(parent.weights(order)[None])
                child.offer(child.merger.refine(*start, _SCREEN)[0])
            if (child.scores(parent.order) > parent.scores(parent.order)).any():
                _start_from_residuals(child, _SCREEN, _RESIDUAL_VIEWS[1:2], parent.order)
                _merge_down(child, parent.order, _SCREEN)
            yield child


def _start_from_residuals(account: Account, effort: Effort, views: Sequence[int], top: int) -> None:
    """Look for the states in the series with the explanations taken out."""
    merger, rng = account.merger, np.random.default_rng(0)
    emission = merger.hmm.emission
    if len(views) > 1 or (emission.varies and not emission.memory):
        features = standardised(
            emission.cluster_features() if emission.memory else account.residuals()
        )
        for order in range(max(2, merger.lowest_order), top + 1):
            paths = [random_path(rng, merger.model(order), features, view) for view in views]
            start = merger.starting_from(np.eye(order)[paths] * 0.98 + 0.02 / order)
            account.offer(merger.refine(*start, effort)[0])


def _merge_down(account: Account, order: int, effort: Effort) -> None:
    parameters = account.fits[order].parameters
    for fits in account.merger.descend(parameters, account.merger.expect(parameters), effort):
        account.offer(fits)


def _search_fully(account: Account) -> None:
    merger, top = account.merger, min(account.order + 1, account.merger.hmm.n_states)
    _start_from_residuals(account, QUICK, _RESIDUAL_VIEWS, top)
    _merge_down(account, min(account.order + 1, max(account.fits)), QUICK)
    for order in np.argsort(-account.scores(max(account.fits)))[:3] + 1:
        if order in account.fits:
            account.offer(merger.polish(account.fits[order], _FINISH))
    if merger.hmm.emission.varies and len(merger.hmm.data.lengths) > 1:
        _merge_down(account, account.order, QUICK)  # individuals may have settled only now


def _is_promising(account: Account, best: Account) -> bool:
    """Tell whether to build on it: two explanations together may do what neither does alone."""
    saves_states = account.order < best.order and account.score > best.score - COST
    return len(account.names) < _MOST_ADJUSTMENTS and (account is best or saves_states)


def adjusted_accounts(plain: Account, fitted: Hmm, names: Sequence[str]) -> list[Account]:
    """Return the plain account, then all others that were tried."""
    accounts, parents = [best := plain], list[Account]()
    reach = _WITHIN_REACH + _REACH_PER_STEP * len(fitted.data.values)
    for _ in range(_MOST_PARENTS if plain.options and names else 0):
        waiting = [one for one in accounts if one not in parents and _is_promising(one, best)]
        if not waiting:
            break
        parents.append(parent := max(waiting, key=lambda account: account.score))
        children = sorted(_screened(parent, names, fitted), key=lambda child: -child.score)
        seen = {frozenset(account.texts) for account in accounts}
        children = [child for child in children if frozenset(child.texts) not in seen]
        n_searched = 0
        for child in children:
            # At the parent's order EM had a good start; at another it may have far to go.
            slack = reach if child.order != parent.order else COST
            if child.score > best.score - slack and n_searched < _MOST_FULL_SEARCHES:
                n_searched += 1
                _search_fully(child)
                best = max(best, child, key=lambda account: account.score)
        accounts += children
    return accounts
