"""The draws of a user's model, and of a ``HiddenMarkov.dist`` with fixed parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.random import Generator
from pymc.pytensorf import resolve_shapes, rvs_in_graph
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.encoder import Encoder
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.distributions.arguments import current_value
from pymc_hmm_overfit.distributions.emission import is_random, known_shape, log_emission_table
from pymc_hmm_overfit.distributions.random_variable import HiddenMarkovRV, split_inputs
from pymc_hmm_overfit.draws.covariates import Covariates
from pymc_hmm_overfit.draws.posterior import CHOSEN_LABELS, Future, Posterior, drawn_in, flat_values
from pymc_hmm_overfit.draws.users.covariates import DataCovariates
from pymc_hmm_overfit.draws.users.future import FutureModel
from pymc_hmm_overfit.draws.users.graphs import Evaluator
from pymc_hmm_overfit.draws.users.parts import NEEDS_SET_DATA, GraphEmission
from pymc_hmm_overfit.draws.users.reader import (
    Reader,
    family_of,
    fastest_form,
    free_moves,
    graph_emission,
    source_of,
)
from pymc_hmm_overfit.draws.users.refit import Refittable, refittable
from pymc_hmm_overfit.draws.users.symmetry import Symmetry, generators
from pymc_hmm_overfit.ops.base import graph_lock
from pymc_hmm_overfit.parts.emission import Variables
from pymc_hmm_overfit.parts.emissions import build_emission
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters, take_states
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.rows import StationaryStart, flat_start
from pymc_hmm_overfit.parts.stays import STAYS
from pymc_hmm_overfit.priors.transition import TransitionPrior, prior_of, read_transition_prior

_BY_HAND = "Build your model with each number of states, and compare the fits with `az.compare`."


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Posterior):
    """Draws of a user's model. ``renaming`` (draw, state) leads from those given to these."""

    reader: Reader
    renaming: Ints

    advice = (
        "Raise `tune` and `draws` in `pm.sample`; if chains still differ, give them `initvals`."
    )

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.reader.variable.name

    @property
    def n_threads(self) -> int:
        """Compiled PyTensor functions allow only one."""
        by_graph = isinstance(self.emission, GraphEmission | Refittable) or self.hmm.moves.varies
        return 1 if by_graph else super().n_threads

    @property
    def row_axes(self) -> dict[str, Any]:
        return self.reader.batch_axes or super().row_axes

    @property
    def row_coords(self) -> dict[str, Any]:
        return {} if self.reader.batch_axes else super().row_coords

    def matrices(self, purpose: str) -> Floats:
        if self.hmm.moves.varies:
            raise ValueError(
                f"{purpose} needs a single transition matrix, but in this model it changes with "
                "time or between series."
            )
        return self.typical_matrices

    def require_fixed_emissions(self, purpose: str) -> None:
        if self.emission.varies:
            raise ValueError(
                f"{purpose} needs one emission law per state, but in this model it changes "
                "with time or between series."
            )

    def permuted(self, permutations: Ints) -> Self:
        renaming = np.take_along_axis(self.renaming, permutations, axis=1)
        return replace(super().permuted(permutations), renaming=renaming)

    def on(self, data: Any) -> Self:
        if self.reader.batch_axes:
            raise ValueError(NEEDS_SET_DATA)
        return super().on(data)

    @property
    def transition_prior(self) -> TransitionPrior | None:
        source = source_of(self.reader.chain.transition)
        prior = prior_of(source)
        return read_transition_prior(prior, self.n_states) if prior and source.ndim == 2 else None

    @property
    def n_parameters(self) -> float:
        """A built-in form counts parameters that the user may have fixed, tied or shared."""
        return min(self.emission.n_parameters, self.reader.emission.n_parameters)

    @cached_property
    def covariates(self) -> Covariates:
        if not (self.emission.varies or self.hmm.moves.varies):
            return Covariates(self.hmm, self.parameters)
        return DataCovariates(self.hmm, self.parameters, self.reader, self.renaming)

    def _n_free(self, tensors: Any) -> int:
        return sum(x[0].size for x in self.reader.evaluator.reached(list(tensors)).values())

    def _check_chain_is_free(self) -> None:
        """Refuse a chain with structure, which a smaller model could not be known to keep."""
        matrices, size = self.matrices("The order posterior"), self.n_states
        if (
            self._n_free(self.reader.chain[:1]) < size * (size - 1)
            or not matrices.any(axis=0).all()
        ):
            raise ValueError(
                "This model's transitions are fixed, tied or forbidden in part, so it has no "
                f'version with fewer states. `fit` takes allowed="left_to_right". {_BY_HAND}'
            )
        if not self._n_free(self.reader.chain[1:2]) and np.ptp(self.initial) > 0:
            raise ValueError(f"This model fixes the first state, so it cannot lose any. {_BY_HAND}")

    @cached_property
    def _free_family(self) -> str | None:
        """The built-in family, if each state has all its parameters to itself."""
        family, theta = family_of(self.reader.emission), self.parameters.emission
        if family is None or not (np.ptp(theta, axis=2).any(axis=0).all() or self.n_states == 1):
            return None
        enough = (
            self._n_free(self.reader.emission.components)
            >= self.n_states * self.emission.n_parameters
        )
        return family if enough else None

    def like_options(self) -> Options:
        self._check_chain_is_free()
        if self._free_family is None or self.reader.batch_axes:
            raise ValueError(
                "Only a built-in family with all its parameters free can be refitted with fewer "
                "states. Build your model again with the order that `order_posterior` gives, and "
                "sample that; or state it to `fit`, which takes formulas and `shared` parameters."
            )
        initial = "estimated" if self._n_free(self.reader.chain[1:2]) else "uniform"
        if (
            np.allclose(np.vecmat(self.initial, self.typical_matrices), self.initial)
            and initial != "uniform"
        ):
            initial = "stationary"
        return Options(self._free_family, read_transition_prior(None, self.n_states), True, initial)

    def for_merging(self, regimes: bool) -> Self:
        self._check_chain_is_free()
        hmm = replace(self.hmm, start=flat_start(self.n_states))
        parameters = self.parameters._replace(start=self.initial[:, None, None])
        if self._free_family not in {None, "categorical"}:
            options = Options(self._free_family, self.hmm.moves.prior)  # type: ignore[arg-type]
            hmm = replace(hmm, emission=build_emission(options, self.data, {}))
        elif not regimes and self._free_family is None and self.n_states > 1:
            axes = Symmetry(self.reader, generators(self.n_states)).of_emission()
            counts = self.occupancy * self.data.observed.sum()
            if not (found := axes and refittable(self.reader, axes, counts)):
                raise ValueError(
                    "The states of this model are not alike, each with a small slice of the same "
                    'free variables, so merged ones cannot be refitted. method="regimes" needs no '
                    f"refit. {_BY_HAND}"
                )
            hmm, parameters = (
                replace(hmm, emission=found[0]),
                parameters._replace(emission=found[1]),
            )
        return replace(self, hmm=hmm, parameters=parameters)

    def renamed(self, posterior: xr.Dataset, permutations: Ints) -> xr.Dataset:
        reader = self.reader
        if (axes := Symmetry(reader, permutations).of_model()) is None:
            raise ValueError(
                "No permutation of this model's free variables renames its states and keeps its "
                "joint density, as happens when states have different priors. The other functions "
                "of this package align the labels themselves, and still work."
            )
        posterior = reader.posterior.transpose("chain", "draw", ...)
        by_name = {rv.name: own for rv, own in axes.items()}
        dims = {posterior[name].dims[axis + 1] for name, own in by_name.items() for axis in own}
        for name in drawn_in(posterior):
            variable = posterior[name]
            named = [i - 1 for i, dim in enumerate(variable.dims) if dim in dims]
            own = by_name.get(name, () if name in reader.model.named_vars else named)
            values = take_states(flat_values(variable), permutations, *own)
            posterior[name] = variable.copy(data=values.reshape(variable.shape))
        if derived := [v for v in reader.model.deterministics if v.name in posterior]:
            fresh = replace(reader, given=posterior).evaluator.at_all_draws(derived)
            for variable, value in zip(derived, fresh, strict=True):
                old = posterior[variable.name]
                posterior[variable.name] = old.copy(data=value.reshape(old.shape))
        return posterior

    def future(
        self, sequence: int, steps: int, given: Any, lags: Mapping[str, int], rng: Generator
    ) -> Future:
        if not (self.emission.varies or self.hmm.moves.varies or lags or given is not None):
            values = self.sample(rng, np.arange(len(self)), steps)
            return Future(0, lambda ahead, _: (self.typical_matrices, values[:, ahead - 1]))
        span = self.data.span(sequence)
        series, history = span.start // self.reader.steps_shape[-1], self.data.values[span]
        future = {} if given is None else dict(given)
        later = FutureModel(self.reader, series, history, steps, future, lags, rng)

        def step(ahead: int, past: Floats) -> tuple[Floats, Floats]:
            found = (later.step(draw, ahead - 1, own) for draw, own in enumerate(past))
            matrices, values = map(np.array, zip(*found, strict=True))
            return take_states(matrices, self.renaming, 1, 2), take_states(values, self.renaming, 1)

        return Future(max(lags.values(), default=0), step)

    def shown(self) -> Variables:
        reader = self.reader
        found: Variables = {}
        symmetry = Symmetry(reader, generators(self.n_states))
        axes = (symmetry.of_emission() or {}) | (
            (self.hmm.moves.varies and symmetry.of_chain()) or {}
        )
        settled = (self.renaming == np.arange(self.n_states)).all()
        for rv in reader.evaluator.reached(
            [*reader.emission.components, *reader.chain[: self.hmm.moves.varies]]
        ):
            variable, own = reader.posterior[rv.name], axes.get(rv, ())
            if rv in axes or settled:
                values = take_states(flat_values(variable), self.renaming, *own)
                rest = [str(d) for i, d in enumerate(variable.dims[1:]) if i and i not in own]
                dims = ("state", "next_state")[: len(own)]
                found[rv.name] = (*dims, *rest), np.moveaxis(values, own, range(1, len(own) + 1))
        return found

    def truncation(self) -> float | None:
        sticks = [
            float(values[..., -1].mean(axis=0).max())
            for rv, values in self.reader.evaluator.reached(self.reader.emission.components).items()
            if isinstance(rv.owner.op, pm.StickBreakingWeights.rv_type)
        ]
        return max(sticks, default=None)


