"""One call from a series to its posterior."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.families.base import Variables
from pymc_hmm_overfit.fitting.model import model_for, read_problem
from pymc_hmm_overfit.fitting.samplers.gibbs import GibbsChain, Settings, run_chains, sliced
from pymc_hmm_overfit.fitting.samplers.sweeps import Position, target_of
from pymc_hmm_overfit.fitting.samplers.tempering import TemperedChain
from pymc_hmm_overfit.kernels.jit import available_cores
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.convergence import record_problems, warns_of_problems
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.posterior.relabel import relabel
from pymc_hmm_overfit.validation import check_choice, check_count

SAMPLERS = ("auto", "gibbs", "nuts", "tempering")
_SWEEPS_BEFORE_NUTS = 200


@warns_of_problems
def fit(
    y: Any,
    *,
    emission: str,
    max_states: int | None = None,
    n_states: int | None = None,
    lengths: Any = None,
    initial: str = "auto",
    transition_prior: Any = None,
    priors: Mapping[str, Any] | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    tune: int = 500,
    thin: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Fit a hidden Markov model with a built-in emission family.

    Parameters
    ----------
    y : array_like, shape (time,) or (time, channel), or a list of such series
        Missing values are summed out. A pandas or xarray index becomes the ``time`` coordinate.
    emission : str
        ``"normal"``, ``"poisson"``, ``"categorical"`` or ``"mvnormal"``; or, for an emission of
        unknown shape, ``"mixture"``, ``"translated"`` or ``"discrete"``.
    max_states : int, optional
        More states than you expect. Follow with :func:`order_posterior` and :func:`reduce`.
    n_states : int, optional
        In place of ``max_states``, the known number of states. The draws come back relabelled.
    lengths : array_like of int, optional
        The lengths of several sequences laid end to end in ``y``.
    initial : {"auto", "uniform", "stationary", "estimated"}
        The law of each sequence's first state. ``"estimated"`` gives it a flat prior, and is what
        ``"auto"`` means for ten sequences or more. For fewer it means ``"uniform"``.
    transition_prior : float, array_like or unnamed distribution, optional
        Dirichlet parameters (one number, one row or a matrix), or the ``.dist()`` of a Dirichlet,
        :class:`TruncatedDirichlet` or :class:`ExponentialSimplex`. The default is
        :func:`sticky_concentration`, truncated at ``0.01 / n`` for emissions of unknown shape.
    priors : dict, optional
        Hyperparameters of the emission prior, in place of those of :func:`default_priors`.
    sampler : {"auto", "gibbs", "nuts", "tempering"}
        All target the model of :func:`build_model`. ``"auto"`` is ``"gibbs"``.
    draws, tune, chains : int
        Draws kept and iterations discarded in each chain, and the number of chains.
    thin : int, optional
        Gibbs sweeps per iteration. The default is 3 with ``max_states`` or an emission of unknown
        shape, since spare states and components mix slowly, and otherwise 1.
    cores : int, optional
        How many chains run at once; by default, one per processor. It does not affect the draws.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool

    Returns
    -------
    xarray.DataTree
        The groups ``posterior``, ``sample_stats``, ``observed_data`` and ``constant_data``. After
        Ctrl-C it holds the draws made so far.

    Warns
    -----
    ConvergenceWarning
        If the chains disagree, or mix too slowly, on quantities that need no labels.

    Examples
    --------
    >>> counts = ph.datasets.load_earthquakes()
    >>> idata = ph.fit(counts, emission="poisson", max_states=6, random_seed=1)
    >>> idata.posterior["mu"].shape
    (4, 1000, 6)
    """
    size = n_states if max_states is None else max_states
    if size is None or None not in (n_states, max_states):
        raise ValueError("Give either `max_states` (an upper bound) or `n_states` (if known).")
    problem = read_problem(
        y,
        emission,
        size,
        overfitted=n_states is None,
        lengths=lengths,
        initial=initial,
        transition_prior=transition_prior,
        priors=priors,
    )
    settings = read_settings(problem, sampler, draws, tune, thin, cores, progressbar)
    starts = [None] * check_count("chains", chains)
    return sample(problem, sampler, settings, starts, np.random.default_rng(random_seed))


