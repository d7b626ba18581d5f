"""The log-likelihood with a common emission law inside the node, so that no table leaves it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pymc_hmm_overfit.kernels import laws
from pymc_hmm_overfit.kernels.nodes import fused_kernel
from pymc_hmm_overfit.ops.likelihood import ForwardBackward, chain_inputs


class Law(NamedTuple):
    """A PyMC distribution that has a table and a gradient in ``kernels.laws``."""

    rv_type: type
    rows: Callable[..., Sequence[TensorVariable]]
    """From the distribution's parameters to the rows of ``theta``."""
    valid: Callable[..., TensorVariable]
    """Whether those parameters are in range."""
    definition: Callable[..., TensorVariable]
    """From ``y`` and the rows to the log density."""


def _student_rows(nu: Any, mu: Any, sigma: Any) -> list[TensorVariable]:
    power, rate = (nu + 1) / 2, 1 / (pt.sqrt(nu) * sigma)
    return [pt.gammaln(power) - pt.gammaln(nu / 2) + pt.log(rate / np.sqrt(np.pi)), power, rate, mu]


LAWS = {
    "normal": Law(
        pm.Normal.rv_type,
        lambda mu, sigma: [mu, sigma],
        lambda mu, sigma: sigma > 0,
        lambda y, mu, sigma: -(((y - mu) / sigma) ** 2) / 2 - pt.log(sigma) - laws.LOG_ROOT_TWO_PI,
    ),
    "poisson": Law(
        pm.Poisson.rv_type,
        lambda mu: [mu],
        lambda mu: mu >= 0,
        lambda y, mu: y * pt.log(pt.where(y > 0, mu, 1.0)) - mu - pt.gammaln(y + 1),
    ),
    "student": Law(
        pm.StudentT.rv_type,
        _student_rows,
        lambda nu, mu, sigma: (nu > 0) & (sigma > 0),
        lambda y, peak, power, rate, mu: peak - power * pt.log1p((rate * (y - mu)) ** 2),
    ),
}
LAW_OF = {law.rv_type: name for name, law in LAWS.items()}


class FusedForwardBackward(ForwardBackward):
    """``ForwardBackward`` with ``theta`` (parameter, state) for the table, and then the data."""

    __props__ = ("n_states", "law")
    gufunc_signature = "(p,k),(m,k,k),(k),(s),(t)->(),(p,k),(m,k,k),(k)"

    def __init__(self, n_states: int, law: str) -> None:
        super().__init__(n_states)
        self.law = law

    def make_node(self, *inputs: Any) -> Apply:
        """Take ``theta``, the chain's three arrays, and the data (time,)."""
        tensors = [*chain_inputs(*inputs[:4]), pt.as_tensor(inputs[4]).astype("float64")]
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors[:3])])

    def definition(self, *inputs: TensorVariable) -> Sequence[TensorVariable]:
        """Return the general node, applied to the table."""
        theta, *chain, y = inputs
        missing, rows = pt.isnan(y)[:, None], [theta[i] for i in range(theta.type.shape[0])]
        table = LAWS[self.law].definition(pt.where(missing, 0.0, y[:, None]), *rows)
        value, _, *gradients = ForwardBackward(self.n_states)(pt.where(missing, 0.0, table), *chain)
        return [value, pt.grad(value, theta), *gradients]

    def build_kernel(self) -> Callable[..., Any]:
        """Return the kernel for this law and number of states."""
        return fused_kernel(self.n_states, self.law)


def fused_log_likelihood(
    emission: TensorVariable, y: TensorVariable, *chain: TensorVariable
) -> TensorVariable:
    """Return the log-likelihood of data (..., time), given the chain's three arrays.

    ``emission`` is one of ``LAWS``, with parameters that differ only between the states.
    """
    op, n_states = emission.owner.op, chain[1].type.shape[-1]
    parameters = [
        pt.broadcast_to(x.ravel(), (n_states,)) if x.type.shape[-1] == 1 else x.ravel()
        for x in (x.astype("float64") for x in op.dist_params(emission.owner))
    ]
    name = LAW_OF[type(op)]
    law = LAWS[name]
    theta = pt.specify_shape(pt.stack(law.rows(*parameters)), (None, n_states))
    value = Blockwise(FusedForwardBackward(n_states, name))(theta, *chain, y)[0]
    problem = "the parameters of `emission` are in range"
    return check_parameters(value, law.valid(*parameters), msg=problem)
