"""EM on any model, and the way from a fit to one of every smaller order, by merging states."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.batching import CELLS_PER_BATCH
from pymc_hmm_overfit.order.score import log_occam
from pymc_hmm_overfit.parts.hmm import Counts, Hmm, Parameters


class Effort(NamedTuple):
    """The most EM steps, and the gain in log-likelihood below which they stop."""

    steps: int
    tolerance: float


QUICK, THOROUGH = Effort(12, 0.05), Effort(100, 0.005)


class Fits(NamedTuple):
    """A batch of point estimates of one order. A score stands in for the log evidence."""

    parameters: Parameters
    scores: Floats

    def best(self, count: int = 1) -> "Fits":
        """Return those of the highest scores."""
        which = np.argsort(-self.scores)[:count]
        return Fits(self.parameters.take(which), self.scores[which])

    @classmethod
    def joined(cls, batches: list["Fits"]) -> "Fits":
        """Return several batches as one."""
        parameters, scores = zip(*batches, strict=True)
        return cls(Parameters.joined(parameters), np.concatenate(scores))


class Merger:
    """Fits one model, with any number of states up to its own."""

    def __init__(self, hmm: Hmm) -> None:
        self.hmm, self._models = hmm, dict[int, Hmm]()
        known, self._n_observed = hmm.data.known_states, int(hmm.data.observed.sum())
        self.lowest_order = 1 if known is None else max(1, int(known.max()) + 1)

    def model(self, order: int) -> Hmm:
        """Return the model of this order."""
        if order not in self._models:
            self._models[order] = self.hmm.estimated(order)
        return self._models[order]

    def expect(self, parameters: Parameters) -> Counts:
        """Take an E step."""
        return self.model(parameters.stays.shape[2]).count(parameters)

    def _maximise(self, parameters: Parameters, counts: Counts) -> tuple[Parameters, Floats]:
        hmm = self.model(counts.moves.shape[3])
        emission, *chain = fits = (
            hmm.emission.refit(parameters.emission, counts.weights),
            hmm.moves.refit(parameters.moves, counts.moves),
            hmm.start.refit(parameters.start, counts.firsts),
            hmm.stays.refit(parameters.stays, counts.phases),
        )
        occam = log_occam(emission, hmm.emission.n_parameters, self._n_observed, *chain)
        return Parameters(*(fit.theta for fit in fits)), occam

    def refine(self, parameters: Parameters, counts: Counts, effort: Effort) -> tuple[Fits, Counts]:
        """Take EM steps from these counts, each fit for as long as it gains."""
        running, previous = np.arange(len(counts.weights)), np.full(1, -np.inf)
        finished: list[tuple] = []
        for step in range(effort.steps):
            parameters, occam = self._maximise(parameters, counts)
            counts = self.expect(parameters)
            values = np.nan_to_num(counts.log_likelihood, nan=-1e300, neginf=-1e300)
            done = (abs(values - previous) < effort.tolerance) | (step == effort.steps - 1)
            scores, previous = np.nan_to_num(values + occam, nan=-1e300), values[~done]
            if done.all() and not finished:
                return Fits(parameters, scores), counts
            if done.any():
                finished.append(
                    (running[done], Fits(parameters.take(done), scores[done]), counts.take(done))
                )
                running, parameters, counts = (
                    running[~done],
                    parameters.take(~done),
                    counts.take(~done),
                )
            if not len(running):
                break
        positions, fits, all_counts = zip(*finished, strict=True)
        order, joined = np.argsort(np.concatenate(positions)), Fits.joined(list(fits))
        counts = Counts(*(np.concatenate(x)[order] for x in zip(*all_counts, strict=True)))
        return Fits(joined.parameters.take(order), joined.scores[order]), counts

    def optimism(self, parameters: Parameters, shares: Floats) -> float:
        """Return how much one fit flatters these shares (step,) of the data, having seen them."""
        counts, table = self.expect(parameters), self.hmm.emission.table

        def score(weights: Floats) -> float:
            fitted, occam = self._maximise(parameters, counts._replace(weights=weights))
            gains = np.nan_to_num(table(fitted.emission) - table(parameters.emission))
            return float(occam[0] + np.vdot(weights, gains.clip(-1e3, 1e3)))

        return score(counts.weights * (1 - shares)[:, None]) - score(counts.weights)

    def polish(self, fits: Fits, effort: Effort = THOROUGH) -> Fits:
        """Return the best of some fits, after more EM steps on each."""
        return self.refine(fits.parameters, self.expect(fits.parameters), effort)[0].best()

    def _merged(
        self, parameters: Parameters, counts: Counts, pairs: Ints
    ) -> tuple[Parameters, Counts]:
        """Make two states one, for each row (fit, state to keep, state to drop) of ``pairs``."""
        (fits, keep, drop), size = pairs.T, counts.moves.shape[3]
        targets = np.where(np.arange(size) == drop[:, None], keep[:, None], np.arange(size))
        lump = np.eye(size - 1)[targets - (targets > drop[:, None])]
        weights, shares = (
            counts.weights[fits],
            lump * (counts.moves.sum(axis=(1, 2))[fits, :, None] + 1e-12),
        )
        histories = lump
        for _ in range(self.hmm.emission.memory):
            histories = np.einsum("pab,pcd->pacbd", histories, lump).reshape(
                len(lump), -1, histories.shape[2] * (size - 1)
            )
        moves = lump.mT[:, None] @ counts.moves[fits] @ lump[:, None]
        merged = Counts(
            fits * 0.0,
            weights @ histories,
            moves,
            counts.firsts[fits] @ lump[:, None],
            counts.phases[fits] @ lump,
        )
        emission = self.hmm.emission.merged(
            parameters.emission[fits], shares / shares.sum(axis=1, keepdims=True)
        )
        return parameters.take(fits)._replace(emission=emission), merged

    def _promising_pairs(self, parameters: Parameters, counts: Counts) -> Ints:
        """Pair each state with its nearest in emission and in time; the busier one is kept."""
        hmm = self.model(size := counts.moves.shape[3])
        weights, moves = hmm.by_state(counts.weights), counts.moves.sum(axis=1)
        tables, totals = hmm.emission.table(parameters.emission), moves.sum(axis=1) + 1e-12
        fit = weights.mT @ np.maximum(tables[..., :: (tables.shape[2] - 1) // (size - 1)], -1e100)
        states, n_known = np.arange(size), self.lowest_order * (hmm.data.known_states is not None)
        barred = (states == states[:, None]) | (np.maximum(states, states[:, None]) < n_known)
        if in_line := not hmm.moves.prior.concentration.all():
            barred |= abs(states - states[:, None]) > 1
        pairs = []
        for closeness in (fit, (moves + moves.mT) / np.sqrt(totals)[:, None]):
            fits, own = np.indices(closeness.shape[:2])
            other = np.where(barred, -np.inf, closeness).argmax(axis=2)
            low, high = np.minimum(own, other), np.maximum(own, other)
            swap = (totals[fits, high] > totals[fits, low]) & (low >= n_known) & (not in_line)
            pair = fits, np.where(swap, high, low), np.where(swap, low, high)
            pairs.append(np.stack(pair, axis=2)[~barred[own, other]])
        return np.unique(np.concatenate(pairs), axis=0)

    def merge(self, parameters: Parameters, counts: Counts) -> tuple[Parameters, Counts]:
        """Join, in each fit, the two states whose union scores best."""
        pairs, scores = self._promising_pairs(parameters, counts), []
        hmm = self.model(counts.moves.shape[3] - 1)
        for some in np.array_split(
            pairs, min(len(pairs), 1 + len(pairs) * hmm.size // CELLS_PER_BATCH)
        ):
            fitted, occam = self._maximise(*self._merged(parameters, counts, some))
            scores.append(np.nan_to_num(hmm.passes(fitted).log_likelihoods() + occam, nan=-np.inf))
        pairs = pairs[np.lexsort([-np.concatenate(scores), pairs[:, 0]])]
        return self._merged(parameters, counts, pairs[np.unique(pairs[:, 0], return_index=True)[1]])

    def descend(
        self, parameters: Parameters, counts: Counts, effort: Effort = QUICK
    ) -> Iterator[Fits]:
        """Yield fits of each order, from that of ``counts`` down to the lowest."""
        while True:
            fits, counts = self.refine(parameters, counts, effort)
            yield fits
            if counts.moves.shape[3] <= self.lowest_order:
                return
            parameters, counts = self.merge(fits.parameters, counts)

    def starting_from(self, weights: Floats) -> tuple[Parameters, Counts]:
        """Return what ``refine`` needs, to start from weights (fit, step, state) alone."""
        hmm = self.model(weights.shape[2])
        parameters = hmm.prior_centre(len(weights))
        return parameters._replace(emission=hmm.emission.guess(weights)), hmm.counts_like(weights)
