"""One call from a series or a table to its posterior."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from pymc_hmm_overfit.analysis.convergence import warns_of_problems
from pymc_hmm_overfit.fitting.request import read_request
from pymc_hmm_overfit.fitting.sampling import read_settings, sample


@warns_of_problems
def fit(
    y: Any,
    *,
    emission: str | Mapping[Any, str],
    max_states: int | None = None,
    n_states: int | None = None,
    individual: Any = None,
    time: Any = None,
    step: Any = None,
    lengths: Any = None,
    formula: str | Sequence[str] | None = None,
    shared: str | Sequence[str] | None = None,
    autoregression: int = 0,
    carry_over: bool = True,
    outliers: bool = False,
    dwell: str = "geometric",
    allowed: Any = None,
    known_states: Any = None,
    trials: Any = None,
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
    """Fit a hidden Markov model to a series or a table.

    Parameters
    ----------
    y : series, table, or a list of them
        An array (time,) or (time, channel), or a pandas, xarray, Polars or Arrow object. Missing
        values are summed out. An index that is plainly time orders the rows and shows their gaps.
    emission : str, or dict from column to str
        For real numbers ``"normal"``, ``"student_t"``, ``"skew_t"`` or ``"mvnormal"``; for
        positive ones ``"gamma"`` or ``"lognormal"``; for shares ``"beta"``; for angles
        ``"vonmises"`` or ``"wrapped_cauchy"``; for counts ``"poisson"``, ``"negative_binomial"``,
        either after ``"zero_inflated_"``, ``"bernoulli"`` or ``"binomial"``; for labels
        ``"categorical"``; and for an unknown shape ``"mixture"``, ``"translated"`` or
        ``"discrete"``. Channels are independent given the state, except under ``"mvnormal"``.
    max_states : int, optional
        More states than you expect. Follow with :func:`order_posterior` and :func:`reduce`.
    n_states : int, optional
        In place of ``max_states``, the known number of states. The draws come back relabelled.
    individual, time : optional
        The columns, or index levels, that tell sequences apart and order them.
    step : str or number, optional
        The spacing of the chain, such as ``"1h"``, where the times do not show it. ``"row"`` takes
        each row as a step.
    lengths : array_like of int, optional
        The lengths of several sequences laid end to end in ``y``.
    formula : str or list of str, optional
        ``"y ~ x"`` for a channel's location, ``"y.sigma ~ x"`` for another parameter, and
        ``"transition ~ x"`` or ``"initial ~ x"`` for multinomial logits.
    shared : list of str, optional
        The emission's parameters or terms that are the same in all states.
    autoregression : int
        The deviations from the state's location follow an AR of this order, with coefficients
        ``phi``. So many values at the start of a sequence, and after a gap, are conditioned on.
    carry_over : bool
        Whether a deviation goes on acting after a change of state, as in Hamilton's model.
    outliers : bool
        Whether any value may, rarely, come from a broad law that belongs to no state.
    dwell : {"geometric", "negative_binomial"}
        The law of the length of a stay.
    allowed : boolean matrix or "left_to_right", optional
        The possible moves.
    known_states : column or array_like, optional
        Missing or -1 where unknown. Names in it name the states.
    trials : number, column or array_like, or a dict of the first two by channel, optional
        For ``"binomial"``.
    initial : {"auto", "uniform", "stationary", "estimated"}
        The law of each sequence's first state. ``"estimated"`` gives it a flat prior, and is what
        ``"auto"`` means for ten sequences or more. For fewer it means ``"uniform"``.
    transition_prior : float, array_like or unnamed distribution, optional
        Dirichlet parameters (one number, one row or a matrix), or the ``.dist()`` of a Dirichlet,
        :class:`TruncatedDirichlet` or :class:`ExponentialSimplex`. The default is
        :func:`sticky_concentration`, truncated at ``0.01 / n`` for emissions of unknown shape.
    priors : dict, optional
        Hyperparameters in place of those of :func:`default_priors`.
    sampler : {"auto", "gibbs", "nuts", "tempering"}
        All target the model of :func:`build_model`. ``"auto"`` is ``"gibbs"``.
    draws, tune, chains : int
        Draws kept and iterations discarded in each chain, and the number of chains.
    thin : int, optional
        Gibbs sweeps per iteration. By default 1; but chains that have not converged go on with 3,
        9 and then 27, as far as a budget of work allows.
    cores : int, optional
        How many chains run at once; by default, one per processor. It does not affect the draws.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool

    Returns
    -------
    xarray.DataTree
        The groups ``posterior``, ``sample_stats``, ``observed_data`` and ``constant_data``. After
        Ctrl-C it holds the draws made so far, and warns of that.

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
    settings = read_settings(sampler, draws, tune, thin, chains, cores, progressbar)
    options, hmm = read_request(
        y,
        size,
        n_states is None,
        emission=emission,
        individual=individual,
        time=time,
        step=step,
        lengths=lengths,
        formula=formula,
        shared=shared,
        autoregression=autoregression,
        carry_over=carry_over,
        outliers=outliers,
        dwell=dwell,
        allowed=allowed,
        known_states=known_states,
        trials=trials,
        initial=initial,
        transition_prior=transition_prior,
        priors=priors,
    )
    return sample(options, hmm, sampler, settings, random_seed)
