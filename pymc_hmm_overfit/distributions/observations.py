"""The ``observed`` argument of ``HiddenMarkov``: its values, its axes and their labels."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.data import MinibatchOp
from pymc.distributions.shape_utils import convert_dims
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.data.reading import read_data
from pymc_hmm_overfit.data.values import as_floats, plain, storable
from pymc_hmm_overfit.distributions.arguments import check_positional, current_value
from pymc_hmm_overfit.distributions.emission import event_ndim, known_shape

_WAY_OUT = (
    "`HiddenMarkov` takes each row as a step, so that covariates stay in line. Sort the table by "
    "individual and time, and reindex it so that gaps are rows of NaN. Or pass `.to_numpy()`, "
    "with `lengths=` for several sequences, to take the rows as they are."
)


class _DataWithGaps(TensorSharedVariable):
    """Shared data that keep their NaN, where ``pm.set_data`` puts a mask that Numba rejects."""

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        if np.ma.is_masked(new_value):
            if not self.dtype.startswith("float"):
                raise ValueError(f"`{self.name}` holds integers, so no gaps. Create it as floats.")
            new_value = new_value.astype(self.dtype).filled(np.nan)
        super().set_value(new_value, borrow)


def as_tensor(name: str, observed: Any, component: TensorVariable, dims: Any) -> TensorVariable:
    """Return the data as a tensor, which PyMC never imputes. Complete counts are integers."""
    check_positional(observed=observed)
    n_event = event_ndim(component)
    if type(observed) is TensorSharedVariable:
        observed.__class__ = _DataWithGaps
    if isinstance(observed, Variable):
        data = pt.as_tensor(observed)
    else:
        values = as_floats(observed)
        if n_event == 0 and values.shape[1:] == (1,) and (dims is None or len(dims) == 1):
            values = values[:, 0]
        is_whole = ((values == np.floor(values)) & (abs(values) < 2**63)).all()
        dtype = component.dtype if "float" in component.dtype else "int64" if is_whole else float
        data = pt.constant(values.astype(dtype), name=name)
    if data.ndim <= n_event:
        raise ValueError(f"The data have shape {data.type.shape}, which leaves no axis for time.")
    if data.ndim == n_event + 1 and _is_minibatch(data):
        raise ValueError(
            "`Minibatch` would pick random steps, which form no chain. Give it whole series of one "
            "length, as (series, time), with total_size= the number of series."
        )
    event, found = (known_shape(x)[x.ndim - n_event :] for x in (component, data))
    if (event := tuple(map(current_value, event))) != tuple(map(current_value, found)):
        raise ValueError(
            f"`emission` gives values of shape {event}, but the data are {data.type.shape}."
        )
    return data


def _is_minibatch(data: TensorVariable) -> bool:
    return any(x.owner and isinstance(x.owner.op, MinibatchOp) for x in ancestors([data]))


def undo_narrowing(model: pm.Model, series: TensorVariable, data: TensorVariable) -> None:
    """Give the model the data as they are, since PyMC casts them to 32 bits or 16 and back."""
    del model.values_to_rvs[model.rvs_to_values[series]]
    series.tag.observations = value = data.astype(series.dtype)
    model.create_value_var(series, default_transform=None, transform=None, value_var=value)


def read_axes(
    model: pm.Model,
    name: str,
    observed: Any,
    data: TensorVariable,
    n_event: int,
    given: dict[str, Any],
) -> dict[str, Any]:
    """Return the ``dims``, ``shape`` and ``lengths`` that the data add to those ``given``."""
    found: dict[str, Any] = {}
    dims, shape = convert_dims(given.get("dims")), list(known_shape(data))
    axis, declared = data.ndim - n_event - 1, given.get("lengths")
    if (index := _time_index(observed, axis)) is not None:
        times, lengths = _read_index(index, declared)
        if declared is None and len(lengths) > 1:
            found["lengths"] = lengths
        if axis == 0 and n_event <= 1:
            labels = [times, getattr(observed, "columns", None)]
            found["dims"] = _label_axes(model, name, labels[: data.ndim], dims)
    elif axis == 1 and isinstance(observed, list | tuple):
        for member in observed:
            if isinstance(member, pd.Series | pd.DataFrame):
                _read_index(member.index, [len(member)] if declared is None else declared)
    if given.get("shape") is None and given.get("size") is None:
        # As in PyMC, the lengths of `dims` come first, so that predictions can follow new ones.
        for i, dim in enumerate((dims or ())[: axis + 1]):
            if dim in model.dim_lengths and not _is_minibatch(data):
                n_labels, n_values = map(current_value, (model.dim_lengths[dim], shape[i]))
                if n_labels != n_values:
                    raise ValueError(f"{dim!r} has length {n_labels}, but the data {n_values}.")
                shape[i] = model.dim_lengths[dim]
        found["shape"] = tuple(shape)
    return found


def _time_index(observed: Any, axis: int) -> pd.Index | None:
    """Return the labels of the axis that the chain runs along, if it is the table's time axis."""
    if isinstance(observed, xr.DataArray):
        dated = [d for d, index in observed.indexes.items() if _is_dated(index)]
        times = ["time"] if "time" in observed.dims else dated
        if times and observed.dims[axis] not in times:
            raise ValueError(
                f"The chain would run along {observed.dims[axis]!r}, not {times[0]!r}. Transpose "
                "the data to (series, time), or give an emission of channels for (time, channel)."
            )
        return observed.indexes.get(observed.dims[axis])
    if axis > 0 and hasattr(observed, "columns"):
        raise ValueError(
            f"The table has {len(observed.columns)} columns, but `emission` is scalar. "
            "Use `Channels` if they are channels, or pass `.to_numpy().T` if each is a series."
        )
    return observed.index if isinstance(observed, pd.Series | pd.DataFrame) else None


