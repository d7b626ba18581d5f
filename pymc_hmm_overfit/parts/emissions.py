"""From the options of ``fit`` to an emission."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.formulas import Design
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.laws.base import Law
from pymc_hmm_overfit.laws.broad import with_outliers
from pymc_hmm_overfit.laws.extended import WithMasses
from pymc_hmm_overfit.laws.priors import IDENTITY, LOGIT, Normal, Prior
from pymc_hmm_overfit.laws.scales import measure_scales, resolution_of
from pymc_hmm_overfit.parts.categorical import Categorical
from pymc_hmm_overfit.parts.channels import Alike, Independent
from pymc_hmm_overfit.parts.coefficients import LOGIT_EFFECT_SD, Coefficients, Predictor, bare
from pymc_hmm_overfit.parts.discrete import Discrete
from pymc_hmm_overfit.parts.emission import Emission
from pymc_hmm_overfit.parts.mixtures import Mixture, Translated
from pymc_hmm_overfit.parts.mvnormal import MvNormal
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.regression import Regression, check_support

WHOLE_FAMILIES: dict[str, Any] = {
    "categorical": Categorical,
    "mvnormal": MvNormal,
    "mixture": Mixture,
    "translated": Translated,
    "discrete": Discrete,
}
"""Those whose parameters are not scalars, and so take no formula."""
FAMILIES = (*LAWS, *WHOLE_FAMILIES)

_NEGLIGIBLE_ROUNDING = 0.002  # of the median distance from the smallest value


def families_of(options: Options, data: Data) -> list[str]:
    """Return the family of each channel."""
    emission = options.emission
    return [emission] * data.values.shape[1] if isinstance(emission, str) else emission


def build_emission(options: Options, data: Data, sides: dict[str, str]) -> Emission:
    """Return the emission. ``sides`` gives the right side of each formula by its left."""
    families, channels = families_of(options, data), list(range(data.values.shape[1]))
    sides, shared = dict(sides), frozenset(map(bare, options.shared))
    used: set[str] = set()
    if families[0] == "mvnormal":
        emission = MvNormal.of(data, channels, options.priors, "")
        parts: list[Any] = [emission]
    else:
        one_family = isinstance(options.emission, str)
        plain = not (sides or options.autoregression or isinstance(options.trials, str | dict))
        alike = one_family and plain and families[0] in LAWS
        scalar = data.encoder.channels is None
        parts = [
            _channel(options, data, channel, sides, shared, used, scalar or alike)
            for channel in channels
        ]
        emission = parts[0] if scalar else (Alike if alike else Independent)(data, channels, parts)
    _check_all_used(options, parts, sides, shared, used)
    return emission


def _channel(
    options: Options,
    data: Data,
    channel: int,
    sides: dict[str, str],
    shared: frozenset[str],
    used: set[str],
    unprefixed: bool,
) -> Emission:
    family, encoder = families_of(options, data)[channel], data.encoder
    names = encoder.column_names if encoder.channels is None else [encoder.column_names[channel]]
    prefix, y = "" if unprefixed else f"{names[0]}_", data.values[:, channel]
    if np.isnan(y).all():
        raise ValueError(f"Every value of {names[-1]!r} is missing, so there is nothing to fit.")
    settings = {
        k.removeprefix(prefix): v for k, v in options.priors.items() if k.startswith(prefix)
    }
    if encoder.channels and isinstance(options.emission, str) and family in LAWS:
        by_channel = {k: v[channel] for k, v in options.priors.items() if np.ndim(v)}
        settings = by_channel if unprefixed else by_channel | settings
    if family in WHOLE_FAMILIES:
        return WHOLE_FAMILIES[family].of(data, [channel], settings, prefix)
    if isinstance(options.emission, str) and "y" not in encoder.column_names:
        names = [*names, "y"]  # all channels at once
    law, givens = _law(options, data, channel, unprefixed)
    designs = {}
    for position, parameter in enumerate(law.links):
        lefts = [f"{name}.{parameter}" for name in names] + list(names) * (position == 0)
        if rights := [sides[left] for left in lefts if left in sides]:
            designs[parameter] = Design(" + ".join(rights), data)
        used.update(lefts, [parameter, prefix + parameter])
    priors = _priors(law, y, designs.get(next(iter(law.links))), data, settings)

    def is_own(name: str) -> bool:
        return name != "outlier_rate" and not shared & {name, prefix + name, f"{names[0]}.{name}"}

    predictors = []
    for name, prior in priors.items():
        effect_sd, spread = _effect_scales(law, name, y) if name in designs else (1.0, 0.1)
        effect_sd = settings.get(f"{name}_effect_sd", effect_sd)
        scales = effect_sd, settings.get(f"{name}_spread", spread)
        predictors.append(
            Predictor(prefix + name, prior.shape, designs.get(name), *scales, is_own(name))
        )
    pull = Predictor(
        f"{prefix}phi", Normal(0.0, settings.get("phi_sd", 0.7)).shape, own=is_own("phi")
    )
    used.update(["phi", pull.name] * (options.autoregression > 0))
    layout = Coefficients(predictors, shared, options.autoregression, pull)
    return Regression(data, [channel], law, priors, layout, givens, prefix, options.scores_openings)


def _law(options: Options, data: Data, channel: int, like_all: bool) -> tuple[Law, dict[str, Any]]:
    """Return the channel's law, extended as the data and the options ask, and its givens."""
    law, y = LAWS[families_of(options, data)[channel]], data.values[:, channel]
    y, givens = y[~np.isnan(y)], dict[str, Any]()
    if "trials" in law.givens:
        trials = options.trials
        givens["trials"] = (
            trials.get(data.encoder.column_names[channel]) if isinstance(trials, dict) else trials
        )
        if givens["trials"] is None:
            raise ValueError("A binomial emission needs `trials`: a number, or a column's name.")
    law = (options.outliers and with_outliers(law, y)) or law
    if ends := tuple(end for end in law.open_ends if end in (data.values if like_all else y)):
        law = WithMasses(law, ends)
    check_support(law, data, channel, givens)
    if "resolution" in law.givens:
        step = resolution_of(y)
        givens["resolution"] = step * (step > _NEGLIGIBLE_ROUNDING * np.median(y - y.min()))
    return law, givens


