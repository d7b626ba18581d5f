"""The posterior of the number of states, by each method."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.analysis.convergence import (
    LARGEST_RHAT,
    PROBLEMS,
    ConvergenceWarning,
    statistics_of,
)
from pymc_hmm_overfit.draws.posterior import Posterior, labelled
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.order import threshold
from pymc_hmm_overfit.order.answer import Answer, crowding, read_adjust
from pymc_hmm_overfit.order.evidence import by_evidence
from pymc_hmm_overfit.validation import check_choice

METHODS = ("merge", "regimes", "evidence", "threshold")


class TooFewStatesWarning(UserWarning):
    """The data may hold more states than were fitted."""


def order_posterior(
    idata: xr.DataTree,
    method: str = "merge",
    adjust: Any = "auto",
    *,
    u: str | float = "risk",
    c: str | float = "sqrt_log_n",
    random_seed: Any = 0,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Return the probability of each number of states, from one fit with too many.

    Parameters
    ----------
    idata : xarray.DataTree
    method : {"merge", "regimes", "evidence", "threshold"}
        ``"merge"`` joins states in pairs and weighs each order by its evidence. ``"regimes"`` lets
        a joined state emit a mixture of its members, so only states that differ in their dynamics
        count; it is what ``"merge"`` means for emissions of unknown shape. ``"evidence"`` is the
        exact posterior under the priors of :func:`fit`, with no adjustment and no calibrated
        constant; it takes far longer. ``"threshold"`` is the rule of Gassiat and Rousseau, which
        depends on the data's units and suits two or three fitted states.
    adjust : "auto", False or list of str
        The other explanations to weigh against more states: ``"autocorrelation"``, ``"trend"``,
        ``"season"``, ``"outliers"``, ``"shape"``, ``"individuals"`` and ``"dwell"``. ``"auto"`` is
        all that apply. They are for ``"merge"`` on a result of :func:`fit`: a user's own model is
        taken as written.
    u : {"risk", "rate"} or float
        For ``"threshold"``: the posterior L1 risk of the 2-marginal, or the theorem's rate.
    c : {"sqrt_log_n", "sqrt_log_n_over_k"} or float
        For ``"threshold"``: the factor that widens its thresholds.
    random_seed : int or numpy.random.Generator
        For ``"evidence"``.
    model : pymc.Model, optional
        The model of the draws, unless it is in context or they come from :func:`fit`.
    var_name : str, optional
        Which ``HiddenMarkov`` variable, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``probability`` (order,) is the answer. ``unadjusted`` (order,) is that of the model exactly
        as fitted, and ``adjustment_probability`` (adjustment,) says which explanations the data
        call for. ``n_states`` (chain, draw) is the best unadjusted order on the way down from each
        of the few draws that are merged. ``"threshold"`` gives only the first and the last, for
        every draw, and its ``order`` starts at 0. ``"evidence"`` gives ``probability``, and
        ``log_evidence`` with its Monte Carlo error ``mcse``.

    Warns
    -----
    TooFewStatesWarning
        If the largest order holds a quarter of the probability or more.
    ConvergenceWarning
        If the chains disagree. The probabilities are then spread to show the doubt.

    Examples
    --------
    >>> counts = ph.datasets.load_earthquakes()
    >>> idata = ph.fit(counts, emission="poisson", max_states=6, random_seed=1)
    >>> int(ph.order_posterior(idata)["probability"].idxmax())
    3
    """
    check_choice("method", method, METHODS)
    draws, stats = read_draws(idata, model, var_name), statistics_of(idata)
    result = orders_of(draws, stats, method, adjust, u, c, random_seed=random_seed)
    if advice := crowding(result):
        warnings.warn(advice, TooFewStatesWarning, stacklevel=2)
    if (r_hat := result.attrs.get("r_hat", 1)) > LARGEST_RHAT and not stats.attrs.get(PROBLEMS):
        doubt = f"The chains disagree (R-hat {r_hat:.2f}), so the order is in doubt. {draws.advice}"
        warnings.warn(doubt, ConvergenceWarning, stacklevel=2)
    return result


def orders_of(
    draws: Posterior,
    stats: xr.Dataset,
    method: str,
    adjust: Any,
    *thresholds: str | float,
    random_seed: Any = 0,
) -> xr.Dataset:
    """Do the work of ``order_posterior``."""
    if method == "threshold":
        return _by_threshold(draws, *thresholds).assign_attrs(method=method)
    if method == "evidence":
        return by_evidence(draws, np.random.default_rng(random_seed)).assign_attrs(method=method)
    answer = Answer.of(draws, stats, method == "regimes", read_adjust(adjust))
    method = "regimes" if draws.emission.flexible else method
    return answer.dataset().assign_attrs(method=method, r_hat=answer.r_hat)


def _by_threshold(
    draws: Posterior, u: str | float = "risk", c: str | float = "sqrt_log_n"
) -> xr.Dataset:
    draws.require_fixed_emissions("The threshold rule")
    stationary = draws.stationary("The threshold rule")
    c, u = threshold.choose_c(draws, c), threshold.choose_u(draws, u)
    counts = threshold.count_groups(
        stationary, draws.emission.natural(draws.parameters.emission), u, c
    )
    orders = np.arange(draws.n_states + 1)
    probability = labelled(
        np.bincount(counts, minlength=len(orders)) / len(counts), {"order": orders}
    )
    return xr.Dataset(
        {"probability": probability, "n_states": draws.per_draw(counts)}, attrs={"u": u, "c": c}
    )