@graph_lock()
def read_model(posterior: xr.Dataset, model: pm.Model | None, var_name: str | None) -> Sampled:
    """Return the draws of one observed ``HiddenMarkov`` variable."""
    reader = Reader.find(model, var_name, posterior)
    samples = {dim: posterior[dim].values for dim in ("chain", "draw")}
    renaming = np.tile(np.arange(reader.n_states), (reader.evaluator.n_draws, 1))
    chosen = CHOSEN_LABELS in posterior.attrs
    return Sampled(*reader.parts(), samples, chosen, reader=reader, renaming=renaming)


@graph_lock()
def read_dist(name: str, dist: TensorVariable) -> Posterior:
    """Return a ``HiddenMarkov.dist`` with fixed parameters as one draw, with no data."""
    if not (is_random(dist) and isinstance(dist.owner.op, HiddenMarkovRV)):
        raise TypeError(f"`{name}` must come from HiddenMarkov.dist.")
    (chain, components), layout = split_inputs(dist.owner.inputs), dist.owner.op.layout
    event = tuple(map(current_value, known_shape(dist)[dist.ndim - dist.owner.op.ndim_supp + 1 :]))
    table = log_emission_table(components, pt.tensor(shape=(1, *event)), layout.per_state)
    if dist.ndim > 1 + len(event) or not chain.transition.type.broadcastable[0]:
        raise ValueError(f"`{name}` must be one series with one transition matrix.")
    if rvs_in_graph([chain.transition, *resolve_shapes([table])]):
        raise ValueError(f"`{name}` must have fixed parameters, not random ones.")
    encoder = Encoder(channels=tuple(range(event[0])) if event else None)
    data = Data(
        np.full((1, *(event or (1,))), np.nan),
        np.ones(1, int),
        np.arange(1),
        pd.RangeIndex(1),
        encoder,
    )
    emission, theta = fastest_form(graph_emission(dist, Evaluator({}, {}, 1), data, (1, *event)))
    matrix, size = np.array(chain.transition.eval(mode="FAST_COMPILE"))[None], layout.n_states
    hmm = Hmm(emission, free_moves(size), flat_start(size, StationaryStart), STAYS["geometric"])
    return Posterior(hmm, Parameters(theta, matrix, matrix[:, :, :1], np.ones((1, 1, size))), {})
