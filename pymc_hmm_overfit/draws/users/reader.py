"""Finds the hidden Markov variable in a user's model, with its data and its parts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.pytensorf import extract_obs_data
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.encoder import Encoder
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import as_floats, recode
from pymc_hmm_overfit.distributions.emission import parameters_of
from pymc_hmm_overfit.distributions.random_variable import Chain, HiddenMarkovRV, split_inputs
from pymc_hmm_overfit.draws.posterior import flat_values, in_order
from pymc_hmm_overfit.draws.users.graphs import Evaluator
from pymc_hmm_overfit.draws.users.parts import GraphEmission, GraphMoves, GraphStart, pointers
from pymc_hmm_overfit.kernels import gaussian
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.parts.categorical import Categorical
from pymc_hmm_overfit.parts.coefficients import Coefficients, Predictor
from pymc_hmm_overfit.parts.emission import Emission
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters
from pymc_hmm_overfit.parts.mvnormal import MvNormal
from pymc_hmm_overfit.parts.regression import Regression
from pymc_hmm_overfit.parts.rows import MATRIX, Rows, flat_start
from pymc_hmm_overfit.parts.stays import STAYS
from pymc_hmm_overfit.priors.transition import TransitionPrior

_BUILT_IN = {
    pm.Normal.rv_type: "normal",
    pm.Poisson.rv_type: "poisson",
    pm.Categorical.rv_type: "categorical",
    pm.MvNormal.rv_type: "mvnormal",
}


def source_of(tensor: TensorVariable) -> TensorVariable:
    """Return the variable that a tensor is a mere reshaping of."""
    while tensor.owner and isinstance(tensor.owner.op, DimShuffle | SpecifyShape):
        tensor = tensor.owner.inputs[0]
    return tensor


@dataclass(frozen=True, eq=False)
class Reader:
    """One observed ``HiddenMarkov`` variable of a model, with the model's posterior."""

    model: pm.Model
    variable: TensorVariable
    given: xr.Dataset

    @classmethod
    def find(cls, model: pm.Model | None, var_name: str | None, posterior: xr.Dataset) -> Self:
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
    def _category(self) -> tuple[str, str] | None:
        """The names of a categorical emission's probabilities and of their labelled last axis."""
        first, *others = split_inputs(self.variable.owner.inputs)[1]
        if others or _BUILT_IN.get(type(first.owner.op)) != "categorical":
            return None
        name = source_of(parameters_of(first)[0][0]).name
        dims = self.model.named_vars_to_dims.get(name, ())
        labelled = (
            len(dims) == 2 and self.model.coords.get(dims[1]) and dims[1] in self.given.indexes
        )
        return (name, dims[1]) if labelled and name in self.given else None

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The draws, with the model's labels in the model's order. Categories keep their own."""
        dims = {
            dim
            for rv in self.model.free_RVs
            for dim in self.model.named_vars_to_dims.get(rv.name, ())
        }
        dims -= set(self._category or ())
        coords = {dim: self.model.coords[dim] for dim in dims if self.model.coords.get(dim)}
        return in_order(
            self.given, coords, "Pass the model that was sampled, and new data as `data=`."
        )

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
        return Evaluator(values, observed, self.given.sizes["chain"] * self.given.sizes["draw"])

    @property
    def chain(self) -> Chain:
        """The tensors of the hidden chain."""
        return split_inputs(self.variable.owner.inputs)[0]

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.variable.owner.op.layout.n_states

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

    @property
    def batch_axes(self) -> dict[str, pd.Index]:
        """The labels of the axes of a batch of series, and of time; nothing for one series."""
        n_axes, dims = (
            len(self.steps_shape) - 1,
            self.model.named_vars_to_dims.get(self.variable.name),
        )
        names = [*(dims or [f"series_{i}" if i else "series" for i in range(n_axes)])][:n_axes]
        return {dim: self._labels(i) for i, dim in enumerate([*names, "time"] if names else [])}

    @cached_property
    def data(self) -> Data:
        """The data, with the series of a batch laid end to end."""
        *batch, n_steps = self.steps_shape
        if len(event := self.y.shape[len(batch) + 1 :]) > 1:
            raise ValueError("Each observation must be a number or a vector to be post-processed.")
        n_series, names = int(np.prod(batch)), self.model.coords.get("state") or ()
        lengths = self.chain.lengths.eval(mode="FAST_COMPILE")
        known = self.chain.known_states.eval(mode="FAST_COMPILE")
        values, categories = self.y.reshape(n_series * n_steps, -1), {}
        if self._category:
            categories[0] = self.given.indexes[self._category[1]].rename(None)
            codes = np.nan_to_num(values[:, 0], nan=-1).astype(int)
            labels = pd.Categorical.from_codes(codes, list(self.model.coords[self._category[1]]))
            codes = recode(pd.Series(labels).astype(object), categories[0], "A category")
            values = np.where(codes < 0, np.nan, codes)[:, None]
        encoder = Encoder(
            self.variable.name,
            tuple(self._labels(-1)) if event else None,
            categories,
            state_names=names if len(names) == self.n_states else None,
            n_states=self.n_states,
        )
        return Data(
            values,
            np.tile(lengths if len(lengths) else [n_steps], n_series),
            np.arange(len(values)),
            self._labels(len(batch))[np.tile(np.arange(n_steps), n_series)].rename("time"),
            encoder,
            self._labels(0) if len(batch) == 1 and len(lengths) < 2 else None,
            known_states=np.broadcast_to(known, self.steps_shape).ravel() if known.size else None,
        )

    @cached_property
    def emission(self) -> GraphEmission:
        """The emission, evaluated through PyMC."""
        return graph_emission(self.variable, self.evaluator, self.data, self.y.shape)

    def parts(self) -> tuple[Hmm, Parameters]:
        """Return the model and its draws, with built-in parts wherever they are the same."""
        if self._category:
            p = flat_values(self.posterior[self._category[0]]).mT.copy()
            emission, theta = Categorical(self.data, [0], np.ones(p.shape[1])), p
        else:
            emission, theta = fastest_form(self.emission)  # type: ignore[assignment]
        (moves, matrices), (start, laws) = self._moves(), self._start()
        stays = np.ones((len(theta), 1, self.n_states))
        return Hmm(emission, moves, start, STAYS["geometric"]), Parameters(
            theta, matrices, laws, stays
        )

    def _moves(self) -> tuple[Rows, Floats]:
        transition, size = self.chain.transition, self.n_states
        if all(transition.type.broadcastable[:-2]):
            (matrices,) = self.evaluator.at_all_draws([transition])
            return free_moves(size), matrices.reshape(-1, 1, size, size)
        function, shape = self.evaluator.at_one_draw(transition), (*self.steps_shape, size, size)
        inner = np.delete(
            self.data.rows, self.data.bounds[:-1] if self.data.lengths.max() > 1 else []
        )
        moves = GraphMoves(
            "transition",
            MATRIX,
            free_moves(size).prior,
            lambda draw: np.broadcast_to(function(draw), shape).reshape(-1, size, size),
            inner,
        )
        return moves, pointers(self.evaluator.n_draws, size)[:, :, None].repeat(size, axis=2)

    def _start(self) -> tuple[Rows, Floats]:
        (laws,) = self.evaluator.at_all_draws([self.chain.initial])
        if laws[0].size == self.n_states:
            return flat_start(self.n_states), laws.reshape(-1, 1, 1, self.n_states)
        laws = laws.reshape(
            len(laws), *[1] * (len(self.steps_shape) + 1 - laws.ndim), *laws.shape[1:]
        )
        laws = np.broadcast_to(laws, (len(laws), *self.steps_shape[:-1], self.n_states))
        laws = laws.reshape(len(laws), -1, 1, self.n_states)
        return flat_start(self.n_states, GraphStart), laws.repeat(
            len(self.data.lengths) // laws.shape[1], 1
        )

    def at(self, values: dict[Any, np.ndarray], n_draws: int) -> tuple[Evaluator, GraphEmission]:
        """Return an evaluator and an emission that read these arrays, even as they are changed."""
        evaluator = replace(
            self.evaluator, values={**self.evaluator.values, **values}, n_draws=n_draws
        )
        return evaluator, replace(self.emission, evaluator=evaluator)


def free_moves(n_states: int) -> Rows:
    """Return the part for any constant matrix."""
    return Rows("transition", MATRIX, TransitionPrior(np.ones((n_states, n_states))))


def graph_emission(
    variable: TensorVariable, evaluator: Evaluator, data: Data, shape: tuple[int, ...]
) -> GraphEmission:
    """Return the emission of a ``HiddenMarkov`` variable, evaluated through PyMC."""
    # Deriving a density clones the graph, after which its free variables could not be found.
    components, _ = evaluator.detach(split_inputs(variable.owner.inputs)[1])
    channels = list(range(data.values.shape[1]))
    return GraphEmission(data, channels, components, variable.owner.op.layout, evaluator, shape)


def family_of(emission: GraphEmission) -> str | None:
    """Return the built-in family that all states have, if they have one and it never changes."""
    names = {_BUILT_IN.get(type(component.owner.op)) for component in emission.components}
    return None if emission.varies or len(names) > 1 else names.pop()


def fastest_form(general: GraphEmission) -> tuple[Emission, Floats]:
    """Return the emission and its ``theta``: built in if it can be, which is much faster.

    Its prior is a mere stand-in.
    """
    data, channels, family = general.data, general.channels, family_of(general)
    theta = pointers(general.evaluator.n_draws, general.layout.n_states)
    if family is None:
        return general, theta
    theta = general.natural(theta).mT.copy()
    if family == "categorical":
        return Categorical(data, channels, np.ones(theta.shape[1])), theta
    if family == "mvnormal":
        return MvNormal(data, channels, gaussian.Prior(*np.ones((5, len(channels))))), theta
    with np.errstate(divide="ignore"):
        theta[:, -1] = np.log(theta[:, -1])
    priors = LAWS[family].default_priors(np.arange(2.0))
    layout = Coefficients([Predictor(name, prior.shape) for name, prior in priors.items()])
    return Regression(data, channels, LAWS[family], priors, layout, {}), theta
