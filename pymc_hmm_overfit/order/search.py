"""Merges several draws down to one state, and scores every order on the way."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.batching import CELLS_PER_BATCH
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.limits import MAX_MERGED_STATES
from pymc_hmm_overfit.order.merging import Fits, Merger
from pymc_hmm_overfit.order.regimes import MixtureOfStates, binned
from pymc_hmm_overfit.order.score import TEMPERATURE, probabilities
from pymc_hmm_overfit.parts.starts import VIEWS, random_path, standardised

_N_MERGED_DRAWS, _N_DEAR_DRAWS = 12, 4
_DEAR_CELLS = 500_000
_N_POLISHED = 2


class Search(NamedTuple):
    """The outcome for the model as it was fitted. Orders that cannot be have a score of -inf."""

    scores: Floats  # (order,)
    merged_draws: Ints  # (chain, draw), as numbers of draws
    paths: Floats  # (chain, draw, order): the scores along each draw's own way down
    merger: Merger
    best: dict[int, Fits]  # one fit of each order


def _merged_draws(draws: Posterior) -> Ints:
    dear = draws.emission.is_dear or draws.hmm.size * (1 + 9 * draws.emission.varies) > _DEAR_CELLS
    (n_chains, n_draws), total = draws.sample_shape, _N_DEAR_DRAWS if dear else _N_MERGED_DRAWS
    count = min(n_draws, -(-total // n_chains))
    return np.arange(n_chains)[:, None] * n_draws + (np.arange(1, count + 1) * n_draws // count - 1)


def _by_order(ways: list[list[Fits]], n_states: int) -> tuple[dict[int, Fits], Floats]:
    """Join ways down into the fits of each order, and their scores (way, order)."""
    fits = {
        n_states - i: Fits.joined(list(level)) for i, level in enumerate(zip(*ways, strict=True))
    }
    scores = np.full((len(fits[n_states].scores), n_states), -np.inf)
    for order, own in fits.items():
        scores[:, order - 1] = own.scores
    return fits, scores


def search_orders(draws: Posterior, regimes: bool) -> Search:
    """Score the orders by merging states, or by merging them into regimes."""
    if draws.n_states > MAX_MERGED_STATES:
        raise ValueError(
            f"The fit has {draws.n_states} states; the limit for finding the order is "
            f"{MAX_MERGED_STATES}. Fit again with fewer."
        )
    by_bins = draws.emission.flexible and draws.emission.discrete.any()
    draws = draws.for_merging(regimes)
    if regimes and not by_bins:
        return _search_regimes(draws)
    hmm, merged = draws.hmm, _merged_draws(draws)
    merger = Merger(replace(hmm, emission=binned(hmm.data)) if by_bins else hmm)

    def descend(which: Ints) -> list[Fits]:
        parameters = draws.parameters.take(which)
        counts = hmm.count(parameters)
        if by_bins:  # the draws may know little, so clusterings are merged too
            rng, features = (
                np.random.default_rng(which),
                standardised(hmm.emission.cluster_features()),
            )
            replaced = np.flatnonzero(np.isin(which, merged.ravel()[::2]))
            for row, view in zip(replaced, rng.permutation(len(VIEWS)), strict=False):
                path = random_path(rng, hmm, features, view)
                counts.weights[row] = np.eye(hmm.n_states)[path] * 0.9 + 0.1 / hmm.n_states
            parameters, counts = merger.starting_from(counts.weights)
        return list(merger.descend(parameters, counts))

    n_batches = min(merged.size, 1 + merged.size * hmm.size // CELLS_PER_BATCH)
    with ThreadPoolExecutor(draws.n_threads if n_batches > 1 else 1) as pool:
        fits, paths = _by_order(
            [*pool.map(descend, np.array_split(merged.ravel(), n_batches))], hmm.n_states
        )
        best = dict(
            zip(
                fits,
                pool.map(merger.polish, (own.best(_N_POLISHED) for own in fits.values())),
                strict=True,
            )
        )
    scores = np.array(
        [best[k].scores[0] if k in best else -np.inf for k in range(1, hmm.n_states + 1)]
    )
    return Search(scores, merged, paths.reshape(*merged.shape, -1), merger, best)


def _search_regimes(draws: Posterior) -> Search:
    if draws.emission.memory:
        raise ValueError('Regimes need one law for each state. With `autoregression`, use "merge".')
    hmm, merged, mergers, ways = draws.hmm, _merged_draws(draws), [], []
    for draw in merged.reshape(-1, 1):
        parameters, (table,) = draws.parameters.take(draw), draws.tables(draw)
        mergers.append(Merger(replace(hmm, emission=MixtureOfStates.of(hmm.data, table))))
        unmixed = parameters._replace(emission=np.eye(hmm.n_states)[None])
        ways.append(list(mergers[-1].descend(unmixed, hmm.count(parameters))))
    fits, paths = _by_order(ways, hmm.n_states)
    # Each draw mixes its own laws, so scores compare only along one way down.
    gains = paths - paths[:, min(fits) - 1, None]
    probability = probabilities(gains).mean(axis=0)
    leader = int(gains[:, probability.argmax()].argmax())
    with np.errstate(divide="ignore"):
        scores = paths[leader].max() + TEMPERATURE * np.log(probability / probability.max())
    best = dict(zip(fits, ways[leader], strict=True))
    return Search(scores, merged, gains.reshape(*merged.shape, -1), mergers[leader], best)
