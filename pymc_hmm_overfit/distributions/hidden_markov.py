"""The hidden Markov distribution."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution
from pymc.distributions.shape_utils import convert_dims, convert_shape, convert_size
from pytensor.graph import Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.distributions import arguments
from pymc_hmm_overfit.distributions.emission import broadcast_shapes, event_ndim, known_shape
from pymc_hmm_overfit.distributions.random_variable import Chain, HiddenMarkovRV
from pymc_hmm_overfit.limits import check_size
from pymc_hmm_overfit.series import as_floats, time_index
from pymc_hmm_overfit.validation import check_counts, check_whole

_COUNT_FAMILIES = {"poisson", "negative_binomial", "nbinom", "binomial", "geometric"}


class HiddenMarkov(Distribution):
    r"""A hidden Markov model, with its states summed out.

    .. math::

        p(y) = \sum_{s} \pi_{s_0} f_{s_0}(y_0) \prod_{t \ge 1} P_{s_{t-1} s_t} f_{s_t}(y_t)

    Values have shape (..., time) or (..., time, channel), with any batch axes first. Missing
    values (NaN, masked, ``pd.NA``) are summed out and never imputed.

    Parameters
    ----------
    transition : tensor_like, shape (..., state, next_state)
        ``transition[i, j]`` is the probability that state ``j`` follows state ``i``.
    emission : unnamed distribution, or a list of one per state
        Its batch shape is (state,) or (..., time, state); in a list, () or (..., time). Use a time
        axis of length one for parameters that differ between the series of a batch.
    initial : {"uniform", "stationary"} or tensor_like of shape (..., state)
        The law of the state at each sequence's first step.
    lengths : array_like of int, optional
        The lengths of several sequences laid end to end. The chain restarts at each.
    time_varying : bool, default False
        Whether ``transition`` has shape (..., time, state, next_state). Matrix ``t`` drives the
        step from ``t - 1`` into ``t``, and is unused at a sequence's start.
    known_states : array_like of int, shape (..., time), optional
        The state at each step, or -1 where it is unknown. The log density is that of the data and
        these states together, and draws are conditional on these states.
    **kwargs
        PyMC's usual ``observed``, ``dims``, ``shape`` and ``size``. If nothing gives the length,
        ``dist`` draws one step and scores a series of any length.

    Examples
    --------
    >>> y = [0.1, -0.3, np.nan, 4.2, 3.8]
    >>> with pm.Model() as model:
    ...     P = pm.Dirichlet("P", np.ones((2, 2)))
    ...     mu = pm.Normal("mu", 0, 5, shape=2)
    ...     series = ph.HiddenMarkov("y", P, pm.StudentT.dist(nu=4, mu=mu), observed=y)
    """

    rv_type = HiddenMarkovRV
    rv_op = HiddenMarkovRV.build

    def __new__(  # type: ignore[misc]
        cls, name: str, transition: Any, emission: Any, *, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        """Add the distribution to the model in context."""
        if observed is not None:
            component = arguments.as_components(emission)[0]
            dims = convert_dims(kwargs.get("dims"))
            labels = [time_index(observed), getattr(observed, "columns", None)]
            observed, kwargs["dtype"] = _read_observed(name, observed, component, dims)
            if labels[0] is not None and observed.ndim == 1 + event_ndim(component):
                kwargs["dims"] = _label_axes(name, labels[: observed.ndim], dims)
            if kwargs.get("shape") is None and kwargs.get("size") is None:
                kwargs["shape"] = known_shape(observed)
        return super().__new__(cls, name, transition, emission, observed=observed, **kwargs)

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        transition: Any,
        emission: Any,
        *,
        initial: Any = "uniform",
        lengths: Any = None,
        time_varying: bool = False,
        known_states: Any = None,
        shape: Any = None,
        size: Any = None,
        dtype: str | None = None,
    ) -> TensorVariable:
        """Return the distribution without adding it to a model."""
        if shape is not None and size is not None:
            raise ValueError("Give `shape` or `size`, not both.")
        chain = arguments.read_chain(transition, initial, lengths, time_varying, known_states)
        n_states = chain.initial.type.shape[-1]
        components, layout, emission_shapes = arguments.read_emission(emission, n_states)

        claims = _length_claims(chain, time_varying, emission_shapes)
        batch = broadcast_shapes(
            known_shape(chain.transition)[:-3],
            known_shape(chain.initial)[:-1],
            known_shape(chain.known_states)[:-1],
            *(emission_shape[:-1] for emission_shape in emission_shapes),
        )
        if size is not None:
            batch = _check_batch(batch, tuple(convert_size(size)))
        if shape is not None:
            full_shape = tuple(convert_shape(shape))
            # A lone number is the length, even where each observation is a vector.
            *given, n_steps = full_shape[: max(1, len(full_shape) - event_ndim(components[0]))]
            batch = _check_batch(batch, tuple(given))
            claims.insert(0, ("the data or `shape`", n_steps))
        n_steps = arguments.agreed_length(claims) if claims else 1
        check_size(n_states, arguments.current_value(n_steps))
        dtype = dtype or str(np.result_type(*(component.dtype for component in components)))
        return HiddenMarkovRV.build(chain, components, layout, (*batch, n_steps), dtype)


def _length_claims(chain: Chain, time_varying: bool, shapes: list[Any]) -> list[tuple[str, Any]]:
    claims = []
    if chain.lengths.type.shape != (0,):
        fixed = isinstance(chain.lengths, Constant)
        claims.append(
            ("`lengths`", int(chain.lengths.data.sum()) if fixed else chain.lengths.sum())
        )
    if time_varying:
        claims.append(("The matrices of `transition`", known_shape(chain.transition)[-3]))
    if chain.has_known_states:
        claims.append(("`known_states`", known_shape(chain.known_states)[-1]))
    varying = [shape[-1] for shape in shapes if not arguments.is_one(shape[-1])]
    return claims + [("The parameters of `emission`", length) for length in varying]


def _check_batch(implied: tuple[Any, ...], given: tuple[Any, ...]) -> tuple[Any, ...]:
    needed, offered = (tuple(map(arguments.current_value, shape)) for shape in (implied, given))
    pairs = zip(reversed(needed), reversed(offered), strict=False)
    if len(needed) > len(offered) or any(need not in {1, offer} for need, offer in pairs):
        raise ValueError(
            f"The parameters describe a batch of {needed} series, but the data or `shape` give "
            f"{offered}. If `transition` has one matrix per step, set time_varying=True."
        )
    return given


def _read_observed(
    name: str, observed: Any, component: TensorVariable, dims: Any
) -> tuple[TensorVariable, str]:
    """Return the data as a tensor, which PyMC never imputes, and a dtype that can hold it."""
    if isinstance(observed, Variable):
        return pt.as_tensor(observed), "float64" if "float" in observed.dtype else component.dtype
    values = as_floats(observed)
    n_event = event_ndim(component)
    if n_event == 0 and values.shape[1:] == (1,) and (dims is None or len(dims) == 1):
        values = values[:, 0]
    if values.ndim <= n_event:
        raise ValueError(f"The data have shape {values.shape}, which leaves no axis for time.")
    event = tuple(map(arguments.current_value, known_shape(component)[component.ndim - n_event :]))
    if values.shape[values.ndim - n_event :] != event:
        raise ValueError(
            f"`emission` gives values of shape {event}, but the data are {values.shape}."
        )
    if component.owner.op.name in _COUNT_FAMILIES:
        check_counts(values)
    elif not component.dtype.startswith("float"):
        check_whole("The data of a discrete emission", values)
    dtype = "float64" if np.isnan(values).any() else component.dtype
    return pt.constant(values.astype(dtype), name=name), dtype


def _label_axes(name: str, labels: list[Any], dims: Any) -> tuple[str, ...]:
    """Make the data's index and columns coordinates, unless the model has ones of those names."""
    model, names = pm.modelcontext(None), []
    for axis, index in enumerate(labels):
        dim = dims[axis] if dims else ("time", "channel")[axis]
        if (
            not dims
            and dim in model.coords
            and (index is None or model.coords[dim] != tuple(index))
        ):
            dim = f"{name}_{dim}"
        if dim not in model.coords and index is not None:
            model.add_coord(dim, index)
        names.append(dim)
    return tuple(names)
