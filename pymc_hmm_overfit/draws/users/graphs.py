"""Evaluates pieces of a PyMC model at posterior draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import Mode
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.ops.base import graph_lock

INTERPRETED = Mode("py", "fast_compile").including("canonicalize", "stabilize")
_WORTH_COMPILING = 100
"""With fewer draws than this, NumPy finishes before Numba would have started."""


@dataclass(frozen=True)
class Evaluator:
    """Holds each free variable's draws (draw, ...), or None if the posterior lacks them."""

    values: Mapping[TensorVariable, np.ndarray | None]
    observed: Mapping[TensorVariable, TensorVariable]
    n_draws: int
    blanks: dict[TensorVariable, TensorVariable] = field(default_factory=dict)
    """What stands for each free variable in a detached graph."""

    def reached(self, outputs: Sequence[TensorVariable]) -> dict[TensorVariable, np.ndarray]:
        """Return the draws of the free variables that the outputs directly depend on."""
        inputs = set(ancestors(outputs, blockers=[*self.values, *self.observed]))
        found = {}
        for variable, values in self.values.items():
            if variable in inputs or self.blanks.get(variable) in inputs:
                if values is None:
                    raise ValueError(f"The posterior has no draws of {variable.name!r}.")
                found[variable] = values
        return found

    @graph_lock()
    def detach(self, outputs: Sequence[TensorVariable]) -> tuple[list[Any], dict[Any, np.ndarray]]:
        """Return the graphs with blanks for their free variables, and the draws of each blank."""
        reached = self.reached(outputs)
        blanks = {rv: self.blanks.setdefault(rv, rv.type()) for rv in reached}
        graphs = clone_replace(list(outputs), {**self.observed, **blanks}, rebuild_strict=False)
        return graphs, {blanks[variable]: values for variable, values in reached.items()}

    @graph_lock()
    def at_all_draws(self, outputs: Sequence[TensorVariable]) -> list[np.ndarray]:
        """Return each output with a leading axis of draws."""
        graphs, draws = self.detach(outputs)
        batched = {b: b.type.clone(shape=(None, *b.type.shape))() for b in draws}
        graphs = vectorize_graph(graphs, batched)
        function = pm.compile(
            list(batched.values()), graphs, mode=INTERPRETED, on_unused_input="ignore"
        )
        results = zip(function(*draws.values()), outputs, strict=True)
        return [
            np.array(np.broadcast_to(x, (self.n_draws, *x.shape[x.ndim - out.ndim :])), order="C")
            for x, out in results
        ]

    @graph_lock()
    def at_one_draw(
        self,
        output: TensorVariable | Sequence[TensorVariable],
        inputs: Sequence[TensorVariable] = (),
        rng: np.random.Generator | None = None,
    ) -> Callable[..., Any]:
        """Return a function of a draw's number and the values of any further inputs."""
        single = isinstance(output, TensorVariable)
        graphs, draws = self.detach([output] if single else list(output))
        function = pm.compile(
            [*draws, *inputs],
            graphs[0] if single else graphs,
            mode=None if self.n_draws >= _WORTH_COMPILING else INTERPRETED,
            random_seed=rng and int(rng.integers(2**63)),
            on_unused_input="ignore",
        )

        def evaluate(draw: int, *arguments: Any) -> Any:
            with np.errstate(all="ignore"):  # a branch that is not taken may be undefined
                return function(*(values[draw, ...] for values in draws.values()), *arguments)

        return evaluate
