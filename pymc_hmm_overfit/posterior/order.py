"""How many states the data hold."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.posterior import threshold
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.record import Draws, labelled
from pymc_hmm_overfit.posterior.search import Search, search_orders
from pymc_hmm_overfit.validation import check_choice

METHODS = ("merge", "regimes", "threshold")
_CROWDED = 0.25


class TooFewStatesWarning(UserWarning):
    """The data may hold more states than were fitted."""


def order_posterior(
    idata: xr.DataTree,
    method: str = "merge",
    *,
    u: str | float = "risk",
    c: str | float = "sqrt_log_n",
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Return the probability of each number of states, from one fit with too many.

    Parameters
    ----------
    idata : xarray.DataTree
    method : {"merge", "regimes", "threshold"}
        ``"merge"`` joins states in pairs and weighs each order by its evidence. ``"regimes"`` lets
        a joined state emit a mixture of its members, so only states that differ in their dynamics
        count; it is what ``"merge"`` means for emissions of unknown shape. ``"threshold"`` is the
        rule of Gassiat and Rousseau, which depends on the data's units and suits two or three
        fitted states.
    u : {"risk", "rate"} or float
        For ``"threshold"``: the posterior L1 risk of the 2-marginal, or the theorem's rate.
    c : {"sqrt_log_n", "sqrt_log_n_over_k"} or float
        For ``"threshold"``: the factor that widens its thresholds.
    model : pymc.Model, optional
        The model of the draws, unless it is in context or they come from :func:`fit`.
    var_name : str, optional
        Which ``HiddenMarkov`` variable, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``probability`` (order,) and ``n_states`` (chain, draw). When merging, ``n_states`` is the
        best order on the way down from each of the few draws that are merged. With
        ``"threshold"`` it covers every draw, and ``order`` starts at 0.

    Warns
    -----
    TooFewStatesWarning
        If the largest order holds a quarter of the probability or more.

    Examples
    --------
    >>> counts = ph.datasets.load_earthquakes()
    >>> idata = ph.fit(counts, emission="poisson", max_states=6, random_seed=1)
    >>> int(ph.order_posterior(idata)["probability"].idxmax())
    3
    """
    check_choice("method", method, METHODS)
    result = orders_of(read_draws(idata, model, var_name), method, u, c)
    if advice := crowding(result["probability"]):
        warnings.warn(advice, TooFewStatesWarning, stacklevel=2)
    return result


def orders_of(
    draws: Draws, method: str, u: str | float = "risk", c: str | float = "sqrt_log_n"
) -> xr.Dataset:
    """Do the work of ``order_posterior``."""
    if method == "threshold":
        return _by_threshold(draws, u, c).assign_attrs(method=method)
    method = "regimes" if draws.emissions.flexible else method
    search = search_orders(draws, regimes=method == "regimes")
    return as_dataset(draws, search).assign_attrs(method=method)


def crowding(probability: xr.DataArray) -> str | None:
    """Return advice if the fit may have had too few states."""
    largest, share = int(probability["order"][-1]), float(probability[-1])
    if share < _CROWDED:
        return None
    return (
        f"The largest order fitted, {largest}, has probability {share:.2f}, so there may be more "
        "states. Raise `max_states` and fit again. If the order keeps up, look for a trend or a "
        "cycle, which a hidden Markov model can only follow with ever more states."
    )


def as_dataset(draws: Draws, search: Search) -> xr.Dataset:
    """Label the outcome of a search."""
    coords = draws.sample_coords | {"draw": draws.sample_coords["draw"][search.merged_draws[0]]}
    return xr.Dataset(
        {
            "probability": labelled(search.probability, {"order": 1 + np.arange(draws.n_states)}),
            "n_states": labelled(1 + search.scores.argmax(axis=-1), coords),
        }
    )


def _by_threshold(draws: Draws, u: str | float, c: str | float) -> xr.Dataset:
    draws.require_fixed_emissions("The threshold rule")
    stationary = draws.stationary("The threshold rule")
    c, u = threshold.choose_c(draws, c), threshold.choose_u(draws, u)
    counts = threshold.count_groups(stationary, draws.emissions.parameters(), u, c)
    orders = np.arange(draws.n_states + 1)
    probability = labelled(
        np.bincount(counts, minlength=len(orders)) / len(counts), {"order": orders}
    )
    return xr.Dataset(
        {"probability": probability, "n_states": draws.per_draw(counts)}, attrs={"u": u, "c": c}
    )
