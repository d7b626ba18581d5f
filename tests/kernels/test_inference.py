import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from pymc_hmm_overfit.kernels import inference, paths
from pymc_hmm_overfit.kernels.passes import HELD_OUT, PREDICTED, SMOOTHED, Graph, passes
from pymc_hmm_overfit.kernels.simd import lanes_for
from tests import oracles


def arguments(log_emission, transition, initial, lengths):
    work = np.empty((2, *log_emission.shape))
    return log_emission, transition, initial, np.cumsum([0, *lengths]), work


def passes_of(table, transition, initial, bounds, *_):
    chances, graph = transition.reshape(1, len(transition), -1), Graph.complete(len(initial))
    return passes(table[None].copy(), chances, initial[None, None], bounds, graph)


def draw_paths(model, n_draws):
    n_steps, n_states = model[0].shape
    (*arrays, work), drawn = arguments(*model), np.empty((n_draws, n_steps), int)
    uniforms = np.random.default_rng(0).random(drawn.shape)
    for u, states in zip(uniforms, drawn, strict=True):
        paths.sample_path(*arrays, u, work, states, lanes_for(n_states))
    return drawn


@pytest.mark.parametrize("harsh", [False, True])
def test_all_recursions_match_enumeration(harsh):
    for seed in range(300):
        model = oracles.random_model(seed, harsh)
        inputs = (*arguments(*model), lanes_for(len(model[2])))
        every_path, joint = oracles.enumerate_paths(*model)
        value, smoothed, *derivatives = inference.forward_backward(*inputs)
        assert value == pytest.approx(logsumexp(joint), rel=1e-12, abs=1e-12)
        smoothed = smoothed.copy()  # it lies in the scratch array
        np.testing.assert_allclose(smoothed, oracles.enumerated_marginals(*model), atol=1e-10)
        assert all(np.isfinite(d).all() for d in derivatives)
        np.testing.assert_array_equal(passes_of(*inputs).viterbi(), [every_path[joint.argmax()]])
        np.testing.assert_allclose(
            passes_of(*inputs).probabilities(SMOOTHED)[0], smoothed, atol=1e-12
        )

        step = seed % len(smoothed)
        blanked = model[0] * (np.arange(len(smoothed)) != step)[:, None]
        rest = oracles.enumerated_log_likelihood(blanked, *model[1:])
        held_out = passes_of(*inputs).log_predictions(HELD_OUT)
        assert held_out[0, step] == pytest.approx(value - rest, abs=1e-9)
        assert passes_of(*inputs).log_predictions(PREDICTED).sum() == pytest.approx(value)
        np.testing.assert_allclose(
            passes_of(*inputs).probabilities(HELD_OUT)[0, step],
            oracles.enumerated_marginals(blanked, *model[1:])[step],
            atol=1e-10,
        )


@pytest.mark.parametrize("harsh", [False, True])
@pytest.mark.parametrize("which", [1, 2])
def test_derivatives_match_finite_differences_on_the_log_scale(harsh, which):
    for seed in range(15):
        model = oracles.random_model(seed, harsh)

        def value(nudge, model=model):
            changed = [x * np.exp(nudge) if i == which else x for i, x in enumerate(model)]
            return oracles.enumerated_log_likelihood(*changed)

        outputs = inference.forward_backward(*arguments(*model), lanes_for(len(model[2])))
        expected = oracles.finite_differences(value, np.zeros_like(model[which]), 1e-4)
        np.testing.assert_allclose(outputs[1 + which] * model[which], expected, atol=1e-6)


@pytest.mark.parametrize("n_states", [5, 8, 9, 20])
@pytest.mark.parametrize("left_to_right", [False, True])
def test_long_series_at_every_vector_width(n_states, left_to_right):
    rng = np.random.default_rng(n_states)
    transition = rng.dirichlet(np.ones(n_states), size=n_states)
    if left_to_right:
        transition = np.triu(transition) / np.triu(transition).sum(axis=1, keepdims=True)
    table, initial = 20 * rng.normal(size=(700, n_states)), np.full(n_states, 1 / n_states)
    value, smoothed, d_transition, _ = inference.forward_backward(
        *arguments(table, transition[None], initial, [700]), lanes_for(n_states)
    )
    assert value == pytest.approx(oracles.log_space_forward(table, transition, initial), rel=1e-12)
    moves = d_transition[0] * transition
    np.testing.assert_allclose(moves.sum(axis=1), smoothed[:-1].sum(axis=0), atol=1e-8)
    np.testing.assert_allclose(moves.sum(axis=0), smoothed[1:].sum(axis=0), atol=1e-8)


def test_a_million_steps_keep_their_precision():
    table = np.random.default_rng(0).normal(size=(1_000_000, 2))
    law = np.array([0.3, 0.7])
    value, *_ = inference.forward_backward(
        *arguments(table, np.array([[law, law]]), law, [len(table)]), lanes_for(2)
    )
    assert value == pytest.approx(np.log(np.exp(table) @ law).sum(), rel=1e-12)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_sampled_paths_follow_the_enumerated_posterior(seed, zeros):
    table, *chain = oracles.random_model(seed, zeros)
    model = (table / table.std() if table.size > 1 else table, *chain)
    _, joint = oracles.enumerate_paths(*model)
    drawn = draw_paths(model, 20_000)
    codes = np.ravel_multi_index(drawn.T, [table.shape[1]] * len(table))
    counts = np.bincount(codes, minlength=len(joint))
    assert counts[np.isneginf(joint)].sum() == 0
    assert stats.binom.cdf(counts, len(drawn), softmax(joint)).min() > 1e-6
    assert stats.binom.sf(counts - 1, len(drawn), softmax(joint)).min() > 1e-6


def test_no_path_takes_a_forbidden_step_to_reach_the_best_fitting_state():
    cycle = 0.8 * np.eye(3) + 0.2 * np.roll(np.eye(3), 1, axis=1)
    table = stats.norm([0, 10, 20], 0.1).logpdf([[0], [20]])
    assert (draw_paths((table, cycle[None], np.eye(3)[0], [2]), 200) == [0, 1]).all()
