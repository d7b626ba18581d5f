"""The node behind ``HiddenMarkov``: how it is drawn, scored, started and resized."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Constant
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pymc_hmm_overfit.distributions.emission import (
    batch_shape,
    event_ndim,
    known_shape,
    log_emission_table,
    resized,
    sealed,
)
from pymc_hmm_overfit.ops.fused import LAW_OF, fused_log_likelihood
from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from pymc_hmm_overfit.ops.path import SamplePath
from pymc_hmm_overfit.ops.scan import forward_scan
from pymc_hmm_overfit.validation import SUM_TOLERANCE


class Layout(NamedTuple):
    """What the inputs of a ``HiddenMarkovRV`` do not show."""

    n_states: int
    per_state: bool
    """Whether there is one emission distribution per state, and not one with a state axis."""
    emission_varies: bool
    """Whether the emission has an axis of its own for time, or for the series of a batch."""
    kernel: bool = True
    """Whether a kernel may compute the log density, in place of the scan that defines it."""


class Chain(NamedTuple):
    """The hidden chain's tensors. ``lengths`` and ``known_states`` are empty if not given."""

    transition: TensorVariable  # (..., 1 or time, state, next_state)
    initial: TensorVariable  # (..., state)
    lengths: TensorVariable  # (sequence,)
    known_states: TensorVariable  # (..., time)

    @property
    def has_known_states(self) -> bool:
        """Whether ``known_states`` was given."""
        return self.known_states.type.shape != (0,)

    def bounds(self, n_steps: Any) -> TensorVariable:
        """Return the first step of each sequence, then the number of steps."""
        ends = pt.stack([n_steps]) if self.lengths.type.shape == (0,) else self.lengths.cumsum()
        return pt.concatenate([[0], ends]).astype("int64")

    def restrict(self, log_emission: TensorVariable) -> TensorVariable:
        """Rule out, at each step whose state is known, all the other states."""
        if not self.has_known_states:
            return log_emission
        known = self.known_states[..., None]
        allowed = (known < 0) | pt.eq(known, np.arange(self.initial.type.shape[-1]))
        return pt.where(allowed, log_emission, -np.inf)


class HiddenMarkovRV(SymbolicRandomVariable):
    """Draws a state path, then picks each step's value from a full table of emission draws."""

    name = "hidden_markov"
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")
    layout: Layout

    @classmethod
    def build(
        cls,
        chain: Chain,
        components: Sequence[TensorVariable],
        layout: Layout,
        size: Sequence[Any],
        dtype: str,
    ) -> TensorVariable:
        """Build the random variable, where ``size`` is the batch shape and then the length."""
        state_axis = () if layout.per_state else (layout.n_states,)
        components = [sealed(resized(c, (*size, *state_axis))) for c in components]
        n_event = event_ndim(components[0])
        rng = pt.random.shared_rng(seed=None)

        inner_rng, inner_chain = rng.type(), Chain(*(x.type() for x in chain))
        inner_components = [component.type() for component in components]
        static_size = [length if isinstance(length, int) else None for length in size]
        table = stack_states(inner_components, layout, n_event)
        next_rng, uniforms = pt.random.uniform(
            size=known_shape(table)[: len(size)], rng=inner_rng, return_next_rng=True
        )
        draws = _follow_path(inner_chain, table, uniforms).astype(dtype)
        draws = pt.specify_shape(draws, (*static_size, *[None] * n_event))

        event = "".join(f",e{i}" for i in range(n_event))
        emissions = ",".join([f"(t{'' if layout.per_state else ',k'}{event})"] * len(components))
        op = cls(
            inputs=[inner_rng, *inner_chain, *inner_components],
            outputs=[next_rng, draws],
            extended_signature=f"[rng],(m,k,k),(k),(s),(u),{emissions}->[rng],(t{event})",
        )
        op.layout = layout
        return op(rng, *chain, *components)

    def update(self, node: Apply) -> dict[Any, Any]:
        """Advance the generator that draws the path."""
        return {node.inputs[0]: node.outputs[0]}


def split_inputs(inputs: Sequence[Any]) -> tuple[Chain, list[TensorVariable]]:
    """Return the chain and the emission distributions among the inputs of a node."""
    return Chain(*inputs[1:5]), list(inputs[5:])


def series_size(component: TensorVariable, layout: Layout) -> tuple[Any, ...]:
    """Return the batch shape and then the length, read from an emission input of a node."""
    return batch_shape(component) if layout.per_state else batch_shape(component)[:-1]


def stack_states(values: Sequence[TensorVariable], layout: Layout, n_event: int) -> TensorVariable:
    """Return (..., time, state, *event) from one such array, or from one array per state."""
    return pt.stack(list(values), axis=-1 - n_event) if layout.per_state else values[0]


