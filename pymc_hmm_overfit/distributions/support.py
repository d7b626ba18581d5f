"""Data that no state can emit, whatever its parameters, on which a sampler could only fail."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.mixture import _BaseMixtureRV
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.distributions.arguments import current_value
from pymc_hmm_overfit.distributions.channels import ChannelsRV
from pymc_hmm_overfit.distributions.emission import event_ndim, is_random, known_shape
from pymc_hmm_overfit.validation import check_whole, refuse_where


def _between(y: Floats, lower: Any, upper: Any) -> Bools:
    """Compare with bounds, of which any that is not a constant could be anywhere."""

    def value_of(bound: Any, otherwise: float) -> Any:
        if not isinstance(bound, TensorVariable):
            return bound
        is_fixed = all(isinstance(source, Constant) for source in graph_inputs([bound]))
        return bound.eval(mode="FAST_COMPILE") if is_fixed else otherwise

    return (y >= value_of(lower, -np.inf)) & (y <= value_of(upper, np.inf))


def _beyond(distance: Floats, shape: TensorVariable) -> Bools:
    """Allow the end of a range only if ``shape`` can be 1: else the density is 0 or infinite."""
    if not (distance == 0).any():
        return distance > 0
    if any(is_random(x) and not x.dtype.startswith("float") for x in ancestors([shape])):
        return distance >= 0
    try:
        is_one = pm.draw(shape, random_seed=0, mode="FAST_COMPILE") == 1
    except (NotImplementedError, ValueError):  # a prior that cannot be drawn from
        is_one = True
    return (distance > 0) | ((distance == 0) & is_one)


_COUNT = "counts, never negative or fractional"
_SUPPORTS: list[tuple[list[Any], str, Callable[..., Bools]]] = [
    ([pm.Gamma, pm.Weibull], "positive values", lambda y, shape, _: _beyond(y, shape)),
    ([pm.LogNormal, pm.InverseGamma, pm.Wald, pm.Pareto], "positive values", lambda y, *_: y > 0),
    (
        [pm.Exponential, pm.HalfNormal, pm.HalfCauchy, pm.HalfStudentT, pm.Rice],
        "values that are not negative",
        lambda y, *_: y >= 0,
    ),
    (
        [pm.Beta, pm.Kumaraswamy],
        "values strictly between 0 and 1",
        lambda y, a, b: _beyond(y, a) & _beyond(1 - y, b),
    ),
    ([pm.VonMises], "angles from -pi to pi", lambda y, *_: abs(y) <= np.pi),
    (
        [pm.Uniform, pm.DiscreteUniform, pm.TruncatedNormal, pm.Censored, pm.Truncated],
        "values within its bounds",
        lambda y, *parameters: _between(y, *parameters[-2:]),
    ),
    ([pm.DiracDelta], "one value", lambda y, c: _between(y, c, c)),
    ([pm.Poisson, pm.NegativeBinomial, pm.DiscreteWeibull], _COUNT, lambda y, *_: y >= 0),
    ([pm.Geometric], f"{_COUNT} or 0", lambda y, _: y >= 1),
    ([pm.Binomial, pm.BetaBinomial], f"{_COUNT} or above n", lambda y, n, *_: _between(y, 0, n)),
    ([pm.Bernoulli], "0 and 1", lambda y, _: _between(y, 0, 1)),
    (
        [pm.Categorical],
        "the positions in p, counted from 0",
        lambda y, p: _between(y, 0, current_value(known_shape(p)[-1]) - 1),
    ),
]
_SUPPORT_OF = {law.rv_type: (words, test) for laws, words, test in _SUPPORTS for law in laws}


def _possible(dist: TensorVariable, y: Floats) -> tuple[Bools, str]:
    """Return where ``dist`` may emit ``y``, with which it broadcasts, and its support in words."""
    op, is_discrete = dist.owner.op, not dist.dtype.startswith("float")
    parameters = op.dist_params(dist.owner) if op.signature else dist.owner.inputs
    if isinstance(op, _BaseMixtureRV):
        _, *parts = parameters
        return _possible_in_any(parts, y, listed=len(parts) > 1)
    anything = "values that are not fractional" if is_discrete else "any value", lambda *_: True
    words, test = _SUPPORT_OF.get(type(op), anything)
    whole = (y == np.floor(y)) | (not is_discrete)
    return whole & test(y, *parameters), f"{getattr(op, '_print_name', [op])[0]} gives only {words}"


def _possible_in_any(dists: Sequence[TensorVariable], y: Floats, listed: bool) -> tuple[Bools, str]:
    """Join a list of distributions, or the last batch axis of the only one."""
    if not listed:
        possible, words = _possible(dists[0], y[..., None])
        return possible.any(axis=-1), words
    masks, reasons = zip(*(_possible(dist, y) for dist in dists), strict=True)
    return reduce(np.logical_or, masks), ", and ".join(dict.fromkeys(reasons))


def check_support(
    components: Sequence[TensorVariable], per_state: bool, y: Floats, what: str = "the data"
) -> None:
    """Refuse data (..., time, *event), NaN where missing, that no parameters could explain."""
    if all(isinstance(dist.owner.op, ChannelsRV) for dist in components):
        for i, channels in enumerate(zip(*(dist.owner.inputs for dist in components), strict=True)):
            check_support(channels, per_state, y[..., i], f"channel {i}")
        return
    if event_ndim(components[0]) > 0:
        if not components[0].dtype.startswith("float"):
            check_whole("The data of a discrete emission", y)
        return
    possible, words = _possible_in_any(components, y, per_state)
    refuse_where(~possible & ~np.isnan(y), y, f"No state can emit {what}, since {words}")
