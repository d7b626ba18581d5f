"""The exact posterior of the order, under the priors of ``fit``."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr
from numpy.random import Generator
from scipy.special import softmax

from pymc_hmm_overfit.draws.posterior import Posterior, labelled
from pymc_hmm_overfit.draws.waiting import waiting
from pymc_hmm_overfit.limits import MAX_EVIDENCE_CELLS
from pymc_hmm_overfit.parts.assembly import assemble
from pymc_hmm_overfit.samplers.annealing import Particles
from pymc_hmm_overfit.samplers.tempering import check_can_temper

_N_RUNS, _N_PARTICLES = 6, 100


@waiting("Finding the evidence of each order")
def by_evidence(draws: Posterior, rng: Generator) -> xr.Dataset:
    """Return each order's log evidence, the mean of independent runs, with its error."""
    purpose, options = 'method="evidence"', draws.options
    if options is None or draws.data.known_states is not None:
        raise ValueError(f"{purpose} needs a result of `fit`, without `known_states`.")
    if draws.hmm.size > MAX_EVIDENCE_CELLS:
        raise ValueError(
            f"{purpose} would take hours for {draws.hmm.size:,} steps times states; the limit is "
            f"{MAX_EVIDENCE_CELLS:,}."
        )
    check_can_temper(draws.hmm, purpose)
    orders = np.arange(1, draws.n_states + 1)
    models = [assemble(options.of_order(order), draws.data) for order in orders.tolist()]
    seeds = rng.integers(2**63, size=(len(models), _N_RUNS))

    def estimate(at: tuple[int, ...]) -> float:
        return Particles(
            models[at[0]], _N_PARTICLES, np.random.default_rng(seeds[at])
        ).log_evidence()

    with ThreadPoolExecutor(draws.n_threads) as pool:
        runs = np.reshape([*pool.map(estimate, np.ndindex(seeds.shape))], seeds.shape)
    log_evidence = np.logaddexp.reduce(runs, axis=1) - np.log(_N_RUNS)
    found = {
        "probability": softmax(log_evidence),
        "log_evidence": log_evidence,
        "mcse": runs.std(axis=1, ddof=1) / np.sqrt(_N_RUNS),
    }
    return xr.Dataset({name: labelled(values, {"order": orders}) for name, values in found.items()})
