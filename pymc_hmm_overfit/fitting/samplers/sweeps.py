"""One compiled Gibbs sweep, for any family: the path, then the chain, then the emissions."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.families.base import Family
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.paths import sample_path
from pymc_hmm_overfit.kernels.random import dirichlet, move_on_simplex
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for, load, store
from pymc_hmm_overfit.kernels.stationary import stationary_law
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.priors.transition import TransitionPrior


class Target(NamedTuple):
    """A ``Problem`` in a form that compiled code can read."""

    family: Family
    prior: TransitionPrior
    y: Floats
    bounds: Ints
    stationary_start: bool
    estimated_start: bool
    lanes: Lanes


class Position(NamedTuple):
    """The parameters. With a leading axis on each, a trace or a ladder of them."""

    theta: Floats  # (parameter, state)
    transition: Floats  # (1, state, next_state)
    initial: Floats  # (state,)


class Scratch(NamedTuple):
    """Arrays as long as the data, made once for many sweeps."""

    table: Floats
    work: Floats
    uniforms: Floats
    states: Ints


def target_of(problem: Problem) -> Target:
    """Return what the compiled samplers need of a problem."""
    return Target(
        problem.family,
        problem.transition_prior,
        problem.series.columns,
        problem.series.bounds,
        problem.initial == "stationary",
        problem.initial == "estimated",
        lanes_for(problem.n_states),
    )


def make_scratch(target: Target) -> Scratch:
    """Allocate the scratch arrays."""
    n_steps, n_states = len(target.y), len(target.prior.concentration)
    table, work = np.empty((n_steps, n_states)), np.empty((2, n_steps, n_states))
    return Scratch(table, work, np.empty(n_steps), np.empty(n_steps, np.int64))


@subroutine
def overwrite(destination: Floats, source: Floats) -> None:
    """Do ``destination[...] = source``, at a small part of its compile time."""
    for i in range(source.size):
        destination.flat[i] = source.flat[i]


@subroutine
def record(trace: Position, index: int, position: Position) -> None:
    """Copy a position into a trace."""
    overwrite(trace.theta[index], position.theta)
    overwrite(trace.transition[index], position.transition)
    overwrite(trace.initial[index], position.initial)


@subroutine
def _draw_chain(rng: Generator, target: Target, position: Position, states: Ints) -> None:
    prior, transition = target.prior, position.transition[0]
    n_states = len(transition)
    counts, firsts = prior.concentration.copy(), np.ones(n_states)
    for s in range(len(target.bounds) - 1):
        firsts[states[target.bounds[s]]] += 1
        for t in range(target.bounds[s] + 1, target.bounds[s + 1]):
            counts[states[t - 1], states[t]] += 1
    if target.estimated_start:
        overwrite(position.initial, dirichlet(rng, firsts))
    for i in range(n_states):
        previous = transition[i].copy()
        if prior.barrier > 0 or prior.lower > 0:
            move_on_simplex(rng, transition[i], counts[i], prior.barrier, prior.lower, 3 * n_states)
        else:
            overwrite(transition[i], dirichlet(rng, counts[i]))
        if target.stationary_start:
            # The row's update ignored that the first states depend on it, so it is a proposal.
            law, log_ratio = stationary_law(transition), 0.0
            for j in range(n_states):
                if firsts[j] > 1:
                    log_ratio += (firsts[j] - 1) * np.log(law[j] / position.initial[j])
            if np.log(rng.random()) < log_ratio:
                overwrite(position.initial, law)
            else:
                overwrite(transition[i], previous)


@kernel
def draw_parameters(
    rng: Generator, target: Target, position: Position, states: Ints, weights: Floats, power: float
) -> None:
    """Update ``position`` given the path. ``weights`` (time, state) is scratch."""
    _draw_chain(rng, target, position, states)
    zero = simd.full(target.lanes, 0.0)
    one_hot = np.zeros((weights.shape[1], len(target.lanes)))
    for j in range(len(one_hot)):
        one_hot[j, j] = power
    for t in range(len(states)):
        store(weights, t, load(one_hot, states[t], zero))
    target.family.draw(rng, position.theta, target.y, weights, target.lanes)


@subroutine
def draw_states(rng: Generator, target: Target, position: Position, scratch: Scratch) -> float:
    """Draw ``scratch.states`` given ``scratch.table``, and return the log-likelihood."""
    table, work, uniforms, states = scratch
    for t in range(len(uniforms)):
        uniforms[t] = rng.random()
    _, transition, initial = position
    return sample_path(
        table, transition, initial, target.bounds, uniforms, work, states, target.lanes
    )


@kernel
def run_sweeps(
    rng: Generator,
    target: Target,
    position: Position,
    thin: int,
    trace: Position,
    log_likelihood: Floats,
    scratch: Scratch,
) -> None:
    """Make ``thin`` sweeps per entry of the trace, recording where the last one began."""
    for sweep in range(thin * len(log_likelihood)):
        i = sweep // thin
        target.family.log_emission(position.theta, target.y, scratch.table, target.lanes)
        log_likelihood[i] = draw_states(rng, target, position, scratch)
        record(trace, i, position)
        draw_parameters(rng, target, position, scratch.states, scratch.table, 1.0)
