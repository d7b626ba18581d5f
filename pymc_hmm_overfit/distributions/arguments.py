"""Checks the arguments of ``HiddenMarkov`` and brings them to one form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.distributions.emission import (
    batch_shape,
    check_unnamed,
    event_ndim,
    known_shape,
)
from pymc_hmm_overfit.distributions.random_variable import Chain, Layout
from pymc_hmm_overfit.limits import check_size
from pymc_hmm_overfit.ops.base import by_definition, graph_lock
from pymc_hmm_overfit.ops.stationary import stationary_distribution
from pymc_hmm_overfit.validation import (
    check_choice,
    check_probabilities,
    check_square,
    check_whole,
    checked_lengths,
    refuse_where,
)

_NOT_GIVEN = np.zeros(0, dtype="int64")


def check_positional(**arguments: Any) -> None:
    """Refuse the tensors of ``pymc.dims``, whose axes have names and so no certain order."""
    for name, value in arguments.items():
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, Variable) and hasattr(part.type, "dims"):
                raise TypeError(
                    f"`{name}` has the named axes of `pymc.dims`, but needs them in order. Pass "
                    'x.values, or x.transpose("state", "next_state").values to set the order. '
                    "Make the emission from such values, as in pm.Normal.dist(mu.values)."
                )


@graph_lock()
def current_value(length: Any) -> int:
    """Return a length as the model's data have it now."""
    if not isinstance(length, Variable):
        return int(length)
    (resolved,) = resolve_shapes([length])
    return int(resolved.eval(mode="FAST_COMPILE"))


def _check_no_gaps(name: str, variable: TensorVariable) -> None:
    """Refuse NaN in a covariate, which would only surface as a sampler that fails to start."""
    for source in graph_inputs([variable]):
        if isinstance(source, Constant | SharedVariable) and getattr(source, "ndim", 0) > 0:
            data = source.data if isinstance(source, Constant) else source.get_value(borrow=True)
            # The user may have dealt with the gaps already, so look at what comes of them.
            if np.isnan(data).any() and _yields_nan(variable):
                refuse_where(np.isnan(data), data, f"`{name}` depends on a covariate with NaN")


def _yields_nan(variable: TensorVariable) -> bool:
    try:
        with np.errstate(invalid="ignore"):
            return bool(np.isnan(pm.draw(variable, random_seed=0, mode="FAST_COMPILE")).any())
    except ValueError:  # NumPy refuses to draw with a NaN parameter
        return True


def _probabilities(name: str, values: Any) -> TensorVariable:
    tensor = _as_tensor(values).astype("float64")
    if name == "transition":
        check_square(tensor.type.shape)
    if isinstance(tensor, Constant):
        check_probabilities(name, tensor.data)
    elif isinstance(tensor, SharedVariable):
        check_probabilities(name, tensor.get_value())
    else:
        _check_no_gaps(name, tensor)
    return tensor


def _as_tensor(values: Any) -> TensorVariable:
    """Convert nested lists, which may mix numbers and tensors."""
    if isinstance(values, Variable):
        return values
    if _holds_tensors(values):
        return pt.stack([_as_tensor(part) for part in values])
    return pt.constant(np.asarray(values, dtype=float))


def _holds_tensors(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_holds_tensors, values))
    return isinstance(values, Variable)


def _with_last_axes(tensor: TensorVariable, *lengths: int) -> TensorVariable:
    return pt.specify_shape(tensor, (*[None] * (tensor.ndim - len(lengths)), *lengths))


