"""The columns of one term: coding its factors, multiplying its parts, and scaling the result."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.data.expressions import Source, Term, callee, evaluate


class Column(NamedTuple):
    """One column of a design, which holds ``(raw - centre) / scale``.

    The coefficients of a term's ``penalised`` columns share one scale. A column with a ``group``
    has one coefficient for each of its levels.
    """

    name: str
    term: str
    centre: float
    scale: float
    penalised: bool
    group: str | None


class Coding(NamedTuple):
    """The columns of one part of a term."""

    node: Any
    names: list[str]
    levels: pd.Index | None = None
    coded: Any = None
    """For a factor, the position in ``levels`` of each column's level."""
    unused: Any = False
    """Which columns are for levels that were declared, but not seen."""

    def columns(self, source: Source) -> Floats:
        """Return the raw columns as (column, step)."""
        values = evaluate(self.node, source)
        if self.levels is None:
            return values.reshape(source.size, -1).T
        codes = np.append(self.levels.get_indexer(values.categories), -1)[values.codes]
        if (unseen := (codes < 0) & ~values.isna()).any():
            step = int(unseen.argmax())
            raise ValueError(
                f"The training data had no level {values[[step]].tolist()[0]!r} of "
                f"{str(self.node)!r}: found at {source.describe(step)}. Declare it in a "
                "pd.Categorical when fitting."
            )
        return np.where(codes < 0, np.nan, codes == self.coded[:, None])


def code_term(term: Term, terms: list[Term], source: Source) -> tuple[list[Coding], int]:
    """Return the coding of each part, and how many of their first products to leave out.

    As in R, a factor loses its first level if the term without that factor is in the model too.
    """
    present = {frozenset(map(str, t.parts)) for t in terms if t.group == term.group}
    present |= set() if term.group else {frozenset()}
    codings, all_levels = [], []
    for node in term.parts:
        values = evaluate(node, source)
        if not np.ndim(values):
            raise ValueError(f"The term {term.text!r} is constant. Leave it out.")
        if not isinstance(values, pd.Categorical):
            labels = getattr(getattr(node, "stateful_transform", None), "labels", None)
            labels = labels or (range(1, values.shape[1] + 1) if values.ndim > 1 else [])
            codings.append(Coding(node, [f"{node}[{label}]" for label in labels] or [str(node)]))
            all_levels.append(False)
            continue
        levels = values.categories
        used = np.isin(np.arange(len(levels)), values.codes[source.training])
        if used.sum() < 2:
            raise ValueError(f"The factor {str(node)!r} is constant. Leave it out.")
        all_levels.append(frozenset(map(str, term.parts)) - {str(node)} not in present)
        coded = np.delete(np.arange(len(levels)), [] if all_levels[-1] else used.argmax())
        names = [f"{node}[{level}]" for level in levels[coded]]
        codings.append(Coding(node, names, levels, coded, ~used[coded]))
    return codings, int(bool(codings) and all(all_levels) and frozenset() in present)


def multiply(codings: list[Coding], source: Source) -> Floats:
    """Return every product of one column from each part, as (column, step)."""
    products = np.ones((1, source.size))
    for coding in codings:
        products = (products[:, None] * coding.columns(source)).reshape(-1, source.size)
    return products


def describe_columns(
    term: Term, codings: list[Coding], skip: int, raw: Floats, centred: bool
) -> list[Column]:
    """Describe a term's columns, given their raw training values."""
    names = [term.label(parts) for parts in product(*(c.names for c in codings))][skip:]
    if not codings:
        return [Column(names[0], term.text, 0.0, 1.0, False, term.group)]
    if not (raw := raw[:, ~np.isnan(raw).any(axis=0)]).size:
        raise ValueError(f"The term {term.text!r} has no value: no sequence is as long as its lag.")

    def in_any_part(flags: list[Any]) -> Bools:
        each = [np.broadcast_to(f, len(c.names)) for f, c in zip(flags, codings, strict=True)]
        return np.array([any(row) for row in product(*each)])[skip:]

    unused = in_any_part([coding.unused for coding in codings])
    penalised = in_any_part([np.arange(len(c.names)) * (callee(c.node) == "s") for c in codings])
    low, high = raw.min(axis=1, keepdims=True), raw.max(axis=1, keepdims=True)
    spans = (high - low)[:, 0]
    if (constant := (spans <= 1e-13 * np.abs(high[:, 0])) & ~unused).any():
        raise ValueError(f"The column {names[constant.argmax()]!r} is constant. Leave it out.")
    scale = np.where(((raw == low) | (raw == high)).all(axis=1), spans, raw.std(axis=1))
    scale[unused] = 1
    scale[penalised] = np.sqrt(raw[penalised].var(axis=1).sum())
    centre = raw.mean(axis=1) * centred
    described = zip(names, centre.tolist(), scale.tolist(), penalised.tolist(), strict=True)
    return [Column(name, term.text, c, s, p, term.group) for name, c, s, p in described]


def refuse_collinear(columns: dict[str, Floats]) -> None:
    """Refuse a column that the intercept and the columns before it add up to."""
    if len(columns) < 2:
        return
    values = np.column_stack(list(columns.values()))
    if not (values := values[~np.isnan(values).any(axis=1)]).size:
        raise ValueError(f"No step has a value for all of {list(columns)}.")
    values -= values.mean(axis=0)
    # Each diagonal entry is the length of what the earlier columns leave unexplained.
    left = np.zeros(len(columns))
    left[: len(values)] = np.abs(np.diag(np.linalg.qr(values, mode="r")))
    if (explained := left <= 1e-8 * np.linalg.norm(values, axis=0)).any():
        names, last = list(columns), int(explained.argmax())
        raise ValueError(
            f"The column {names[last]!r} is collinear with the intercept and {names[:last]}, so "
            "their effects cannot be told apart. Leave one out."
        )
