"""The papers' two priors that keep transition probabilities away from zero."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import SimplexTransform
from pymc.pytensorf import normalize_rng_param, rvs_in_graph
from pytensor import config
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.utils import normalize_size_param

from pymc_hmm_overfit.ops.simplex import DrawOnSimplex
from pymc_hmm_overfit.validation import SUM_TOLERANCE, check_count, refuse_where


class GuardedSimplexRV(SymbolicRandomVariable):
    """Unnormalised density ``prod(u ** (a - 1)) * exp(-c * sum(1 / u))``, where ``u >= lower``."""

    extended_signature = "[rng],[size],(k),(),()->[rng],(k)"

    @classmethod
    def rv_op(cls, a: Any, c: Any, lower: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Build the random variable."""
        a, c, lower = map(pt.as_tensor, (a, c, lower))
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        n_seeds = 2**62 if config.floatX == "float64" else 2**31 - 1  # JAX then has 32-bit integers
        next_rng, seeds = pt.random.integers(
            n_seeds, size=_batch(size, a, c, lower), rng=rng, return_next_rng=True
        )
        draws = Blockwise(DrawOnSimplex())(a, c, lower, seeds)
        return cls(inputs=[rng, size, a, c, lower], outputs=[next_rng, draws])(
            rng, size, a, c, lower
        )

    def update(self, node: Any) -> dict[Any, Any]:
        """Advance the generator."""
        return {node.inputs[0]: node.outputs[0]}


class TruncatedDirichletRV(GuardedSimplexRV):
    """The node of ``TruncatedDirichlet``."""

    name = "truncated_dirichlet"
    _print_name = ("TruncatedDirichlet", "\\operatorname{TruncatedDirichlet}")


class ExponentialSimplexRV(GuardedSimplexRV):
    """The node of ``ExponentialSimplex``."""

    name = "exponential_simplex"
    _print_name = ("ExponentialSimplex", "\\operatorname{ExponentialSimplex}")


def _batch(size: Any, *parameters: TensorVariable) -> Any:
    if rv_size_is_none(size):
        return implicit_size_from_params(*parameters, ndims_params=[1, 0, 0])
    return size


def _fixed(name: str, value: Any) -> TensorVariable:
    tensor = pt.as_tensor(value if isinstance(value, pt.Variable) else np.asarray(value, float))
    if rvs_in_graph(tensor):
        raise ValueError(
            f"`{name}` cannot have a prior of its own: the density leaves out a constant that "
            f"depends on `{name}`, which would bias its posterior. Give it a fixed value."
        )
    if isinstance(tensor, Constant):
        valid = np.isfinite(tensor.data) & (
            tensor.data >= 0 if name == "lower" else tensor.data > 0
        )
        refuse_where(~valid, tensor.data, f"`{name}` must be positive and finite")
    return tensor


def _centre(rv: Any, size: Any, a: Any, c: Any, lower: Any) -> TensorVariable:
    floor = lower[..., None]
    point = floor + (1 - a.shape[-1] * floor) * a / a.sum(axis=-1, keepdims=True)
    return pt.full((*_batch(size, a, c, lower), a.shape[-1]), point)


def _log_density(value: Any, a: Any, c: Any, lower: Any) -> TensorVariable:
    barrier = pt.where(c > 0, c * (1 / value).sum(axis=-1), 0.0)
    inside = pt.all((value >= lower[..., None]) & (value > 0), axis=-1)
    inside &= abs(value.sum(axis=-1) - 1) <= SUM_TOLERANCE
    return check_parameters(
        pt.where(inside, ((a - 1) * pt.log(value)).sum(axis=-1) - barrier, -np.inf),
        a > 0,
        c >= 0,
        lower * a.shape[-1] < 1,
        msg="a > 0, c >= 0, lower < 1 / k",
    )


class TruncatedDirichlet(Continuous):
    r"""A Dirichlet distribution conditioned to have no entry below ``lower``.

    This is Vernet's prior on the rows of a transition matrix:

    .. math:: p(u) \propto \prod_j u_j^{a_j - 1} \quad \text{if all } u_j \ge \text{lower}

    The log density is **not normalised**, so ``a`` and ``lower`` cannot have priors of their own.
    Each random draw is the end of its own slice-sampling chain of 60 moves per entry.

    Parameters
    ----------
    a : tensor_like, shape (..., k)
        Positive concentrations.
    lower : tensor_like, shape (...)
        The floor, at least 0 and below ``1 / k``.

    Examples
    --------
    >>> with pm.Model():
    ...     P = ph.TruncatedDirichlet("P", np.ones((3, 3)), lower=0.01)
    """

    rv_type = TruncatedDirichletRV
    rv_op = TruncatedDirichletRV.rv_op
    support_point = _centre
    logp = _log_density

    @classmethod
    def dist(cls, a: Any, lower: Any, **kwargs: Any) -> TensorVariable:
        """Return the distribution without adding it to a model."""
        a, lower = _fixed("a", a), _fixed("lower", lower)
        if a.ndim == 0:
            raise ValueError("`a` must have one concentration per entry, not a single number.")
        if isinstance(lower, Constant) and np.any(lower.data * (a.type.shape[-1] or 1) >= 1):
            raise ValueError(f"`lower` must be below 1 / {a.type.shape[-1]}, or nothing sums to 1.")
        return super().dist([a, 0.0, lower], **kwargs)


class ExponentialSimplex(Continuous):
    r"""Gassiat and Rousseau's exponential-type prior on a probability vector.

    .. math:: p(u) \propto \exp\left(-c \sum_j 1 / u_j\right)

    The log density is **not normalised**, so ``c`` cannot have a prior of its own.
    Each random draw is the end of its own slice-sampling chain of 60 moves per entry.

    Parameters
    ----------
    c : tensor_like, shape (...)
        Positive. Entries much below ``c`` are all but impossible.
    n : int
        The number of entries.

    Examples
    --------
    >>> with pm.Model():
    ...     P = ph.ExponentialSimplex("P", c=0.01, n=3, shape=(3, 3))
    """

    rv_type = ExponentialSimplexRV
    rv_op = ExponentialSimplexRV.rv_op
    support_point = _centre
    logp = _log_density

    @classmethod
    def dist(cls, c: Any, n: int, **kwargs: Any) -> TensorVariable:
        """Return the distribution without adding it to a model."""
        return super().dist([np.ones(check_count("n", n)), _fixed("c", c), 0.0], **kwargs)


class _FlooredSimplexTransform(SimplexTransform):
    """Maps onto the smaller simplex whose entries are all at least the floor."""

    @staticmethod
    def _floor_and_room(inputs: Any) -> tuple[TensorVariable, TensorVariable]:
        *_, a, _c, lower = inputs
        return lower[..., None], 1 - a.shape[-1] * lower[..., None]

    def forward(self, value: Any, *inputs: Any) -> TensorVariable:
        floor, room = self._floor_and_room(inputs)
        return super().forward((value - floor) / room)

    def backward(self, value: Any, *inputs: Any) -> TensorVariable:
        floor, room = self._floor_and_room(inputs)
        return floor + room * super().backward(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> TensorVariable:
        _, room = self._floor_and_room(inputs)
        return super().log_jac_det(value) + value.shape[-1] * pt.log(room[..., 0])


@_default_transform.register(GuardedSimplexRV)
def _transform(op: GuardedSimplexRV, rv: TensorVariable) -> SimplexTransform:
    return _FlooredSimplexTransform()