def _is_dated(index: pd.Index) -> bool:
    return index.inferred_type in {"datetime64", "datetime", "date", "period"}


def _read_index(index: pd.Index, lengths: Any) -> tuple[pd.Index, Ints]:
    """Return the times and the sequences' lengths, if ``fit`` would leave the rows in place."""
    if isinstance(lengths, Variable):
        lengths = lengths.eval(mode="FAST_COMPILE")
    try:
        table = read_data(pd.Series(0.0, index), lengths=lengths)
    except ValueError as error:
        raise ValueError(f"`fit` would refuse this index: {error}\n{_WAY_OUT}") from None
    sequence = table.sequence_of[table.rows]
    starts = np.diff(sequence, prepend=-1) != 0
    is_first = table.rows == table.bounds[sequence]
    if (astray := np.where(starts, ~is_first, np.diff(table.rows, prepend=0) != 1)).any():
        row = int(astray.argmax())
        raise ValueError(
            f"The row at position {row}, {index[row]}, is out of order or follows a gap. {_WAY_OUT}"
        )
    return table.time, table.lengths[sequence[starts]]


def _label_axes(model: pm.Model, name: str, labels: list[Any], dims: Any) -> tuple[str, ...]:
    """Make the data's index and columns coordinates, unless the model has ones of those names."""
    names = []
    for axis, index in enumerate(labels):
        dim = dims[axis] if dims else ("time", "channel")[axis]
        # Of periods, dates and zones, nutpie takes some and netCDF none.
        kept = None if index is None else tuple(pd.Index(storable(plain(index))))
        is_other = dim in model.coords and (
            index is None or model.coords[dim] not in (kept, tuple(index))
        )
        if not dims and (is_other or dim == name or model.named_vars.tree_contains(dim)):
            dim = f"{name}_{dim}"
        if dim not in model.coords and index is not None:
            model.add_coord(dim, kept)
        names.append(dim)
    return tuple(names)
