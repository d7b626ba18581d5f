"""Merges several draws down to one state, and scores every order on the way."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.families import family_for
from pymc_hmm_overfit.posterior.emissions import FamilyEmissions
from pymc_hmm_overfit.posterior.evidence import order_probabilities
from pymc_hmm_overfit.posterior.merging import Candidate, Merger
from pymc_hmm_overfit.posterior.record import Draws
from pymc_hmm_overfit.posterior.refitters import BestDrawnLaw, MixtureOfStates, WithinFamily
from pymc_hmm_overfit.posterior.state_parameters import StateParameters

_N_MERGED_DRAWS = 12
_N_DEAR_DRAWS = 4  # where each EM step needs finite differences
_QUICK = (12, 0.05)
_THOROUGH = (100, 0.005)
"""The most EM steps, and the gain in log-likelihood below which they stop."""
_N_POLISHED = 2
_DRAWN_LAWS, _DRAWN_CELLS = 1500, 5_000_000
_STEPS_WORTH_THREADS = 10_000


class Search(NamedTuple):
    """The outcome, with orders counted from one."""

    probability: Floats  # (order,)
    merged_draws: Ints  # (chain, draw), as numbers of draws
    scores: Floats  # (chain, draw, order), along each draw's own path
    best: list[tuple[Merger, Candidate]]  # one per order

    @property
    def order(self) -> int:
        """The most probable order."""
        return int(self.probability.argmax()) + 1


def _shared_refitter(draws: Draws) -> tuple[Any, Any]:
    """Return the refitter for ``"merge"``, and a function from a draw to its parameters."""
    emissions, series = draws.emissions, draws.series
    if isinstance(emissions, FamilyEmissions) and (draws.problem or emissions.own_rows.all()):
        family: Any = emissions.family
        if draws.problem is None and not family.traits.categorical:
            family = family_for(family.traits.name, series)
        return WithinFamily(family, series.columns), emissions.theta.__getitem__
    general = draws.model_emissions
    if general is not None and (own := StateParameters.of(draws, general)) is not None:
        return own, own.drawn.__getitem__
    n_laws = min(_DRAWN_LAWS, _DRAWN_CELLS // len(series.values))
    tables = [emissions.table(i).T for i in draws.spread(max(32, n_laws // draws.n_states))]
    columns = np.maximum(np.concatenate(tables), -1e100)
    refitter = BestDrawnLaw(columns, series.observed, max(emissions.n_parameters, 1))
    return refitter, lambda _: np.zeros((1, draws.n_states))


def _merged_draws(draws: Draws, total: int) -> Ints:
    n_chains, n_draws = draws.sample_shape
    count = min(n_draws, -(-total // n_chains))
    return np.arange(n_chains)[:, None] * n_draws + (np.arange(1, count + 1) * n_draws // count - 1)


def search_orders(draws: Draws, regimes: bool) -> Search:
    """Score the orders by merging states, or by merging them into regimes."""
    matrices = draws.matrices("The order posterior")
    if draws.known_states is not None and (draws.known_states >= 0).any():
        raise ValueError("States cannot be merged where `known_states` tells them apart.")
    shared, start_of = (None, None) if regimes else _shared_refitter(draws)
    total = _N_DEAR_DRAWS if isinstance(shared, StateParameters) else _N_MERGED_DRAWS
    merged, n_states = _merged_draws(draws, total), draws.n_states

    def merger_for(draw: int) -> Merger:
        refitter = shared or MixtureOfStates(draws.emissions.table(draw), draws.series.observed)
        return Merger(refitter, draws.series.bounds)

    def descend(draw: int) -> list[Candidate]:
        merger, table = merger_for(draw), draws.emissions.table(draw)
        start = start_of(draw) if start_of else np.eye(n_states)
        _, expected = merger.expect(start, table, matrices[draw], draws.initial[draw])
        return list(merger.descend(expected, *_QUICK))[::-1]

    def polish(order: int) -> tuple[Merger, Candidate]:
        fits = []
        for path in np.argsort(-scores[:, order])[:_N_POLISHED]:
            merger = merger_for(int(merged.flat[path]))
            _, expected = merger.expect_from(paths[path][order])
            fits.append((merger, merger.refine(expected, *_THOROUGH)[0]))
        return max(fits, key=lambda pair: pair[1].score)

    # Short series spend their time in Python, where threads only get in each other's way.
    long = len(draws.series.values) >= _STEPS_WORTH_THREADS
    parallel = long and not isinstance(shared, StateParameters)
    with ThreadPoolExecutor(draws.n_threads if parallel else 1) as pool:
        paths = list(pool.map(descend, merged.flat))
        scores = np.array([[fit.score for fit in path] for path in paths])
        if regimes:  # each draw mixes its own laws, so scores compare only within a path
            scores -= scores[:, :1]
            probability = order_probabilities(scores).mean(axis=0)
            leader = int(scores[:, probability.argmax()].argmax())
            merger = merger_for(int(merged.flat[leader]))
            best = [(merger, fit) for fit in paths[leader]]
        else:
            best = list(pool.map(polish, range(n_states)))
            probability = order_probabilities(np.array([fit.score for _, fit in best]))
    return Search(probability, merged, scores.reshape(*merged.shape, n_states), best)
