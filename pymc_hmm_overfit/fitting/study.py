"""Simulate from a known model, fit, and measure: the experiment of Gassiat and Rousseau."""

import itertools
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.fitting.fit import fit
from pymc_hmm_overfit.fitting.many import run_jobs, warn_of_failures
from pymc_hmm_overfit.posterior.convergence import ConvergenceWarning, convergence_problems
from pymc_hmm_overfit.posterior.draws import read_dist
from pymc_hmm_overfit.posterior.order import TooFewStatesWarning, order_posterior
from pymc_hmm_overfit.posterior.risk import marginal_risk, simulate_stationary
from pymc_hmm_overfit.validation import check_choice, check_count


def _replicate(
    y: Floats,
    truth: TensorVariable,
    length: int,
    method: str,
    rng: Generator,
    options: dict[str, Any],
) -> xr.Dataset:
    with warnings.catch_warnings():  # the result itself shows both
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", TooFewStatesWarning)
        idata = fit(y, random_seed=rng, progressbar=False, **options)
        probability = order_posterior(idata, method)["probability"]
    risk = marginal_risk(idata, truth, length).mean()
    converged = not convergence_problems(idata)
    return xr.Dataset({"risk": risk, "probability": probability, "converged": converged})


def simulation_study(
    truth: TensorVariable,
    sizes: int | Sequence[int],
    replicates: int = 30,
    *,
    length: int = 2,
    method: str = "merge",
    executor: Executor | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Fit many series drawn from a known stationary model, and measure each posterior.

    Parameters
    ----------
    truth : TensorVariable
        From ``HiddenMarkov.dist``, with fixed parameters.
    sizes : int or list of int
        The lengths of the series.
    replicates : int
        The number of series of each length. One seed gives the same series whatever the options.
    length : int
        As for :func:`marginal_risk`.
    method : str
        As for :func:`order_posterior`.
    executor, random_seed, progressbar : optional
        As for :func:`fit_many`.
    **options
        Passed to :func:`fit`.

    Returns
    -------
    xarray.Dataset
        Over (n, replicate): ``risk``, the posterior mean L1 distance to the truth; ``converged``;
        and ``probability`` of each order. A fit that fails leaves NaN, and one warning.

    Examples
    --------
    >>> truth = ph.HiddenMarkov.dist([[0.6, 0.4], [0.7, 0.3]], pm.Normal.dist([0, 4]))
    >>> study = ph.simulation_study(
    ...     truth, [100, 400], 2, emission="normal", max_states=3, draws=100, random_seed=1
    ... )
    >>> study["probability"].idxmax("order").values
    array([[2, 2],
           [2, 2]])
    """
    check_choice("method", method, ("merge", "regimes", "threshold"))
    sizes = [check_count("sizes", size) for size in np.atleast_1d(sizes)]
    cells = list(itertools.product(sizes, range(check_count("replicates", replicates))))
    record, options = read_dist("truth", truth), {"cores": 1 if executor else None} | options
    jobs = [
        partial(
            _replicate, simulate_stationary(record, size, rng), truth, length, method, rng, options
        )
        for (size, _), rng in zip(
            cells, np.random.default_rng(random_seed).spawn(len(cells)), strict=True
        )
    ]
    results = dict(zip(cells, run_jobs(jobs, executor, progressbar), strict=True))
    finished = [result for result in results.values() if not isinstance(result, Exception)]
    if not finished:
        raise results[cells[0]]
    warn_of_failures(results)
    blank = xr.full_like(finished[0], np.nan, dtype=float).assign(converged=False)
    parts = [blank if isinstance(result, Exception) else result for result in results.values()]
    rows = [parts[i : i + replicates] for i in range(0, len(parts), replicates)]
    study = xr.combine_nested(rows, ["n", "replicate"], data_vars="all")
    return study.assign_coords(n=sizes, replicate=np.arange(replicates))
