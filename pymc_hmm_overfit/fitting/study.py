"""Simulate from a known model, fit, and measure: the experiment of Gassiat and Rousseau."""

import copy
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.analysis.convergence import recorded_problems, statistics_of
from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.draws.users.posterior import read_dist
from pymc_hmm_overfit.fitting.jobs import Job, failures, run_jobs, warn_once
from pymc_hmm_overfit.fitting.many import checked_options, fit_quietly
from pymc_hmm_overfit.ops.base import graph_lock
from pymc_hmm_overfit.order.posterior import METHODS, orders_of
from pymc_hmm_overfit.theory.risk import marginal_risk, simulate_stationary
from pymc_hmm_overfit.validation import check_choice, check_count


def _replicate(
    y: Floats,
    rng: Generator,
    options: dict[str, Any],
    truth: TensorVariable,
    length: int,
    method: str,
) -> xr.DataTree:
    idata = fit_quietly(y, rng, options)
    with graph_lock():
        risk = marginal_risk(idata, truth, length).mean()
    measures = {
        "risk": risk,
        "probability": orders_of(read_draws(idata), statistics_of(idata), method, False)[
            "probability"
        ],
        "converged": not recorded_problems(idata),
    }
    return xr.DataTree(xr.Dataset(measures))


def simulation_study(
    truth: TensorVariable,
    sizes: int | Sequence[int],
    replicates: int = 30,
    *,
    length: int = 2,
    method: str = "merge",
    executor: Executor | None = None,
    checkpoint: str | PathLike[str] | None = None,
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
        As for :func:`order_posterior`, which gives the order of the model as fitted.
    executor, checkpoint, random_seed, progressbar : optional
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
    check_choice("method", method, METHODS)
    sizes = [check_count("sizes", size) for size in np.atleast_1d(sizes)]
    cells = list(itertools.product(sizes, range(check_count("replicates", replicates))))
    measures = {"truth": truth, "length": length, "method": method}
    inputs = options | measures | {"seed": copy.deepcopy(random_seed)}
    record, options, jobs = read_dist("truth", truth), checked_options(options, executor), {}
    entropy = int(np.random.default_rng(random_seed).integers(2**63))
    for size, replicate in cells:  # a cell keeps its series when the study grows
        rng = np.random.default_rng([entropy, size, replicate])
        run = partial(_replicate, simulate_stationary(record, size, rng), rng, options, **measures)
        jobs[size, replicate] = Job(run, inputs | {"size": size, "replicate": replicate})

    results = run_jobs(jobs, executor, checkpoint, progressbar)
    failed = failures(results)
    finished = {cell: tree.to_dataset() for cell, tree in results.items() if cell not in failed}
    if not finished:
        raise failed[cells[0]]
    warn_once(failed, len(jobs), "failed")
    blank = xr.full_like(next(iter(finished.values())), np.nan, dtype=float).assign(converged=False)
    parts = [finished.get(cell, blank) for cell in cells]
    rows = [parts[i : i + replicates] for i in range(0, len(parts), replicates)]
    study = xr.combine_nested(rows, ["n", "replicate"], data_vars="all")
    return study.assign_coords(n=sizes, replicate=np.arange(replicates))
