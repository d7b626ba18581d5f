"""The hidden Markov distribution."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import Distribution
from pymc.distributions.shape_utils import convert_dims, convert_shape, convert_size
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.distributions import arguments, observations
from pymc_hmm_overfit.distributions.emission import broadcast_shapes, event_ndim, known_shape
from pymc_hmm_overfit.distributions.random_variable import Chain, HiddenMarkovRV
from pymc_hmm_overfit.distributions.support import check_support
from pymc_hmm_overfit.limits import check_size
from pymc_hmm_overfit.ops.base import graph_lock


class HiddenMarkov(Distribution):
    r"""A hidden Markov model, with its states summed out.

    .. math::

        p(y) = \sum_{s} \pi_{s_0} f_{s_0}(y_0) \prod_{t \ge 1} P_{s_{t-1} s_t} f_{s_t}(y_t)

    Values have shape (..., time) or (..., time, channel), with any batch axes first. Missing
    values (NaN, masked, ``pd.NA``) are summed out and never imputed. A pandas or xarray index is
    read as ``fit`` reads it, and refused unless its rows are already the chain's steps in order.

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
    kernel : bool, default True
        False runs the ``pytensor.scan`` that defines the log density, in place of the compiled
        kernel. The values and gradients are the same, and take much longer.
    dtype : str, optional
        Counts in a model are integers, unless their data have gaps. From ``dist`` they are floats,
        since ``pm.logp`` casts its values to this dtype, and no integer can mark a gap.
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

    @graph_lock()
    def __new__(  # type: ignore[misc]
        cls, name: str, transition: Any, emission: Any, *, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        """Add the distribution to the model in context."""
        components = arguments.as_components(emission)
        if observed is None:  # PyMC chooses a step method by the dtype
            kwargs.setdefault("dtype", str(np.result_type(*(c.dtype for c in components))))
            return super().__new__(cls, name, transition, emission, **kwargs)
        model, dims = pm.modelcontext(None), convert_dims(kwargs.get("dims"))
        data = observations.as_tensor(name, observed, components[0], dims)
        if isinstance(data, Constant | SharedVariable):
            values = data.data if isinstance(data, Constant) else data.get_value()
            check_support(components, isinstance(emission, list | tuple), values)
        n_event = event_ndim(components[0])
        kwargs |= observations.read_axes(model, name, observed, data, n_event, kwargs)
        if "float" not in data.dtype and "float" not in components[0].dtype:
            kwargs.setdefault("dtype", "int64")
        series = super().__new__(cls, name, transition, emission, observed=data, **kwargs)
        observations.undo_narrowing(model, series, data)
        return series

    @classmethod
    @graph_lock()
    def dist(  # type: ignore[override]
        cls,
        transition: Any,
        emission: Any,
        *,
        initial: Any = "uniform",
        lengths: Any = None,
        time_varying: bool = False,
        known_states: Any = None,
        kernel: bool = True,
        shape: Any = None,
        size: Any = None,
        dtype: str | None = None,
    ) -> TensorVariable:
        """Return the distribution without adding it to a model."""
        if shape is not None and size is not None:
            raise ValueError("Give `shape` or `size`, not both.")
        arguments.check_positional(
            transition=transition, initial=initial, lengths=lengths, known_states=known_states
        )
        chain = arguments.read_chain(
            transition, initial, lengths, time_varying, known_states, kernel
        )
        n_states = chain.initial.type.shape[-1]
        components, layout, emission_shapes = arguments.read_emission(emission, n_states)
        layout = layout._replace(kernel=kernel)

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
        own = np.result_type(*(component.dtype for component in components))
        dtype = dtype or (own.name if own.kind == "f" else "float64")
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
