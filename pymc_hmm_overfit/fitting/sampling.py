"""Runs a sampler on a model, and turns its draws into a checked result."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.analysis.convergence import (
    PROBLEMS,
    convergence_table,
    mixing_problem,
    problems_in,
)
from pymc_hmm_overfit.draws.fitted import Fitted
from pymc_hmm_overfit.draws.posterior import flat_values
from pymc_hmm_overfit.kernels.jit import available_cores
from pymc_hmm_overfit.labels.alignment import align
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.parts.hmm import Hmm
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.pymc_form import pymc_model
from pymc_hmm_overfit.samplers.gibbs import Batch, PathOf, Runner, Samples, Settings
from pymc_hmm_overfit.samplers.tempering import Ladder, check_can_temper
from pymc_hmm_overfit.validation import check_choice, check_count

SAMPLERS = ("auto", "gibbs", "nuts", "tempering")
_SWEEPS_BEFORE_NUTS = 400


def read_settings(
    sampler: str,
    draws: int,
    tune: int,
    thin: int | None,
    chains: int,
    cores: int | None,
    progressbar: bool,
) -> Settings:
    """Check the options that all samplers share."""
    check_choice("sampler", sampler, SAMPLERS)
    return Settings(
        check_count("draws", draws),
        check_count("tune", tune, 0),
        thin if thin is None else check_count("thin", thin),
        check_count("chains", chains),
        available_cores() if cores is None else check_count("cores", cores),
        progressbar,
    )


def sample(
    options: Options,
    hmm: Hmm,
    sampler: str,
    settings: Settings,
    random_seed: Any,
    path_of: PathOf | None = None,
) -> xr.DataTree:
    """Return the result, from chains that start at random paths or else find their own starts."""
    rng, centre = np.random.default_rng(random_seed), hmm.prior_centre(1)
    check_result_size(settings.chains * settings.draws, sum(map(np.size, centre)), itemsize=8)
    tables: dict[int, Any] = {}

    def fitted(samples: Samples) -> Fitted:
        coords = {dim: np.arange(samples.stats.sizes[dim]) for dim in ("chain", "draw")}
        return Fitted(hmm, samples.parameters, coords, stated=options)

    def table_of(samples: Samples) -> Any:
        if (key := samples.stats.attrs.get("thin", 0)) not in tables:
            tables[key] = convergence_table(fitted(samples), samples.stats)
        return tables[key]

    if sampler == "nuts":
        samples = _by_nuts(hmm, settings, rng, path_of)
    else:
        if (kind := Ladder if sampler == "tempering" else Batch) is Ladder:
            check_can_temper(hmm, 'sampler="tempering"')
        runner = Runner(hmm, settings, rng)
        samples = runner.sample(lambda found: not mixing_problem(table_of(found)), path_of, kind)
    draws, stats = fitted(samples), samples.stats
    if "loglik" not in stats:
        stats["loglik"] = draws.per_draw(draws.log_likelihoods())
    stats.attrs[PROBLEMS] = " ".join(problems_in(draws, table_of(samples), stats))
    if not options.overfitted and draws.keeps_prior(permutations := align(draws, sort=True)):
        draws = draws.permuted(permutations)
    idata = draws.to_tree(stats)
    idata["posterior"].attrs["sampler"] = "gibbs" if sampler == "auto" else sampler
    return idata


def _by_nuts(hmm: Hmm, settings: Settings, rng: Generator, path_of: PathOf | None) -> Samples:
    # Importing nutpie takes longer than a small Gibbs fit.
    from pymc_hmm_overfit.samplers.nuts import run_nuts

    model = pymc_model(hmm)
    brief = settings._replace(draws=1, tune=_SWEEPS_BEFORE_NUTS, thin=1, progressbar=False)
    ends = hmm.variables(Runner(hmm, brief, rng).sample(bool, path_of).parameters)
    starts = [{name: x[chain] for name, (_, x) in ends.items()} for chain in range(settings.chains)]
    sampled = run_nuts(model, starts, rng, settings)
    # After Ctrl-C, nutpie pads the shorter chains with NaN.
    complete = sampled["posterior"]["transition"].notnull().all(["chain", "state", "next_state"])
    if not complete.any():
        raise KeyboardInterrupt
    sampled = sampled.isel(draw=complete.values, missing_dims="ignore")
    stats = sampled["sample_stats"].to_dataset().drop_attrs()
    if stats.sizes["draw"] < settings.draws:
        stats.attrs["interrupted"] = 1
    return Samples(
        hmm.pack({name: flat_values(sampled["posterior"][name]) for name in ends}), stats
    )
