"""The papers' loss: the L1 distance between the laws of consecutive observations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.draws.users.posterior import read_dist
from pymc_hmm_overfit.kernels.passes import passes
from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.labels.alignment import aligned
from pymc_hmm_overfit.limits import MAX_MARGINAL_LENGTH
from pymc_hmm_overfit.ops.stationary import stationary_distribution
from pymc_hmm_overfit.theory.marginals import Effort, Reference, distances_to
from pymc_hmm_overfit.validation import check_count

_FOR_ONE_PAIR = Effort(nodes_per_state=4096, cells_per_state=(200, 60), simulations=500_000)
_FOR_EVERY_DRAW = Effort(nodes_per_state=256, cells_per_state=(24, 16), simulations=6_000)
_AVERAGED_DRAWS = 200


def _posterior_mean(draws: Posterior) -> Reference:
    """Average the parameters of a parametric family, and the densities of any other."""
    draws = aligned(draws) if len(draws) > 1 else draws
    transition, which = draws.matrices("An L1 distance").mean(axis=0), draws.spread(_AVERAGED_DRAWS)
    if (theta := draws.emission.averaged(draws.parameters.emission)) is not None:
        draws, which = (
            replace(draws, parameters=draws.parameters._replace(emission=theta)),
            np.arange(1),
        )
    return Reference(stationary_distribution(transition), transition, draws, which)


def _with_labels(draws: Posterior) -> Posterior:
    """Let categories that are whole numbers emit these and not their codes, as a truth does."""
    if (
        (labels := draws.categories()) is None
        or labels.dtype.kind not in "iu"
        or draws.event_coords
    ):
        return draws
    return replace(draws, hmm=replace(draws.hmm, emission=draws.emission.by_label()))


def simulate_stationary(record: Posterior, n_steps: int, rng: np.random.Generator) -> Floats:
    """Return one series (time, [channel]) from a fixed model, started at equilibrium."""
    record.require_fixed_emissions("A simulation")
    process = _posterior_mean(record)
    chain = process.transition.reshape(1, 1, -1), process.stationary[None, None]
    no_data = passes(
        np.zeros((1, n_steps, record.n_states)), *chain, np.array([0, n_steps]), record.hmm.graph
    )
    (states,) = no_data.sample(new_streams(rng, 1)).paths  # type: ignore[misc]
    values = process.observations(rng, n_steps)[np.arange(n_steps), states]
    return values if record.event_coords else values[:, 0]


def risks(
    draws: Posterior,
    truth: Posterior | None,
    length: int,
    effort: Effort = _FOR_EVERY_DRAW,
    random_seed: Any = 0,
) -> tuple[Floats, Floats]:
    """Return each draw's distance to ``truth`` or the posterior mean, and its Monte Carlo error."""
    if check_count("length", length) > MAX_MARGINAL_LENGTH:
        raise ValueError(f"`length` is {length}; the limit is {MAX_MARGINAL_LENGTH}.")
    for record in (draws, truth or draws):
        record.require_fixed_emissions("An L1 distance")
        record.matrices("An L1 distance")
    reference = _posterior_mean(truth or draws)
    return distances_to(
        _with_labels(draws) if truth else draws,
        reference,
        length,
        effort,
        np.random.default_rng(random_seed),
    )


def marginal_distance(
    a: TensorVariable, b: TensorVariable, length: int = 2, *, random_seed: Any = 0
) -> xr.DataArray:
    """Return the L1 distance between two models' laws of ``length`` consecutive observations.

    Both chains are taken to be stationary. They need not have the same number of states.

    Parameters
    ----------
    a, b : TensorVariable
        From ``HiddenMarkov.dist``, with fixed parameters.
    length : int
    random_seed : int or numpy.random.Generator
        Scalar emissions at lengths up to 3 are integrated to within 1e-3. All else is simulated.

    Returns
    -------
    xarray.DataArray, shape ()
        Between 0 and 2. The coordinate ``mcse`` is the Monte Carlo error, zero if none is made.

    Examples
    --------
    >>> a = ph.HiddenMarkov.dist([[1.0]], pm.Normal.dist([0.0]))
    >>> b = ph.HiddenMarkov.dist([[0.5, 0.5], [0.5, 0.5]], pm.Normal.dist([1.0, 1.0]))
    >>> round(float(ph.marginal_distance(a, b, length=1)), 3)
    0.766
    """
    first = read_dist("a", a)
    stationary_distribution(first.matrices("An L1 distance"))  # refuses a chain with several
    (distance,), (error,) = risks(first, read_dist("b", b), length, _FOR_ONE_PAIR, random_seed)
    return xr.DataArray(distance, {"mcse": error}, name="distance")


def marginal_risk(
    idata: xr.DataTree,
    truth: TensorVariable | None = None,
    length: int = 2,
    *,
    random_seed: Any = 0,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return :func:`marginal_distance` for every draw. Its mean is Gassiat and Rousseau's risk.

    Parameters
    ----------
    idata : xarray.DataTree
    truth : TensorVariable, optional
        From ``HiddenMarkov.dist``. By default, the posterior mean of the relabelled draws: of the
        parameters for the built-in parametric families, and of the densities for other emissions.
    length : int
    random_seed : int or numpy.random.Generator
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (chain, draw)
        With the coordinate ``mcse``. All draws share one simulation, so their errors do not
        average out.
    """
    draws = read_draws(idata, model, var_name)
    reference = None if truth is None else read_dist("truth", truth)
    distances, errors = risks(draws, reference, length, random_seed=random_seed)
    risk = draws.per_draw(distances).assign_coords(mcse=draws.per_draw(errors))
    return risk.rename("risk").assign_attrs(length=length)