def read_settings(
    problem: Problem,
    sampler: str,
    draws: int,
    tune: int,
    thin: int | None,
    cores: int | None,
    progressbar: bool,
) -> Settings:
    """Check the options that all samplers share."""
    if thin is None:
        slow = problem.overfitted or problem.family.traits.nonparametric
        thin = 3 if slow and sampler != "tempering" else 1
    cores = available_cores() if cores is None else check_count("cores", cores)
    return Settings(
        check_count("draws", draws),
        check_count("tune", tune, 0),
        check_count("thin", thin),
        cores,
        progressbar,
    )


def sample(
    problem: Problem,
    sampler: str,
    settings: Settings,
    starts: Sequence[Position | None],
    rng: Generator,
) -> xr.DataTree:
    """Run one chain per start, where None asks for a dispersed one, and check the result."""
    check_choice("sampler", sampler, SAMPLERS)
    if sampler == "tempering":
        _check_can_temper(problem)
    n_parameters = problem.family.start(problem.n_states).size + problem.n_states**2
    check_result_size(len(starts) * settings.draws, n_parameters, itemsize=8)
    target, kind = target_of(problem), TemperedChain if sampler == "tempering" else GibbsChain
    sweeps = settings
    if sampler == "nuts":
        sweeps = settings._replace(draws=1, tune=_SWEEPS_BEFORE_NUTS, progressbar=False)
    streams = zip(rng.spawn(len(starts)), starts, strict=True)
    trace, stats = run_chains([kind(target, own, sweeps, start) for own, start in streams], sweeps)
    if sampler == "nuts":
        idata = _continue_with_nuts(problem, trace, rng, settings)
    else:
        idata = _result(problem, _variables(problem, trace), stats)
    idata["posterior"].attrs["sampler"] = "gibbs" if sampler == "auto" else sampler

    if not problem.overfitted and problem.transition_prior.exchangeable:
        idata = relabel(idata)
    record_problems(idata)
    return idata


def _check_can_temper(problem: Problem) -> None:
    if problem.family.traits.nonparametric:
        raise ValueError('sampler="tempering" needs a parametric emission. Use "gibbs".')
    if np.isnan(problem.series.columns[problem.series.observed]).any():
        raise ValueError('sampler="tempering" cannot take partly missing rows. Use "gibbs".')


def _variables(problem: Problem, position: Position) -> Variables:
    variables: Variables = {
        "transition": (("state", "next_state"), position.transition[..., 0, :, :])
    }
    if problem.initial == "estimated":
        variables["initial"] = (("state",), position.initial)
    return variables | problem.family.variables(position.theta)


def _result(problem: Problem, variables: Variables, stats: xr.Dataset) -> xr.DataTree:
    posterior = xr.Dataset(
        {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()},
        attrs={"inference_library": "pymc_hmm_overfit", "sample_dims": ["chain", "draw"]},
    )
    labels = problem.coords
    coords = {dim: labels.get(str(dim), np.arange(size)) for dim, size in posterior.sizes.items()}
    stats = stats.assign_coords(chain=coords["chain"], draw=coords["draw"])
    return problem.attach_to(posterior.assign_coords(coords), stats)


def _continue_with_nuts(
    problem: Problem, trace: Position, rng: Generator, settings: Settings
) -> xr.DataTree:
    # Importing nutpie takes longer than a small Gibbs fit.
    from pymc_hmm_overfit.fitting.samplers.nuts import run_nuts

    starts = [_variables(problem, sliced(sliced(trace, c), 0)) for c in range(len(trace.theta))]
    values = [{name: value for name, (_, value) in start.items()} for start in starts]
    sampled = run_nuts(model_for(problem), values, rng, settings)
    # After Ctrl-C, nutpie pads the shorter chains with NaN.
    complete = sampled["posterior"]["transition"].notnull().all(["chain", "state", "next_state"])
    sampled = sampled.isel(draw=complete.values, missing_dims="ignore")
    if not complete.any():
        raise KeyboardInterrupt
    posterior = sampled["posterior"].to_dataset()
    variables = {name: (dims, posterior[name].values) for name, (dims, _) in starts[0].items()}
    idata = _result(problem, variables, sampled["sample_stats"].to_dataset().drop_attrs())
    draws = read_draws(idata)
    idata["sample_stats"]["loglik"] = draws.per_draw(draws.log_likelihoods())
    return idata
