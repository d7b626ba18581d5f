"""One channel under a law, whose parameters may follow formulas and its own past."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.steps import positions
from pymc_hmm_overfit.kernels.predictors import Problem
from pymc_hmm_overfit.laws.base import Conjugate, Law
from pymc_hmm_overfit.laws.priors import Prior, wrapped
from pymc_hmm_overfit.parts.coefficients import Coefficients
from pymc_hmm_overfit.parts.emission import Emission, Refit, Variables
from pymc_hmm_overfit.parts.problems import problem_for
from pymc_hmm_overfit.parts.pymc_terms import add_parameters
from pymc_hmm_overfit.parts.solver import Solver
from pymc_hmm_overfit.parts.support import check_support, values_of


@cache
def on_links_scale(law: Law, names: tuple[str, ...]) -> Callable[..., Any]:
    """Return the log density of the named givens and the predictors. Other givens are zero."""

    def log_density(*arguments: Any) -> Any:
        predictors = zip(law.links.items(), arguments[len(names) :], strict=True)
        parameters = {name: link.inverse(x) for (name, link), x in predictors}
        givens = dict.fromkeys(law.givens, 0.0) | dict(zip(names, arguments, strict=False))
        return law.log_density(**givens, **parameters)

    return log_density


@cache
def _argument(position: int) -> Callable[..., Any]:
    return lambda *arguments: arguments[position]


@dataclass(frozen=True, eq=False)
class Regression(Emission):
    """``theta`` holds the coefficients of ``layout``, on the scale of the law's links.

    Attributes
    ----------
    priors : dict
        Of each parameter's value at typical covariates.
    givens : dict
        The law's known arguments: each a number, or the name of a covariate.
    """

    law: Law
    priors: dict[str, Prior]
    layout: Coefficients
    givens: dict[str, Any]
    prefix: str = ""
    _solvers: dict[int, Solver] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_support(self.law, self.data, self.channels[0], self.givens)
        varies = not self.layout.is_plain or str in map(type, self.givens.values())
        lags = max((p.design.memory for p in self.layout.predictors if p.design), default=0)
        vars(self).update(
            memory=self.layout.memory, n_past=self.layout.memory + lags, varies=varies
        )

    @cached_property
    def _conjugate(self) -> Conjugate | None:
        return self.law.conjugate if self.layout.is_plain and self.layout.priors.own.all() else None

    @cached_property
    def _prior(self) -> Any:
        return self._conjugate and self._conjugate.hyperparameters(self._own_settings)

    @cached_property
    def _givens(self) -> dict[str, Any]:
        return values_of(self.givens, self.data)

    @property
    def _givens_by_step(self) -> dict[str, Any]:
        return {name: x[:, None] if np.ndim(x) else x for name, x in self._givens.items()}

    @property
    def typical_givens(self) -> dict[str, Any]:
        """The median of each known argument."""
        return {k: np.quantile(v, 0.5, method="lower") for k, v in self._givens.items()}

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        known = {name: value for name, value in self._givens.items() if np.any(value)}
        return {"y": self.y[:, 0]} | known | self.law.data_terms(self.y[:, 0])

    @cached_property
    def problem(self) -> Problem:
        """The data as the solver reads them."""
        signal, age = self._signal, positions(self.data.lengths)
        lags = range(1, self.memory + 1)
        lagged = np.reshape(
            [np.where(age < n, np.nan, np.roll(signal, n)) for n in lags], (-1, len(age))
        )
        given = np.array(np.broadcast_arrays(*self._inputs.values()))[None]
        problem = problem_for(self.layout, self.data, given, lagged, self.law.support.circular)
        # A value that lacks a lag has another law than the rest, so it is only conditioned on.
        return problem._replace(scored=problem.scored & ~np.isnan(problem.lagged).any(axis=0))

    def solver(self, theta: Floats) -> Solver:
        """Return the solver for as many states as ``theta`` has."""
        if (n_states := theta.shape[2]) not in self._solvers:
            free = np.ones(theta.shape[1:], bool)
            free[: len(self.priors)] = [[not prior.is_point] for prior in self.priors.values()]
            density = on_links_scale(self.law, tuple(self._inputs))
            varying = tuple(np.ndim(value) > 0 for value in self._inputs.values())
            self._solvers[n_states] = Solver(self.layout, density, varying, self.problem, free)
        return self._solvers[n_states]

    @property
    def discrete(self) -> Bools:
        return np.array([self.law.support.discrete])

    @property
    def circular(self) -> Bools:
        return np.array([self.law.support.circular])

    @property
    def scored(self) -> Bools:
        return self.problem.scored[:, None] if self.varies else super().scored

    @property
    def n_parameters(self) -> float:
        pairs = zip(self.priors.values(), self.layout.predictors, strict=True)
        known = sum(prior.is_point and predictor.own for prior, predictor in pairs)
        return self.layout.n_fixed[0] - known

    def table(self, theta: Floats) -> Floats:
        if self._conjugate:
            return self._conjugate.tables(theta, self.y)
        return self.solver(theta).evaluate(theta)

    def typical(self, theta: Floats) -> dict[str, Floats]:
        """Return each parameter (draw, 1, state) at typical covariates."""
        links = self.law.links.items()
        return {name: link.inverse(theta[:, i, None]) for i, (name, link) in enumerate(links)}

    def stepwise(self, theta: Floats, paired: Any = None) -> dict[str, Floats]:
        """Return each parameter (draw, 1 or step, history)."""
        if not self.varies:
            return self.typical(theta)
        solver, first = self.solver(theta), len(self._inputs)
        return {
            name: link.inverse(solver.evaluate(theta, _argument(first + i), True, paired))
            for i, (name, link) in enumerate(self.law.links.items())
        }

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        if self._conjugate:
            return self._conjugate.tables(theta, values)
        return self.fixed(theta)(values)

    def fixed(self, theta: Floats) -> Callable[[Floats], Floats]:
        law = self.law
        known = {k: x.copy() for k, x in self.typical(theta).items()} | self.typical_givens

        def tables_at(values: Floats) -> Floats:
            with np.errstate(all="ignore"):
                tables = law.log_density(values, **known, **law.data_terms(values))
            outside = law.support.excludes(values) | (values == law.open_ends).any(1, keepdims=True)
            if outside.any() or np.isnan(tables).any() or np.isnan(values).any():
                tables = np.where(outside | np.isnan(tables), -np.inf, tables)
                return np.where(np.isnan(values), 0.0, tables)
            return tables

        return tables_at

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        support, codes = self.law.support, slice(None)
        if support.discrete and not self.varies:  # counts repeat, and are dear
            codes, values = pd.factorize(y[:, 0], use_na_sentinel=False)
            y = values[:, None]
        inside = wrapped(y) if support.circular else y.clip(support.lower, support.upper)
        with np.errstate(divide="ignore"):
            cdf = self.law.cdf(inside, **self.stepwise(theta), **self._givens_by_step)
        return np.where(y < support.lower, 0.0, cdf)[:, codes, :, None]

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        shape = (len(theta), size, theta.shape[2])
        parameters = {name: np.broadcast_to(x, shape) for name, x in self.typical(theta).items()}
        return self.law.simulate(rng, **parameters, **self.typical_givens)[..., None]

    def emit(self, rng: Generator, theta: Floats, windows: Data) -> Floats:
        if not self.varies:
            return super().emit(rng, theta, windows)
        later, ends = self.on(windows), windows.bounds[1:] - 1
        parameters = {k: x[0, ends] for k, x in later.stepwise(theta, windows.bounds).items()}
        givens = {k: x[ends, None] if np.ndim(x) else x for k, x in later._givens.items()}
        return self.law.simulate(rng, **parameters, **givens)[..., None]

    def start(self, n_states: int) -> Floats:
        return self.layout.start(n_states)

    @cached_property
    def _signal(self) -> Floats:
        return self.law.signal(self.y[:, 0], **self._givens)

    def guess(self, weights: Floats) -> Floats:
        """Match each state's mean and spread on the scale of the location's link."""
        theta, design = super().guess(weights), self.layout.predictors[0].design
        signal = self._signal - (design.offset(self.data) if design else 0.0)
        counted = (weights + 1e-12) * ~np.isnan(signal[:, None])
        weights, signal = counted / counted.sum(axis=1, keepdims=True), np.nan_to_num(signal)
        theta[:, 0] = (
            np.angle(np.exp(1j * signal) @ weights) if self.circular[0] else signal @ weights
        )
        if "sigma" in self.priors and not self.priors["sigma"].is_point:
            variance = np.einsum("dtk,dtk->dk", weights, (signal[:, None] - theta[:, :1]) ** 2)
            theta[:, 1] = np.log(variance + np.exp(2 * theta[:, 1])) / 2
        if self.layout.groups and not self.circular[0]:
            self._guess_spreads(theta, counted, signal)
        return self.merged(theta, np.eye(theta.shape[2]))

    def _guess_spreads(self, theta: Floats, weights: Floats, signal: Floats) -> None:
        """Start groups as far apart as their sequences lie; from too close, EM would crawl."""
        left, starts = weights * (signal[:, None] - theta[:, :1]), self.data.bounds[:-1]
        sums, counts = (np.add.reduceat(x.sum(axis=2), starts, axis=1) for x in (left, weights))
        variance = ((sums / np.maximum(counts, 1)) ** 2).mean(axis=1, keepdims=True)
        for term in self.layout.populations:
            if term.group and term.predictor == 0:
                theta[:, term.variance] = np.maximum(theta[:, term.variance], variance)

    def settle(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        for _ in range(0 if self._conjugate else 2):
            theta = self.refit(theta, weights).theta
        return super().settle(streams, theta, weights)

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        if self._conjugate:
            return self._conjugate.update(streams, self._prior, theta, self.y, weights)
        return self.solver(theta).update(streams, theta, weights)

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        if self._conjugate:
            return Refit(*self._conjugate.estimate(self._prior, self.y, weights))
        return self.solver(theta).refit(theta, weights)

    def merged(self, theta: Floats, shares: Floats) -> Floats:
        merged = theta @ shares
        if self.law.support.circular:
            merged[:, :1] = np.angle(np.exp(1j * theta[:, :1]) @ shares)
        merged[:, ~self.layout.priors.own] = merged[:, ~self.layout.priors.own, :1]
        return merged

    def cluster_features(self) -> Floats:
        if self.law.support.circular:
            return np.hstack([np.cos(self.y), np.sin(self.y)])
        positive = self.law.support.lower == 0 and "trials" not in self.givens
        return np.sqrt(self.y) if positive else self._signal[:, None]

    def residuals(self, theta: Floats) -> Floats:
        if self.layout.is_plain:
            return self.cluster_features()
        location = self.solver(theta).evaluate(theta, _argument(len(self._inputs)), True)
        left = self._signal[:, None] - location[0].mean(axis=1, keepdims=True)
        return np.hstack([np.cos(left), np.sin(left)]) if self.circular[0] else left

    @property
    def _own_settings(self) -> dict[str, Any]:
        return {
            k: v for name, prior in self.priors.items() for k, v in prior.settings(name).items()
        }

    @property
    def settings(self) -> dict[str, Any]:
        found = {self.prefix + key: value for key, value in self._own_settings.items()}
        for predictor in (p for p in self.layout.predictors if p.design):
            found[f"{predictor.name}_effect_sd"] = predictor.effect_sd
            found[f"{predictor.name}_spread"] = predictor.spread
        if self.memory:
            found[f"{self.prefix}phi_sd"] = self.layout.shapes[-1].precision ** -0.5
        return found

    @property
    def coords(self) -> dict[str, Any]:
        return self.layout.coords

    def variables(self, theta: Floats) -> Variables:
        found: Variables = {}
        typical = {name: values[:, 0] for name, values in self.typical(theta).items()}
        for name, predictor in zip(typical, self.layout.predictors, strict=True):
            values = typical[name] if predictor.own else typical[name][:, 0]
            for key, x in self.priors[name].variables(predictor.name, values).items():
                found[key] = ("state",) * predictor.own, x
        for name, values in self.law.derived(**typical, **self.typical_givens).items():
            found[self.prefix + name] = ("state",), values
        return found | self.layout.variables(theta)

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        intercepts = []
        for link, predictor in zip(self.law.links.values(), self.layout.predictors, strict=True):
            own = values[predictor.name].reshape(len(values[predictor.name]), -1)
            with np.errstate(divide="ignore"):
                intercepts.append(link.forward(own) * np.ones(n_states))
        return self.layout.pack(values, np.stack(intercepts, axis=1))

    def shown(self, theta: Floats) -> Variables:
        hidden = {term.name for term in self.layout.populations}
        found = self.variables(theta).items()
        return {k: v for k, v in found if k not in hidden and not k.endswith("variance")}

    def natural(self, theta: Floats) -> Floats:
        return np.concatenate([*self.typical(theta).values()], axis=1).mT

    def averaged(self, theta: Floats) -> Floats:
        links, means = self.law.links.values(), self.natural(theta).mean(axis=0).T
        mean = np.array([[link.forward(x) for link, x in zip(links, means, strict=True)]])
        if self.law.support.circular:
            mean[0, 0] = np.angle(np.exp(1j * theta[:, 0]).mean(axis=0))
        return mean

    def centres(self, theta: Floats) -> Floats:
        return wrapped(theta[:, 0]) if self.law.support.circular else theta[:, 0]

    def features(self, theta: Floats) -> Floats:
        features = theta[:, self.layout.priors.own & self.layout.fixed_rows].clip(-1e100, 1e100)
        if self.law.support.circular and self.layout.predictors[0].own:
            return np.hstack([np.cos(features[:, :1]), np.sin(features[:, :1]), features[:, 1:]])
        return features

    def to_pymc(self, histories: Ints) -> Any:
        return self.law.to_pymc(**add_parameters(self, histories), **self._givens_by_step)
