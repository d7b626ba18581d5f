"""The coefficients of linear predictors: where they lie in ``theta``, their names and priors.

The first rows are the intercepts. Covariates are centred and scaled here, and reported as given.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.formulas import Design
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.kernels.newton import Priors, Shape
from pymc_hmm_overfit.laws.priors import Normal
from pymc_hmm_overfit.parts.emission import Variables

LOGIT_EFFECT_SD = 2.5
"""A covariate can well take a probability from near zero to near one within its usual range."""
_OWN_DIMENSIONS = {"chain", "draw", "state", "next_state", "channel", "category", "lag", "move"}
"""Names that the dimension of a group cannot have."""


class Predictor(NamedTuple):
    """One parameter on its link's scale."""

    name: str
    shape: Shape
    """The prior of its intercept."""
    design: Design | None = None
    effect_sd: float = 1.0
    """The prior standard deviation of a scaled covariate's coefficient."""
    spread: float = 0.1
    """The variance of a spline's or a group's coefficients is InverseGamma(1, spread ** 2)."""
    own: bool = True


class Term(NamedTuple):
    """Coefficients that make one variable of the posterior."""

    name: str
    predictor: int
    columns: list[int]  # of the predictor's design
    rows: slice
    own: bool
    scale: float
    labels: pd.Index | None  # along its own dimension, whose name they carry
    variance: int  # the row of its variance, or -1
    group: str | None = None


def bare(text: str) -> str:
    """Return a term as it is matched against the names in ``shared``."""
    return re.sub(r"^\((.*)\)$", r"\1", "".join(text.split()))


