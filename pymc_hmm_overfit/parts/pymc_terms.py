"""Linear predictors, and the parameters of a law that follow them, as PyMC sees them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
from pymc.logprob.transforms import ScaleTransform

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.parts.coefficients import Coefficients, Term

if TYPE_CHECKING:
    from pymc_hmm_overfit.parts.regression import Regression


def add_normal(name: str, sd: Any, unit: float, dims: tuple[str, ...]) -> Any:
    """Add coefficients that samplers see in this ``unit``, whatever that of the covariate."""
    return pm.Normal(name, 0, sd, dims=dims, transform=ScaleTransform(lambda *_: 1 / unit))


def _prior_scales(layout: Coefficients, term: Term, dims: tuple[str, ...]) -> tuple[Any, float]:
    """Return the standard deviation of a term's prior, added if it is random, and its unit."""
    if term.variance < 0:
        sd = layout.shapes[term.rows.start].precision ** -0.5 / term.scale
        return sd, sd
    unit = layout.predictors[term.predictor].spread / term.scale
    variance = pm.InverseGamma(f"{term.name}_variance", 1, unit**2, dims=dims[:-1])
    return pm.Deterministic(f"{term.name}_sigma", variance**0.5, dims=dims[:-1])[..., None], unit


def add_terms(
    layout: Coefficients,
    data: Data,
    intercepts: Sequence[Any],
    state_dims: tuple[str, ...] = ("state",),
    add: Callable[..., Any] = add_normal,
) -> tuple[list[Any], Any]:
    """Add the terms to the model in context.

    Return each predictor less its intercept, as (1 or step, *states), and any ``phi``.
    """
    x, levels = [*map(np.nan_to_num, layout.covariates(data))], layout.levels(data)
    states, found, phi = (None,) * len(state_dims), {}, None
    totals = [(columns[-1] if len(columns) else np.zeros(1))[:, *states] for columns in x]
    for term in layout.terms:
        dims = layout.dims(term, state_dims)
        found[term.name] = value = add(term.name, *_prior_scales(layout, term, dims), dims)
        if term.predictor < 0:
            phi = value
            continue
        columns, lacking = x[term.predictor][term.columns], states * (not term.own)
        if term.labels is None:
            effect = value * columns[0, :, *states]
        elif term.group:
            level = levels[layout.groups.index(term.group)][data.sequence_of]
            effect = pm.math.moveaxis(value, -1, 0)[level][:, *lacking] * columns[0, :, *states]
        else:
            effect = pm.math.moveaxis(value @ columns, -1, 0)[:, *lacking]
        totals[term.predictor] = term.scale * effect + totals[term.predictor]
    for index, predictor in enumerate(layout.predictors):
        if centres := list(layout.centres(index)):
            at_zero = intercepts[index] - sum(found[term.name] * c for term, c in centres)
            pm.Deterministic(
                f"{predictor.name}_Intercept", at_zero, dims=state_dims * predictor.own
            )
    return totals, phi


def add_parameters(part: "Regression", histories: Ints) -> dict[str, Any]:
    """Add the priors to the model in context, and return the law's parameters ([step,] cell)."""
    links, ones = part.law.links, np.ones(histories.max() + 1)
    typical = {
        name: part.priors[name].to_pymc(predictor.name, ("state",) * predictor.own)
        for name, predictor in zip(links, part.layout.predictors, strict=True)
    }
    by_state = {name: x if x.ndim else x * ones for name, x in typical.items()}
    for name, value in part.law.derived(**by_state, **part.typical_givens).items():
        pm.Deterministic(part.prefix + name, value, dims="state")
    now = histories[:, 0] if len(histories) > len(ones) else slice(None)
    if part.layout.is_plain:
        return {name: x[now] for name, x in by_state.items()}

    intercepts = [links[name].forward(x) for name, x in typical.items()]
    effects, phi = add_terms(part.layout, part.data, intercepts)
    by_step = [(intercept + x) * ones for intercept, x in zip(intercepts, effects, strict=True)]
    totals = [total[:, now] for total in by_step]
    for lag, signal in enumerate(part.problem.lagged[..., None], start=1):
        steps = np.maximum(np.arange(len(signal)) - lag, 0)
        earlier = (by_step[0] * np.ones_like(signal))[steps][:, histories[:, lag]]
        deviation = (np.nan_to_num(signal) - earlier) * ~np.isnan(signal)
        deviation = np.sin(deviation) if part.law.support.circular else deviation
        counts = part.layout.carry_over | (histories[:, : lag + 1] == histories[:, :1]).all(axis=1)
        totals[0] += (phi[..., lag - 1] * ones)[now] * counts * deviation
    return {name: links[name].inverse(x) for name, x in zip(links, totals, strict=True)}
