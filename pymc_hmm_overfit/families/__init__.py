"""The built-in emission families. Each is one file that follows ``base.Family``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_hmm_overfit.families.base import Family
from pymc_hmm_overfit.families.categorical import Categorical
from pymc_hmm_overfit.families.discrete import Discrete
from pymc_hmm_overfit.families.mixture import Mixture
from pymc_hmm_overfit.families.mvnormal import MvNormal
from pymc_hmm_overfit.families.normal import Normal
from pymc_hmm_overfit.families.poisson import Poisson
from pymc_hmm_overfit.families.translated import Translated
from pymc_hmm_overfit.limits import MAX_COMPONENTS
from pymc_hmm_overfit.series import Series
from pymc_hmm_overfit.validation import check_choice, refuse_where

_ALL: tuple[Any, ...] = (Normal, Poisson, Categorical, MvNormal, Mixture, Translated, Discrete)
FAMILIES = {family.traits.name: family for family in _ALL}

_ANY_SIGN = {"mu_mean"}
_ZERO_MEANS_NONE = {"sigma", "sigma_floor"}


def family_for(emission: str, series: Series, priors: Mapping[str, Any] | None = None) -> Family:
    """Return the named family with its prior scaled to the data, but for those in ``priors``."""
    if not series.observed.any():
        raise ValueError("Every observation is missing, so there is nothing to fit.")
    family = FAMILIES[emission].from_series(series)
    settings = family._asdict()
    for name, given in (priors or {}).items():
        check_choice("priors", name, tunable(family))
        settings[name] = _checked_hyperparameter(name, given, np.shape(settings[name]))
    return family_from_settings(emission, settings)


def tunable(family: Family) -> dict[str, Any]:
    """Return the hyperparameters that users may set: all but the list of observed values."""
    return {name: value for name, value in family._asdict().items() if name != "values"}


def family_from_settings(emission: str, settings: Mapping[str, Any]) -> Family:
    """Return the named family, with hyperparameters of the one type that kernels are built for."""
    values = {name: np.array(value, dtype=float) for name, value in settings.items()}
    return FAMILIES[emission](**{k: v if v.ndim else float(v) for k, v in values.items()})


def _checked_hyperparameter(name: str, given: Any, shape: tuple[int, ...]) -> Any:
    try:
        value = np.broadcast_to(np.asarray(given, dtype=float), shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"priors[{name!r}] must be {f'numbers of shape {shape}' if shape else 'a number'}. "
            "For a prior of another form, write the model with HiddenMarkov."
        ) from None
    allowed = (value > 0) | (name in _ANY_SIGN) | ((value == 0) & (name in _ZERO_MEANS_NONE))
    if name == "n_components":
        allowed = (value >= 2) & (value <= MAX_COMPONENTS) & (value % 1 == 0)
    refuse_where(~(allowed & np.isfinite(value)), value, f"priors[{name!r}] is out of range")
    return value