class Coefficients:
    """The layout of some predictors, and of ``memory`` autoregressive coefficients on the first."""

    def __init__(
        self,
        predictors: Sequence[Predictor],
        shared: frozenset[str] = frozenset(),
        memory: int = 0,
        pull: Predictor | None = None,
        carry_over: bool = True,
    ) -> None:
        self.predictors, self.memory, self.terms = predictors, memory, list[Term]()
        self.carry_over = carry_over
        self.shapes, self._own = [p.shape for p in predictors], [p.own for p in predictors]
        for index, predictor in enumerate(predictors):
            self.terms += self._terms_of(index, predictor, shared)
        if memory and pull:
            rows, lags = self._rows(memory, pull.shape, pull.own), np.arange(1, memory + 1)
            self.terms.append(
                Term(pull.name, -1, [], rows, pull.own, 1, pd.Index(lags, name="lag"), -1)
            )
        variances = np.full(len(self._own), -1)
        for term in self.terms:
            variances[term.rows] = term.variance
        self.priors = Priors(np.array(self.shapes, float), variances, np.array(self._own))
        self.populations = [term for term in self.terms if term.variance >= 0]
        self.groups = list(dict.fromkeys(term.group for term in self.terms if term.group))
        self.is_plain = not self.terms and not any(p.design for p in predictors)

    def _rows(self, count: int, shape: Shape, own: bool) -> slice:
        self.shapes += [shape] * count
        self._own += [own] * count
        return slice(len(self._own) - count, len(self._own))

    def _terms_of(self, index: int, predictor: Predictor, shared: frozenset[str]) -> Iterator[Term]:
        if (design := predictor.design) is None:
            return
        blocks: dict[str, list[int]] = {}
        for position, column in enumerate(design.columns):
            key = f"{column.term}_curve" if column.penalised else column.name
            blocks.setdefault(key, []).append(position)
        for key, columns in blocks.items():
            column, name = design.columns[columns[0]], key.replace("/", " over ")
            if name == "Intercept":
                raise ValueError(
                    "The name 'Intercept' is taken in the results. Rename that column."
                )
            own = predictor.own and not shared & {bare(column.term), column.group}
            labels, scale, variance = None, column.scale, -1
            if column.penalised:
                labels, scale = pd.RangeIndex(len(columns), name=f"{name}_basis"), 1.0
            elif column.group:
                dim = column.group + "_level" * (column.group in _OWN_DIMENSIONS)
                labels = pd.Index(storable(design.groups[column.group]), name=dim)
            shape = Normal(0.0, predictor.effect_sd).shape if labels is None else Shape()
            rows = self._rows(1 if labels is None else len(labels), shape, own)
            if labels is not None:
                variance = self._rows(1, Shape(mean=4 * predictor.spread**2), own).start
            name = f"{predictor.name}_{name}"
            yield Term(name, index, columns, rows, own, scale, labels, variance, column.group)

    def start(self, n_states: int) -> Floats:
        """Return (row, state) at the centre of the prior."""
        return np.repeat([[shape.mean] for shape in self.shapes], n_states, axis=1).astype(float)

    @property
    def fixed_rows(self) -> Bools:
        """Which rows are neither drawn from a population nor the variance of one."""
        fixed = self.priors.variances < 0
        fixed[[term.variance for term in self.populations]] = False
        return fixed

    @property
    def n_fixed(self) -> tuple[int, int]:
        """How many of those rows each state has to itself, and how many are shared."""
        own = self.priors.own[self.fixed_rows]
        return int(own.sum()), int((~own).sum())

    def covariates(self, data: Data) -> list[Floats]:
        """Return each predictor's scaled columns and then its offset, as (column, step)."""
        found = {
            design: np.vstack([design.matrix(data), design.offset(data)])
            for design in {predictor.design for predictor in self.predictors}
            if design is not None
        }
        none = np.empty((0, len(data.values)))
        return [found[p.design] if p.design else none for p in self.predictors]

    def levels(self, data: Data) -> Ints:
        """Return each sequence's level of each group, as (group, sequence)."""
        designs = {g: p.design for p in self.predictors if p.design for g in p.design.groups}
        levels = [designs[group].levels(data, group) for group in self.groups]
        return np.array(levels, np.int64).reshape(-1, len(data.lengths))

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the terms' dimensions."""
        return {t.labels.name: t.labels.to_numpy() for t in self.terms if t.labels is not None}

    def dims(self, term: Term, state_dims: tuple[str, ...]) -> tuple[str, ...]:
        """Return the dimensions of a term's variable."""
        return (*state_dims * term.own, *([] if term.labels is None else [str(term.labels.name)]))

    def centres(self, index: int) -> Iterator[tuple[Term, float]]:
        """Yield the plain terms of a predictor, each with its covariate's mean."""
        design = self.predictors[index].design
        for term in self.terms:
            if design and term.predictor == index and term.labels is None:
                yield term, design.columns[term.columns[0]].centre

    def variables(self, theta: Floats, state_dims: tuple[str, ...] = ("state",)) -> Variables:
        """Return all but the intercepts, from ``theta`` (draw, row, *state_dims)."""
        found: Variables = {}
        by_ownership = {True: theta, False: theta.reshape(*theta.shape[:2], -1)[..., 0]}
        for term in self.terms:
            rows, dims = by_ownership[term.own], self.dims(term, state_dims)
            values = np.moveaxis(rows[:, term.rows], 1, -1) / term.scale
            found[term.name] = dims, values[..., 0] if term.labels is None else values
            if term.variance >= 0:
                variance = rows[:, term.variance] / term.scale**2
                found[f"{term.name}_variance"] = dims[:-1], variance
                found[f"{term.name}_sigma"] = dims[:-1], np.sqrt(variance)
        for index, predictor in enumerate(self.predictors):
            if centres := list(self.centres(index)):
                rows = by_ownership[predictor.own]
                moved = sum(rows[:, term.rows.start] / term.scale * c for term, c in centres)
                dims = state_dims * predictor.own
                found[f"{predictor.name}_Intercept"] = dims, rows[:, index] - moved
        return found

    def pack(self, values: Mapping[str, Floats], intercepts: Floats) -> Floats:
        """Undo ``variables``, given the intercepts (draw, predictor, *states)."""
        theta = np.empty((len(intercepts), len(self._own), *intercepts.shape[2:]))
        theta[:, : intercepts.shape[1]] = intercepts
        for term in self.terms:
            at = () if term.own else (None,) * (theta.ndim - 2)
            own = values[term.name][..., None] if term.labels is None else values[term.name]
            theta[:, term.rows] = np.moveaxis(own[:, *at], -1, 1) * term.scale
            if term.variance >= 0:
                theta[:, term.variance] = values[f"{term.name}_variance"][:, *at] * term.scale**2
        return theta
