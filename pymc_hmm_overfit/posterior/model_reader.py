"""Finds the hidden Markov variable in a user's model, and reads its draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from pymc.pytensorf import extract_obs_data
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.distributions.random_variable import Chain, HiddenMarkovRV, split_inputs
from pymc_hmm_overfit.families import FAMILIES
from pymc_hmm_overfit.families.base import state_rows
from pymc_hmm_overfit.posterior.emissions import Emissions, FamilyEmissions
from pymc_hmm_overfit.posterior.graphs import Evaluator
from pymc_hmm_overfit.posterior.model_emissions import ModelEmissions
from pymc_hmm_overfit.posterior.record import Draws
from pymc_hmm_overfit.priors.transition import TransitionPrior, prior_of, read_transition_prior
from pymc_hmm_overfit.series import Series, as_floats

_BUILT_IN = {
    pm.Normal.rv_type: "normal",
    pm.Poisson.rv_type: "poisson",
    pm.Categorical.rv_type: "categorical",
    pm.MvNormal.rv_type: "mvnormal",
}


def flat_values(variable: Any) -> np.ndarray:
    """Return a posterior variable as a fresh array (draw, ...), one chain after another."""
    values = np.array(variable.variable.transpose("chain", "draw", ...), order="C")
    return values.reshape(-1, *values.shape[2:])


def sample_coords(posterior: Any) -> dict[str, Any]:
    """Return the labels of the chains and the draws."""
    return {dim: posterior[dim].values for dim in ("chain", "draw")}


@dataclass(frozen=True)
class ModelReader:
    """One observed ``HiddenMarkov`` variable of a model, with the model's posterior."""

    model: pm.Model
    variable: TensorVariable
    posterior: Any

    @classmethod
    def find(cls, model: pm.Model | None, var_name: str | None, posterior: Any) -> Self:
        """Take the model from the context if need be, and its only series if none is named."""
        model = model or pm.Model.get_context(error_if_none=False)
        if model is None:
            raise TypeError("These draws are not from `fit`, so pass the PyMC model as `model=`.")
        found = {v.name: v for v in model.observed_RVs if isinstance(v.owner.op, HiddenMarkovRV)}
        if var_name is None and len(found) == 1:
            (var_name,) = found
        if var_name not in found:
            raise ValueError(
                f"`var_name` must name an observed HiddenMarkov variable. The model has {[*found]}."
            )
        return cls(model, found[var_name], posterior)

    @cached_property
    def evaluator(self) -> Evaluator:
        """Evaluates the model's graphs at the posterior draws."""
        values = {
            rv: flat_values(self.posterior[rv.name]).astype(rv.dtype)
            if rv.name in self.posterior
            else None
            for rv in self.model.free_RVs
        }
        observed = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        return Evaluator(
            values, observed, self.posterior.sizes["chain"] * self.posterior.sizes["draw"]
        )

    @property
    def chain(self) -> Chain:
        """The tensors of the hidden chain."""
        return split_inputs(self.variable.owner.inputs)[0]

    @cached_property
    def y(self) -> Floats:
        """The data, as (*batch, time, *event)."""
        return as_floats(extract_obs_data(self.model.rvs_to_values[self.variable]))

    @property
    def steps_shape(self) -> tuple[int, ...]:
        """The shape of the batch, and then the length."""
        return self.y.shape[: self.y.ndim - self.variable.owner.op.ndim_supp + 1]

    def _labels(self, axis: int) -> pd.Index:
        dims = self.model.named_vars_to_dims.get(self.variable.name)
        labels = self.model.coords.get(dims[axis]) if dims else None
        return pd.RangeIndex(self.y.shape[axis]) if labels is None else pd.Index(list(labels))

    @cached_property
    def series(self) -> Series:
        """The data, with the series of a batch laid end to end."""
        *batch, n_steps = self.steps_shape
        event = self.y.shape[len(batch) + 1 :]
        if len(event) > 1:
            raise ValueError("Each observation must be a number or a vector to be post-processed.")
        n_series = int(np.prod(batch))
        lengths = self.chain.lengths.eval(mode="FAST_COMPILE")
        return Series(
            self.y.reshape(-1, *event),
            np.tile(lengths if len(lengths) else [n_steps], n_series),
            self._labels(len(batch))[np.tile(np.arange(n_steps), n_series)],
            self._labels(-1) if event else None,
        )

    @cached_property
    def emissions(self) -> ModelEmissions:
        """The emissions, evaluated through PyMC."""
        return model_emissions(self.variable, self.evaluator, self.y)

    def draws(self) -> Draws:
        """Return the common record."""
        batch = self.steps_shape[:-1]
        dims = self.model.named_vars_to_dims.get(self.variable.name)
        names = [*(dims or [f"series_{i}" if i else "series" for i in range(len(batch))])]
        known = self.chain.known_states.eval(mode="FAST_COMPILE")
        return Draws(
            self.series,
            fastest_form(self.emissions, self.series),
            *self._transitions_and_initial(),
            sample_coords(self.posterior),
            {dim: self._labels(i) for i, dim in enumerate([*names[: len(batch)], "time"])},
            np.broadcast_to(known, self.steps_shape).ravel() if known.size else None,
            self._transition_prior(),
            self.emissions,
            self.model.coords.get("state"),
        )

    def _transition_prior(self) -> TransitionPrior | None:
        source, n_states = self.chain.transition, self.variable.owner.op.layout.n_states
        while source.owner and isinstance(source.owner.op, DimShuffle | SpecifyShape):
            source = source.owner.inputs[0]
        prior = prior_of(source)
        return read_transition_prior(prior, n_states) if prior and source.ndim == 2 else None

    def _transitions_and_initial(self) -> tuple[Floats | Callable[[int], Floats], Floats]:
        transition, n_states = self.chain.transition, self.variable.owner.op.layout.n_states
        (initial,) = self.evaluator.at_all_draws([self.chain.initial])
        first = initial.reshape(len(initial), -1, n_states)[:, 0].copy()
        if all(transition.type.broadcastable[:-2]) and initial.size == first.size:
            (matrices,) = self.evaluator.at_all_draws([transition])
            return matrices.reshape(-1, n_states, n_states), first

        evaluate, shape = self.evaluator.at_one_draw(transition), self.steps_shape
        starts = self.series.bounds[self.series.bounds < shape[-1]]

        def matrices_of(draw: int) -> Floats:
            matrices = np.empty((*shape, n_states, n_states))
            matrices[...] = evaluate(draw)
            matrices[..., starts, :, :] = initial[draw][..., None, None, :]
            return matrices.reshape(-1, n_states, n_states)

        return matrices_of, first


def model_emissions(variable: TensorVariable, evaluator: Evaluator, y: Floats) -> ModelEmissions:
    """Return the emissions of a ``HiddenMarkov`` variable, evaluated through PyMC."""
    # Deriving a density clones the graph, after which its free variables could not be found.
    components, _ = evaluator.detach(split_inputs(variable.owner.inputs)[1])
    return ModelEmissions(components, variable.owner.op.layout, evaluator, y)


def fastest_form(general: ModelEmissions, series: Series) -> Emissions:
    """Return the emissions, as a built-in family if they are one, which is much faster."""
    names = {_BUILT_IN.get(type(component.owner.op)) for component in general.components}
    if general.varies or len(names) > 1 or None in names:
        return general
    kind, theta = FAMILIES[names.pop()], state_rows(general.parameters()).copy()
    # Only merging looks at the prior, and it scales its own, so any two values will do here.
    extremes = np.array([0.0, len(theta[0]) - 1 if kind.traits.categorical else 1.0])
    values = np.outer(extremes, np.ones(series.columns.shape[1]))
    stand_in = Series(
        values if kind.traits.multivariate else extremes, np.array([2]), pd.RangeIndex(2)
    )
    return FamilyEmissions(kind.from_series(stand_in), theta, series.columns)
