"""Every recursion, on sparse graphs and on plain chains, against enumeration."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from pymc_hmm_overfit.kernels.passes import FILTERED, HELD_OUT, PREDICTED, SMOOTHED, Graph, passes
from pymc_hmm_overfit.kernels.random import new_streams
from tests import oracles


class Case:
    """A tiny model. On a sparse graph, cells share columns and edges share entries."""

    def __init__(self, seed, kind, harsh=False):
        rng = np.random.default_rng(seed)
        size = 35 if kind == "wide" else rng.integers(1 + (kind == "sparse"), 5)
        lengths = [2] if kind == "wide" else rng.integers(1, 4, size=rng.integers(1, 3))
        self.bounds, self.graph = np.cumsum([0, *lengths]), Graph.complete(size)
        if kind == "sparse":
            present = rng.random((size, size)) < 0.4
            present[np.arange(size), rng.integers(size, size=size)] = True
            sources, targets = np.nonzero(present)
            entries, columns = (
                np.cumsum(np.r_[False, rng.random(n - 1) < 0.7]) for n in (len(sources), size)
            )
            self.graph = Graph(sources, targets, entries, columns)
        n_steps, graph = self.bounds[-1], self.graph
        scale = rng.choice([30, 300, 3000]) if harsh else 1
        self.table = scale * rng.normal(size=(n_steps, graph.columns[-1] + 1))
        self.chances = rng.random((rng.choice([1, n_steps]), graph.entries[-1] + 1))
        self.initials = rng.dirichlet(np.ones(size), size=rng.choice([1, len(lengths)]))
        if kind != "sparse":
            laws = rng.dirichlet(np.ones(size), size=(len(self.chances), size))
            for law in (laws, self.initials) if harsh else ():
                law[(rng.random(law.shape) < 0.5) & (law < law.max(axis=-1, keepdims=True))] = 0
                law /= law.sum(axis=-1, keepdims=True)
            self.chances = laws.reshape(len(laws), -1)
        elif harsh:
            self.chances **= 40
            self.initials[self.initials < self.initials.max(axis=1, keepdims=True)] = 0
        self.paths = np.array(list(itertools.product(range(size), repeat=n_steps)))

    def passes(self, n_draws=1):
        arrays = (x[None].repeat(n_draws, 0) for x in (self.table, self.chances, self.initials))
        return passes(*arrays, self.bounds, self.graph)

    def used(self, step):
        """The entry by which each path enters a step, or -1 for no edge."""
        entries = np.full((len(self.graph.columns),) * 2, -1)
        entries[self.graph.sources, self.graph.targets] = self.graph.entries
        return entries[self.paths[:, step - 1], self.paths[:, step]]

    def joint(self, seen=range(9), last=9):
        """Each path's log density with the steps that are seen, and its moves up to the last."""
        joint = np.zeros(len(self.paths))
        for step, cells in enumerate(self.paths.T[: last + 1]):
            if step in self.bounds:
                chance = self.initials[list(self.bounds).index(step) % len(self.initials), cells]
            else:
                chance = np.append(self.chances[step % len(self.chances)], 0)[self.used(step)]
            emitted = self.table[step, self.graph.columns[cells]]
            joint += oracles.log(chance) + emitted * (step in seen)
        return joint

    def marginal(self, step, *conditions):
        weights = softmax(self.joint(*conditions))
        return np.bincount(self.paths[:, step], weights, len(self.graph.columns))

    def moves(self, weights):
        moves = np.zeros(self.chances.shape)
        for step in set(range(self.bounds[-1])) - set(self.bounds):
            np.add.at(moves[step % len(moves)], self.used(step), weights)
        return moves


@pytest.mark.parametrize("harsh", [False, True])
@pytest.mark.parametrize(("kind", "count"), [("sparse", 60), ("plain", 40), ("wide", 4)])
def test_all_recursions_match_enumeration(kind, count, harsh):
    for seed in range(count):
        case = Case(seed, kind, harsh)
        joint, steps = case.joint(), range(case.bounds[-1])
        np.testing.assert_allclose(case.passes(2).log_likelihoods(), logsumexp(joint), atol=1e-9)
        (best,) = case.passes().viterbi()
        assert joint[(case.paths == best).all(axis=1)].item() == pytest.approx(joint.max())

        marginals = {
            SMOOTHED: [case.marginal(t) for t in steps],
            FILTERED: [case.marginal(t, range(t + 1), t) for t in steps],
            PREDICTED: [case.marginal(t, range(t), t) for t in steps],
            HELD_OUT: [case.marginal(t, set(steps) - {t}) for t in steps],
        }
        for given, expected in marginals.items():
            np.testing.assert_allclose(case.passes(2).probabilities(given)[1], expected, atol=1e-9)
        held_out = [logsumexp(joint) - logsumexp(case.joint(set(steps) - {t})) for t in steps]
        ahead = [
            logsumexp(case.joint(range(t + 1), t)) - logsumexp(case.joint(range(t), t))
            for t in steps
        ]
        np.testing.assert_allclose(case.passes().log_predictions(HELD_OUT)[0], held_out, atol=1e-8)
        np.testing.assert_allclose(case.passes().log_predictions(PREDICTED)[0], ahead, atol=1e-8)

        tally = case.passes(2).expect()
        np.testing.assert_allclose(tally.log_likelihood, logsumexp(joint), atol=1e-9)
        np.testing.assert_allclose(tally.weights[1], marginals[SMOOTHED], atol=1e-9)
        np.testing.assert_allclose(tally.moves[1], case.moves(softmax(joint)), atol=1e-9)


