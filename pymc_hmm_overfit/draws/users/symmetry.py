"""Which axes of a model's free variables run over the states.

Nothing else about a user's model is inferred. Each answer is verified, at several draws, against
the model's own arrays and its own log density.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.basic import conditional_logp

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.draws.users.reader import Reader
from pymc_hmm_overfit.parts.hmm import take_states

type Axes = dict[Any, tuple[int, ...]]
"""For each free variable, its state axes in an array (draw, ...)."""

_MOST_GUESSES = 4096
_MOST_TRIALS = 8


def generators(n_states: int) -> Ints:
    """Return a swap and a rotation, from which every permutation can be made."""
    states = np.arange(n_states)
    return np.array([np.r_[states[1::-1], states[2:]], np.roll(states, 1)])


class Symmetry:
    """Tries ways to permute the variables, for some ``permutations`` (trial, state)."""

    def __init__(self, reader: Reader, permutations: Ints) -> None:
        orders = np.unique(permutations, axis=0)
        orders = orders[np.linspace(0, len(orders) - 1, _MOST_TRIALS).astype(int)]
        self._reader, self._orders = reader, orders
        draws = np.linspace(0, reader.evaluator.n_draws - 1, len(orders)).astype(int)
        self._values = {rv: x[draws] for rv, x in reader.evaluator.values.items() if x is not None}
        self._tried = {rv: x.copy() for rv, x in self._values.items()}
        self._evaluator, self._emission = reader.at(self._tried, len(orders))

    def _guesses(self, variables: Any, most_first: bool) -> Iterator[Axes]:
        size = self._reader.n_states
        axes = [
            (rv, i)
            for rv in variables
            for i, n in enumerate(self._values[rv].shape)
            if i and n == size
        ]
        counts = range(len(axes), -1, -1) if most_first else range(len(axes) + 1)
        subsets = itertools.chain.from_iterable(itertools.combinations(axes, n) for n in counts)
        for subset in itertools.islice(subsets, _MOST_GUESSES):
            yield {rv: tuple(axis for other, axis in subset if other is rv) for rv in variables}

    def _first(
        self, guesses: Any, evaluate: Callable[[int], Sequence[Any]], *state_axes: tuple[int, ...]
    ) -> Axes | None:
        """Return the first guess under which each output is just permuted along its state axes."""
        trials = range(len(self._orders))
        self._apply({})
        expected = [
            [
                take_states(np.array(output)[None], self._orders[[i]], *axes)[0]
                for output, axes in zip(evaluate(i), state_axes, strict=True)
            ]
            for i in trials
        ]
        for guess in guesses:
            self._apply(guess)
            pairs = (pair for i in trials for pair in zip(evaluate(i), expected[i], strict=True))
            if all(np.allclose(*pair, rtol=1e-9, atol=1e-9) for pair in pairs):
                return guess
        return None

    def _apply(self, axes: Axes) -> None:
        for rv, values in self._values.items():
            self._tried[rv][...] = take_states(values, self._orders, *axes.get(rv, ()))

    def of_emission(self) -> Axes | None:
        """Return the axes whose permutation just renames the emission's states, if any do."""
        guesses = self._guesses(self._reached(self._emission.components), most_first=True)
        return self._first(guesses, lambda trial: [self._emission.table_of(trial)], (-1,))

    def of_chain(self) -> Axes | None:
        """Return those that just rename the states of the transitions and the initial law."""
        tensors = self._reader.chain[:2]
        guesses = self._guesses(self._reached(tensors), most_first=True)
        return self._first(guesses, self._evaluator.at_one_draw(tensors), (-1, -2), (-1,))

    def of_model(self) -> Axes | None:
        """Return both, with the fewest other axes that then leave the joint density as it was."""
        emission, chain = self.of_emission(), self.of_chain()
        if emission is None or chain is None:
            return None
        model, evaluator, known = self._reader.model, self._evaluator, emission | chain
        blanks = {rv: evaluator.blanks.setdefault(rv, rv.type()) for rv in model.free_RVs}
        terms = [*conditional_logp(blanks | dict(evaluator.observed)).values(), *model.potentials]
        density = evaluator.at_one_draw([pm.math.sum([term.sum() for term in terms])])
        others = self._guesses([rv for rv in self._values if rv not in known], most_first=False)
        return self._first((known | guess for guess in others), density, ())

    def _reached(self, outputs: Any) -> list[Any]:
        return list(self._evaluator.reached(list(outputs)))
