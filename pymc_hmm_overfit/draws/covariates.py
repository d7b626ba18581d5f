"""The parts of a model at other covariates than those of its data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.formulas import Design
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.variables import variable
from pymc_hmm_overfit.parts.channels import Alike, Independent
from pymc_hmm_overfit.parts.coefficients import Coefficients
from pymc_hmm_overfit.parts.correlated import Correlated
from pymc_hmm_overfit.parts.emission import Variables
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters
from pymc_hmm_overfit.parts.logit import LogitRows
from pymc_hmm_overfit.parts.regression import Regression
from pymc_hmm_overfit.parts.rows import MATRIX

type Steps = Callable[[Ints], tuple[Floats, Floats]]
"""From some draws to their tables (draw, step, history) and matrices (draw, 1 or step, ...)."""


def _inputs(layout: Coefficients, design: Design, frame: pd.DataFrame) -> tuple[Floats, Ints]:
    """Return the columns, then the offset, and each group's level: -1, unless the frame has it."""
    levels = [
        design.groups[group].get_indexer(frame[group])
        if group in frame and group in design.groups
        else np.full(len(frame), -1)
        for group in layout.groups
    ]
    x = np.vstack([design.at(frame), design.offset_at(frame)])
    return x, np.array(levels, np.int64).reshape(-1, len(frame))


def _law_at(part: Regression, theta: Floats, frame: pd.DataFrame) -> dict[str, Floats]:
    """Return the law's parameters and what it derives from them, as (draw, value, state)."""
    layout, found = part.layout, {}
    for index, (name, link) in enumerate(part.law.links.items()):
        total = theta[:, index, None].repeat(len(frame), axis=1)
        if design := layout.predictors[index].design:
            x, levels = _inputs(layout, design, frame)
            total += x[-1, :, None]
            for term in (term for term in layout.terms if term.predictor == index):
                if term.group is None:
                    total += x[term.columns].T @ theta[:, term.rows]
                else:
                    level = levels[layout.groups.index(term.group)]
                    total += theta[:, term.rows][:, level] * (x[term.columns] * (level >= 0)).T
        found[name] = link.inverse(total)
    return found | part.law.derived(**found, **part.typical_givens)


@dataclass(frozen=True, eq=False)
class Covariates:
    """For a model made of parts, whose covariates come in through formulas."""

    hmm: Hmm
    parameters: Parameters

    @property
    def data(self) -> Data:
        """The training data, with the covariates of each step."""
        return self.hmm.data

    def _emissions(self) -> Iterator[tuple[Any, Floats]]:
        emission, theta = self.hmm.emission, self.parameters.emission
        is_split = isinstance(emission, Independent) and not isinstance(emission, Alike)
        return emission.each(theta) if is_split else iter([(emission, theta)])  # type: ignore[attr-defined]

    def _designs(self) -> list[Design]:
        parts = [self.hmm.moves, self.hmm.start, *(part for part, _ in self._emissions())]
        layouts = [part.layout for part in parts if isinstance(part, Regression | LogitRows)]
        return [p.design for layout in layouts for p in layout.predictors if p.design]

    @property
    def names(self) -> list[str]:
        """The variables that some parameter depends on."""
        return list(dict.fromkeys(name for design in self._designs() for name in design.variables))

    def period(self, name: str) -> float:
        """Return the shortest period of the waves in a covariate, or infinity."""
        return min((d.periods.get(name, np.inf) for d in self._designs()), default=np.inf)

    def seen(self, name: str) -> pd.Series:
        """Return a covariate's values in the data."""
        return pd.Series(variable(name, self.data)[self.data.observed]).dropna()

    def at(self, name: str, values: Any) -> Variables:
        """Return each parameter as (draw, value, *dims), with the other covariates typical."""
        hmm, parameters, frame = self.hmm, self.parameters, pd.DataFrame({name: values})

        def chances(rows: Any, theta: Floats) -> Floats:
            if not isinstance(rows, LogitRows):
                return theta.repeat(len(frame), axis=1)
            x, levels = _inputs(rows.layout, rows.design, frame)
            return rows.at(theta, x[None], levels[None])

        matrices = chances(hmm.moves, parameters.moves)
        found: Variables = {
            "transition": (
                MATRIX,
                hmm.stays.equivalent(parameters.stays[:, None], matrices, hmm.n_states),
            )
        }
        if isinstance(hmm.start, LogitRows):
            found["initial"] = ("state",), chances(hmm.start, parameters.start)[:, :, 0]
        for part, theta in self._emissions():
            if isinstance(part, Regression):
                law = _law_at(part, theta, frame).items()
                found |= {part.prefix + key: (("state",), x) for key, x in law}
            else:
                for key, (dims, x) in part.shown(theta).items():
                    found[key] = dims, x[:, None].repeat(len(frame), axis=1)
        if isinstance(hmm.emission, Correlated):  # the covariances belong to no one channel
            dims, cov = hmm.emission.shown(parameters.emission)["cov"]
            found["cov"] = dims, cov[:, None].repeat(len(frame), axis=1)
        return found

    def on(self, data: Data) -> Hmm:
        """Return the model for steps that go on from earlier ones, and so need no first law."""
        hmm = self.hmm
        return replace(hmm, emission=hmm.emission.on(data), moves=hmm.moves.on(data))

    def steps(self, data: Data) -> Steps:
        """Return what the recursions need for such steps."""
        hmm, parameters = self.on(data), self.parameters
        return lambda which: (
            hmm.restricted(hmm.emission.table(parameters.emission[which])),
            hmm.moves.chances(parameters.moves[which]),
        )