def _follow_path(chain: Chain, table: TensorVariable, uniforms: TensorVariable) -> TensorVariable:
    """Draw a path from uniforms (..., time), and pick from (..., time, state, *event)."""
    n_steps, n_states = known_shape(uniforms)[-1], chain.initial.type.shape[-1]
    no_data = chain.restrict(pt.zeros((n_steps, n_states)))
    states = Blockwise(SamplePath(n_states))(
        no_data, chain.transition, chain.initial, chain.bounds(n_steps), uniforms
    )
    axis = uniforms.ndim
    picked = pt.take_along_axis(table, pt.shape_padright(states, table.ndim - axis), axis=axis)
    shape = table.type.shape[:axis] + table.type.shape[axis + 1 :]
    return pt.specify_shape(picked.squeeze(axis), shape)


def _is_simplex(tensor: TensorVariable) -> TensorVariable:
    return pt.all(tensor >= 0) & pt.all(abs(tensor.sum(axis=-1) - 1) <= SUM_TOLERANCE)


def _unmasked(value: TensorVariable) -> TensorVariable:
    """Put NaN under the mask of an array that was given to ``pm.observe``."""
    if isinstance(value, Constant) and np.ma.isMaskedArray(value.data):
        return pt.constant(np.ma.filled(value.data.astype(float), np.nan))
    return value


def _can_fuse(
    layout: Layout, chain: Chain, emission: TensorVariable, value: TensorVariable
) -> bool:
    """Tell whether the kernel can make its own table. It has no gradient in the data."""
    plain = not (layout.per_state or layout.emission_varies or chain.has_known_states)
    is_data = not list(explicit_graph_inputs([value])) and value.ndim >= emission.ndim - 1
    return layout.kernel and plain and is_data and type(emission.owner.op) in LAW_OF


def _scanned(table: TensorVariable, *chain: TensorVariable) -> TensorVariable:
    """Return the log-likelihood by the scan, which unlike the kernel checks no lengths itself."""
    transition, _, bounds = chain
    n_steps, n_matrices = known_shape(table)[-2], known_shape(transition)[-3]
    agree = pt.eq(bounds[-1], n_steps) & (pt.eq(n_matrices, 1) | pt.eq(n_matrices, n_steps))
    check = CheckAndRaise(ValueError, "`lengths` and `transition` must cover the data's steps.")
    scan = pt.vectorize(forward_scan, signature="(t,k),(m,k,k),(k),(s)->()")
    return scan(check(table.astype("float64"), agree), *chain)


@_logprob.register(HiddenMarkovRV)
def _log_probability(op: HiddenMarkovRV, values: Any, *inputs: Any, **_: Any) -> TensorVariable:
    (value,) = values
    chain, components = split_inputs(inputs)
    value, layout = _unmasked(value), op.layout
    arrays = chain.transition, chain.initial, chain.bounds(known_shape(value)[-op.ndim_supp])
    if _can_fuse(layout, chain, components[0], value):
        log_likelihood = fused_log_likelihood(components[0], value, *arrays)
    else:
        table = log_emission_table(components, value, layout.per_state)
        table = pt.specify_shape(table, (*[None] * (table.ndim - 1), layout.n_states))
        table, kernel = chain.restrict(table), Blockwise(ForwardBackward(layout.n_states))
        log_likelihood = kernel(table, *arrays)[0] if layout.kernel else _scanned(table, *arrays)
    if "float" in value.dtype and "float" not in components[0].dtype:
        fractional = (value > pt.floor(value)).any(axis=tuple(range(-op.ndim_supp, 0)))
        log_likelihood = pt.where(fractional, -np.inf, log_likelihood)
    return check_parameters(
        log_likelihood,
        _is_simplex(chain.transition),
        _is_simplex(chain.initial),
        msg="the rows of `transition`, and `initial`, are probabilities that sum to 1",
    )


@_support_point.register(HiddenMarkovRV)
def _typical_value(op: HiddenMarkovRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    chain, components = split_inputs(inputs)
    n_event = op.ndim_supp - 1
    table = stack_states([support_point(c) for c in components], op.layout, n_event)
    # The median path is a possible one, whatever zeros the transitions hold.
    return _follow_path(chain, table, pt.full(known_shape(table)[: table.ndim - n_event - 1], 0.5))


@_change_dist_size.register(HiddenMarkovRV)
def _resize(op: HiddenMarkovRV, dist: TensorVariable, new_size: Any, expand: bool = False) -> Any:
    chain, components = split_inputs(dist.owner.inputs)
    old_size = series_size(components[0], op.layout)
    size = (*new_size, *(old_size if expand else old_size[-1:]))
    return op.build(chain, components, op.layout, size, dist.dtype)