def _initial(initial: Any, transition: TensorVariable, varying: bool, kernel: bool) -> Any:
    n_states = transition.type.shape[-1]
    if not isinstance(initial, str):
        law = _probabilities("initial", initial)
        if law.ndim == 0 or current_value(known_shape(law)[-1]) != n_states:
            raise ValueError(f"`initial` must have one entry for each of the {n_states} states.")
        return law
    check_choice("initial", initial, ("uniform", "stationary"))
    if initial == "uniform":
        return pt.constant(np.full(n_states, 1 / n_states))
    if varying:
        raise ValueError(
            'initial="stationary" is undefined when `transition` varies with time. '
            "Give a vector, such as stationary_distribution(transition[0])."
        )
    law = stationary_distribution(transition)
    return law if kernel or isinstance(law, Constant) else by_definition(law.owner)[0]


def _known_states(known_states: Any, n_states: int) -> TensorVariable:
    if known_states is None:
        return pt.constant(_NOT_GIVEN)
    if isinstance(known_states, Variable):
        return pt.where(pt.isnan(known_states), -1, known_states).astype("int64")
    states = np.nan_to_num(np.atleast_1d(as_floats(known_states)), nan=-1)
    check_whole("`known_states`", states)
    problem = f"`known_states` must be from 0 to {n_states - 1}, or -1 where unknown"
    refuse_where((states < -1) | (states >= n_states), states, problem)
    return pt.constant(states.astype("int64"))


def read_chain(
    transition: Any, initial: Any, lengths: Any, time_varying: bool, known_states: Any, kernel: bool
) -> Chain:
    """Return the hidden chain, with the number of states fixed in its tensors' types."""
    matrices = _probabilities("transition", transition)
    if time_varying and matrices.ndim < 3:
        raise ValueError("With time_varying=True, `transition` needs shape (time, state, state).")
    n_rows, n_states = map(current_value, known_shape(matrices)[-2:])
    check_square((n_rows, n_states))
    check_size(n_states)
    matrices = _with_last_axes(matrices, n_states, n_states)
    if lengths is None:
        lengths = _NOT_GIVEN
    elif not isinstance(lengths, Variable):
        lengths = checked_lengths(lengths, None)
    return Chain(
        matrices if time_varying else matrices[..., None, :, :],
        _with_last_axes(_initial(initial, matrices, time_varying, kernel), n_states),
        pt.as_tensor(lengths).astype("int64"),
        _known_states(known_states, n_states),
    )


def as_components(emission: Any) -> list[TensorVariable]:
    """Return the emission as a checked list of distributions."""
    check_positional(emission=emission)
    components = list(emission) if isinstance(emission, list | tuple) else [emission]
    for component in components:
        check_unnamed("emission", component)
    if len({(event_ndim(c), c.dtype.startswith("float")) for c in components}) != 1:
        raise ValueError(
            "The distributions in `emission` must be all discrete or all continuous, "
            "and all of one dimension."
        )
    return components


def read_emission(emission: Any, n_states: int) -> tuple[list[TensorVariable], Layout, list[Any]]:
    """Return the distributions, their layout, and the (..., time) shape of each."""
    components = as_components(emission)
    per_state = isinstance(emission, list | tuple)
    shapes = [batch_shape(component) for component in components]
    found = len(components) if per_state else current_value((1, *shapes[0])[-1])
    if found != n_states:
        raise ValueError(
            f"`transition` has {n_states} states but `emission` has {found}. "
            "The state is the emission's last batch axis."
        )
    for component in components:
        _check_no_gaps("emission", component)
    shapes = [(shape if per_state else shape[:-1]) or (1,) for shape in shapes]
    varies = not all(is_one(length) for shape in shapes for length in shape)
    return components, Layout(n_states, per_state, varies), shapes


def is_one(length: Any) -> bool:
    """Tell whether an axis is known to have length one, so that it broadcasts."""
    return isinstance(length, int) and length == 1


def agreed_length(claims: Sequence[tuple[str, Any]]) -> Any:
    """Return the number of steps, given what each named argument says it is."""
    (source, n_steps), *others = claims
    for name, length in others:
        if current_value(length) != current_value(n_steps):
            raise ValueError(
                f"{name} cover {current_value(length)} steps, "
                f"but {source} cover {current_value(n_steps)}."
            )
    return n_steps
