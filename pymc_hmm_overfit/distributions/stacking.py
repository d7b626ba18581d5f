"""Many distributions of one family as a single one, whose graph is no larger than each."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.mixture import _BaseMixtureRV
from pytensor.graph import Constant, vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import Subtensor

from pymc_hmm_overfit.distributions.emission import batch_shape, is_nested


def _form(dist: TensorVariable) -> Hashable:
    """Return what distributions must share to be stacked. One that cannot be is its own form."""
    op = dist.owner.op
    if isinstance(op, RandomVariable):
        family = op
    elif isinstance(op, _BaseMixtureRV | CensoredRV) or (
        "[size]" in (op.extended_signature or "") and not isinstance(op, CustomSymbolicDistRV)
    ):
        family = type(op)
    else:
        return dist
    forms = []
    for x, n_core in zip(op.dist_params(dist.owner), op.ndims_params, strict=True):
        if None in x.type.shape[x.ndim - n_core :]:  # such as the number of categories
            return dist
        forms.append((x.type.shape, _form(x) if is_nested(x) else None))
    return family, *forms


def alike(dists: Sequence[TensorVariable]) -> list[list[int]]:
    """Return the positions of distributions of one batch shape, in groups that can be stacked."""
    groups = defaultdict(list)
    for i, dist in enumerate(dists):
        groups[_form(dist)].append(i)
    return list(groups.values())


def stack_distributions(dists: Sequence[TensorVariable], ndim: int) -> TensorVariable:
    """Return one distribution whose batch axes are the list, and then ``ndim`` of their own."""
    op, shape, parameters = dists[0].owner.op, batch_shape(dists[0]), []
    columns = zip(*(dist.owner.op.dist_params(dist.owner) for dist in dists), strict=True)
    for column, n_core in zip(columns, op.ndims_params, strict=True):
        if is_nested(column[0]):
            parameters.append(stack_distributions(column, ndim + n_core))
        else:
            new_axes = range(1, 1 + ndim + n_core - column[0].ndim)
            parameters.append(pt.expand_dims(_stack(column, {}), tuple(new_axes)))
    size = (len(dists), *[1] * (ndim - len(shape)), *shape)
    if isinstance(op, RandomVariable):
        rng = pt.random.shared_rng(seed=None)
        return op(*parameters, size=size, rng=rng, return_next_rng=True)[1]
    return op.rebuild_rv(*parameters, size=size)


def _stack(tensors: tuple[TensorVariable, ...], known: dict) -> TensorVariable:
    """Stack along a new first axis, which has length one if they are all the same tensor."""
    if tensors not in known:
        known[tensors] = _stack_below(tensors, known)
    return known[tensors]


def _stack_below(tensors: tuple[TensorVariable, ...], known: dict) -> TensorVariable:
    """Stack beneath the operations that all share, where PyTensor can still stabilise them."""
    first, node = tensors[0], tensors[0].owner
    if len(set(tensors)) == 1:
        return first[None]
    if len({x.owner and (x.owner.op, *(i.type for i in x.owner.inputs)) for x in tensors}) > 1:
        node = None
    columns = [*zip(*(x.owner.inputs for x in tensors), strict=True)] if node else []
    if node and node.nout == 1 and isinstance(node.op, Elemwise | DimShuffle | Join):
        blanks = {column[0].type(): _stack(column, known) for column in columns}
        return vectorize_graph(node.op(*blanks), blanks)
    if node and isinstance(node.op, Subtensor) and len(columns) == 2:
        (*skipped, last), (sources, picks) = node.op.idx_list, columns
        one_axis = not isinstance(last, slice) and all(s == slice(None) for s in skipped)
        if one_axis and len(set(sources)) == 1 and all(isinstance(i, Constant) for i in picks):
            return pt.moveaxis(sources[0], len(skipped), 0)[[int(i.data) for i in picks]]
    return pt.stack(tensors)
