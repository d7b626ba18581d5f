"""From the arguments of ``fit`` to checked options, and the model that they describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_hmm_overfit.data.formulas import variables_in
from pymc_hmm_overfit.data.reading import read_data
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.limits import MAX_COMPONENTS, check_size
from pymc_hmm_overfit.parts.assembly import STARTS, assemble, sides_of
from pymc_hmm_overfit.parts.emissions import FAMILIES, WHOLE_FAMILIES
from pymc_hmm_overfit.parts.hmm import Hmm
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.stays import STAYS
from pymc_hmm_overfit.priors.transition import read_transition_prior
from pymc_hmm_overfit.validation import check_choice, check_count, refuse_where

_MANY_SEQUENCES = 10
_FLOOR = 0.01
"""Over the length of the data: a move this rare is not expected to be seen even once."""


def read_request(
    y: Any,
    n_states: int,
    overfitted: bool = False,
    *,
    emission: str | Mapping[Any, str],
    individual: Any = None,
    time: Any = None,
    step: Any = None,
    lengths: Any = None,
    formula: Any = None,
    shared: Any = None,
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
) -> tuple[Options, Hmm]:
    """Check the data and the options, and fill in the defaults."""
    check_size(check_count("max_states" if overfitted else "n_states", n_states))
    check_choice("initial", initial, ("auto", *STARTS))
    check_choice("dwell", dwell, STAYS)
    formulas, families = _texts("formula", formula), _families(emission)
    sides = sides_of(formulas)
    layout = {"individual": individual, "time": time, "step": step, "lengths": lengths}
    data, trials = _read(
        y, emission, sides, trials, known_states=known_states, n_states=n_states, **layout
    )
    if initial == "auto":
        many = len(data.lengths) >= _MANY_SEQUENCES or "initial" in sides
        initial = "estimated" if many else "uniform"
    prior = read_transition_prior(transition_prior, n_states)
    flexible = any(name in WHOLE_FAMILIES and WHOLE_FAMILIES[name].flexible for name in families)
    if flexible and transition_prior is None and allowed is None and "transition" not in sides:
        prior = prior._replace(lower=_FLOOR / max(len(data.values), n_states))  # as Vernet asks
    options = Options(
        emission if isinstance(emission, str) else families,
        prior,
        overfitted,
        initial,
        formula=formulas,
        shared=_texts("shared", shared),
        autoregression=check_count("autoregression", autoregression, 0),
        carry_over=bool(carry_over),
        outliers=bool(outliers),
        dwell=dwell,
        allowed=_allowed(allowed),
        trials=trials,
    )
    hmm = assemble(options, data)
    if priors:
        options = replace(options, priors=_checked_priors(priors, hmm.settings))
        hmm = assemble(options, data)
    _check_some_path(hmm)
    return options, hmm


def _texts(name: str, given: Any) -> list[str]:
    texts = [given] if isinstance(given, str) else list(() if given is None else given)
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"`{name}` must be a string or a list of strings, not {given!r}.")
    return texts


def _families(emission: Any) -> list[str]:
    families = list(emission.values()) if isinstance(emission, Mapping) and emission else [emission]
    for family in families:
        check_choice("emission", family, FAMILIES)
    if "mvnormal" in families and isinstance(emission, Mapping):
        raise ValueError('"mvnormal" takes all the channels at once, as emission="mvnormal".')
    return families


def _allowed(allowed: Any) -> Any:
    if isinstance(allowed, str):
        check_choice("allowed", allowed, ["left_to_right"])
    if allowed is None or isinstance(allowed, str):
        return allowed
    values = as_floats(allowed, "`allowed`")
    refuse_where(~np.isin(values, (0, 1)), values, "`allowed` must hold True and False")
    return values.astype(bool).tolist()


def _read(
    y: Any, emission: Any, sides: dict[str, str], trials: Any, **layout: Any
) -> tuple[Data, Any]:
    """Return the data, and ``trials`` as numbers or names of covariates."""
    by_column = isinstance(emission, Mapping)
    named = trials.values() if isinstance(trials, Mapping) else [trials]
    covariates = set().union(
        *map(variables_in, sides.values()), (x for x in named if isinstance(x, str))
    )
    data = read_data(
        y,
        columns=list(emission) if by_column else None,
        vector=True if emission == "mvnormal" else None,
        categorical={k for k, v in emission.items() if v == "categorical"}
        if by_column
        else emission == "categorical",
        covariates=sorted(covariates),
        response=[left for left in sides if left not in {"transition", "initial"}],
        **layout,
    )
    if not data.observed.any():
        raise ValueError("Every observation is missing, so there is nothing to fit.")
    if not (np.fmin.reduce(data.values) < np.fmax.reduce(data.values)).any():
        raise ValueError("The data are constant, so there are no states to tell apart.")
    if isinstance(trials, Mapping):
        return data, {str(k): v if isinstance(v, str) else float(v) for k, v in trials.items()}
    if trials is None or isinstance(trials, str) or not np.ndim(trials):
        return data, trials if trials is None or isinstance(trials, str) else float(trials)
    if (by_row := as_floats(trials, "`trials`")).shape != data.rows.shape:
        raise ValueError(f"`trials` has shape {by_row.shape}, but there are {len(data.rows)} rows.")
    refuse_where(np.isnan(by_row) & data.observed[data.rows], by_row, "`trials` cannot be missing")
    by_step = np.ones(len(data.values))
    by_step[data.rows] = np.nan_to_num(by_row, nan=1)
    encoder = replace(data.encoder, covariates=(*data.encoder.covariates, "trials"))
    return replace(
        data, encoder=encoder, covariates=data.covariates.assign(trials=by_step)
    ), "trials"


def _checked_priors(priors: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, given in priors.items():
        check_choice("priors", name, defaults)
        shape = np.shape(defaults[name])
        try:
            value = np.broadcast_to(np.asarray(given, dtype=float), shape)
        except (TypeError, ValueError):
            raise ValueError(
                f"priors[{name!r}] must be {f'numbers of shape {shape}' if shape else 'a number'}. "
                "For a prior of another form, write the model with HiddenMarkov."
            ) from None
        zero_means_none = name.endswith(("sigma", "sigma_floor"))
        valid = (value > 0) | name.endswith("mu_mean") | ((value == 0) & zero_means_none)
        if name.endswith("n_components"):
            valid = (value >= 2) & (value <= MAX_COMPONENTS) & (value % 1 == 0)
        refuse_where(~(valid & np.isfinite(value)), value, f"priors[{name!r}] is out of range")
        checked[name] = value.copy() if shape else float(value)
    return checked


def _check_some_path(hmm: Hmm) -> None:
    if hmm.data.known_states is not None and not hmm.moves.prior.concentration.all():
        no_data = np.zeros((1, len(hmm.data.values), hmm.graph.columns[-1] + 1))
        if not np.isfinite(hmm.passes(hmm.prior_centre(1), no_data).log_likelihoods()[0]):
            raise ValueError("The `known_states` need a move that is not `allowed`.")