@pytest.mark.parametrize("harsh", [False, True])
@pytest.mark.parametrize(("kind", "count"), [("sparse", 12), ("plain", 8), ("wide", 1)])
def test_sampled_paths_follow_the_posterior_and_are_counted(kind, count, harsh):
    n_draws = 4000
    for seed in range(count):
        case = Case(seed, kind, harsh)
        tally = case.passes(n_draws).sample(new_streams(np.random.default_rng(seed), n_draws))
        joint, size = case.joint(), len(case.graph.columns)
        codes = np.ravel_multi_index(tally.paths.T, [size] * case.bounds[-1])
        counts = np.bincount(codes, minlength=len(joint))
        assert counts[np.isneginf(joint)].sum() == 0
        assert stats.binom.cdf(counts, n_draws, softmax(joint)).min() > 1e-6
        assert stats.binom.sf(counts - 1, n_draws, softmax(joint)).min() > 1e-6
        np.testing.assert_array_equal(tally.weights, np.eye(size)[tally.paths])
        np.testing.assert_array_equal(tally.moves.sum(axis=0), case.moves(counts))
        np.testing.assert_allclose(tally.log_likelihood, logsumexp(joint), atol=1e-9)


@pytest.mark.parametrize("left_to_right", [False, True])
def test_a_long_series_of_many_states(left_to_right):
    rng, size = np.random.default_rng(0), 40
    matrix = rng.random((size, size)) * (np.tri(size).T if left_to_right else 1)
    matrix /= matrix.sum(axis=1, keepdims=True)
    table, first = 20 * rng.normal(size=(700, size)), np.full(size, 1 / size)
    arrays = table[None].copy(), matrix.reshape(1, 1, -1), first[None, None]
    tally = passes(*arrays, np.array([0, 700]), Graph.complete(size)).expect()
    expected = oracles.log_space_forward(table, matrix, first)
    assert tally.log_likelihood[0] == pytest.approx(expected, rel=1e-12)
    moves = tally.moves.reshape(size, size)
    np.testing.assert_allclose(moves.sum(axis=1), tally.weights[0, :-1].sum(axis=0), atol=1e-7)
    np.testing.assert_allclose(moves.sum(axis=0), tally.weights[0, 1:].sum(axis=0), atol=1e-7)


@pytest.mark.parametrize("kind", ["sparse", "plain", "wide"])
def test_impossible_data_and_wrong_shapes(kind):
    case = Case(0, kind)
    case.table[-1] = -np.inf
    assert case.passes().log_likelihoods()[0] == -np.inf
    assert np.isfinite(case.passes().expect().moves).all()
    with pytest.raises(ValueError, match=r"impossible|probability zero"):
        case.passes().probabilities(SMOOTHED)
    case.table = case.table[:-1]
    with pytest.raises(ValueError, match="shape"):
        case.passes()


def test_a_batch_may_hold_draws_that_scaling_suits_and_draws_that_it_does_not():
    rng, bounds = np.random.default_rng(0), np.array([0, 4, 9])
    tables = rng.normal(size=(3, 9, 2)) * np.array([1, 3000, 1])[:, None, None]
    chances = np.array([[0.7, 0.3, 0.4, 0.6], [1, 0, 0.5, 0.5], [0.2, 0.8, 0.9, 0.1]])[:, None]
    initials, streams = np.full((3, 1, 2), 0.5), new_streams(rng, 3)

    def results(which, streams):
        def fresh():
            arrays = tables[which].copy(), chances[which], initials[which]
            return passes(*arrays, bounds, Graph.complete(2))

        return [*fresh().expect()[:3], *fresh().sample(streams), streams]

    alone = [results([i], streams[[i]]) for i in range(3)]
    before = streams.copy()
    for together, *each in zip(results([0, 1, 2], streams), *alone, strict=True):
        np.testing.assert_array_equal(together, np.concatenate(each))
    assert (streams != before).any(axis=1).all()