def _priors(
    law: Law, y: Floats, design: Design | None, data: Data, settings: Mapping[str, Any]
) -> dict[str, Prior]:
    """Scale the priors to the data, and those of the noise to what the covariates leave of them."""
    seen, (location, link) = ~np.isnan(y), next(iter(law.links.items()))
    priors = law.default_priors(y[seen])
    if design is not None:
        offset, middle = design.offset(data)[seen], priors[location].shape.mean
        if link is IDENTITY:
            plain = [not column.penalised and not column.group for column in design.columns]
            x = np.column_stack([np.ones(len(y)), *np.nan_to_num(design.matrix(data)[plain])])[seen]
            rest = law.signal(y)[seen] - offset
            x, rest = x[~np.isnan(rest)], rest[~np.isnan(rest)]
            left, noise = rest - x @ np.linalg.lstsq(x, rest)[0], priors["sigma"]
            scale = measure_scales(left).noise ** 2 / 2 if len(x) > 2 * x.shape[1] else np.inf
            priors["sigma"] = noise.updated("sigma", {"variance_scale": min(scale, noise.scale)})  # type: ignore[attr-defined]
        if offset.any():
            priors[location] = priors[location].moved(link, middle - offset.mean(), offset.std())
    return {name: prior.updated(name, settings) for name, prior in priors.items()}


def _effect_scales(law: Law, name: str, y: Floats) -> tuple[float, float]:
    """Return the prior size of a covariate's effect, and the least of a spline's or a group's."""
    if law.links[name] is not IDENTITY:
        return LOGIT_EFFECT_SD if law.links[name] is LOGIT else 1.0, 0.1
    signal = law.signal(y)
    return float(np.nanstd(signal)), float(measure_scales(signal).noise / 4)


def _check_all_used(
    options: Options,
    parts: list[Any],
    sides: dict[str, str],
    shared: frozenset[str],
    used: set[str],
) -> None:
    """Refuse whatever was asked for that no channel took up."""
    laws = [part for part in parts if isinstance(part, Regression)]
    scalar = "Only families with scalar parameters can: not " + ", ".join(WHOLE_FAMILIES) + "."
    for left in sides.keys() - used:
        targets = sorted(name for name in used if "." in name)
        raise ValueError(
            f"No parameter is called {left!r}. A formula's left side is `transition`, `initial`, a "
            f"channel, or one of {targets}."
            + f" To follow a formula: {scalar}"
            * (len(laws) < len(parts))
        )
    for predictor in (p for part in laws for p in part.layout.predictors if p.design):
        used.update(x for c in predictor.design.columns for x in (bare(c.term), c.group) if x)  # type: ignore[union-attr]
    for name in shared - used:
        raise ValueError(f"`shared` names {name!r}, but the emission has only {sorted(used)}.")
    if options.autoregression and not laws:
        raise ValueError(f"No channel can take an `autoregression`. {scalar}")
    if options.outliers and not any("outlier_rate" in part.law.links for part in laws):
        raise ValueError(
            f"No channel can take `outliers`. {scalar} Nor can binary or binomial data."
        )
    if options.trials is not None and not any("trials" in part.givens for part in laws):
        raise ValueError("`trials` is given, but no channel is binomial.")
