"""From the options of ``fit`` to one channel's law, its priors and its predictors."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.formulas import Design
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws.base import Law
from pymc_hmm_overfit.laws.broad import with_outliers
from pymc_hmm_overfit.laws.extended import WithMasses
from pymc_hmm_overfit.laws.priors import IDENTITY, LOGIT, Normal, Prior, Variance
from pymc_hmm_overfit.laws.scales import measure_scales, resolution_of
from pymc_hmm_overfit.parts.coefficients import LOGIT_EFFECT_SD, Coefficients, Predictor, bare
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.regression import Regression
from pymc_hmm_overfit.parts.support import check_support

_NEGLIGIBLE_ROUNDING = 0.002  # of the median distance from the smallest value
_PHI_SD = 0.7


class RegressionBuilder:
    """Builds the channels of one emission, and notes the names that they answer to.

    Attributes
    ----------
    sides : dict
        The right side of each formula by its left.
    lefts, shareable : set of str
        What the left side of a formula, and what ``shared``, could name in those ``built`` so far.
    """

    def __init__(self, options: Options, data: Data, sides: dict[str, str]) -> None:
        self.options, self.data, self.sides = options, data, sides
        self.shared = frozenset(map(bare, options.shared))
        self.built, self.lefts, self.shareable = list[Regression](), set[str](), set[str]()
        self._names, self._designs = data.encoder.column_names, dict[str, Design]()

    def names_of(self, channel: int) -> list[str]:
        """Return what formulas call a channel. With one family, ``y`` is all channels at once."""
        if self.data.encoder.channels is None:
            return list(self._names[::-1])
        together = isinstance(self.options.emission, str) and "y" not in self._names
        return [self._names[channel], *["y"] * together]

    def prefix_of(self, channel: int, prefixed: bool) -> str:
        """Return what the names of a channel's variables start with."""
        return f"{self._names[channel]}_" * prefixed

    def settings_of(self, prefix: str) -> dict[str, Any]:
        """Return the user's hyperparameters that have this prefix, without it."""
        given = self.options.priors.items()
        return {key.removeprefix(prefix): value for key, value in given if key.startswith(prefix)}

    def build(self, channel: int, law: Law, prefixed: bool = True) -> Regression:
        """Return a channel under this law, extended as the data and the options ask."""
        options, y = self.options, self.data.values[:, channel]
        prefix, names = self.prefix_of(channel, prefixed), self.names_of(channel)
        settings = self.settings_of(prefix)
        if self.data.encoder.channels and isinstance(options.emission, str):
            by_channel = {k: v[channel] for k, v in options.priors.items() if np.ndim(v)}
            settings = by_channel | settings if prefixed else by_channel
        law, givens = self._extended(law, channel, like_all=not prefixed)

        def is_own(name: str) -> bool:
            self.shareable |= (forms := {name, prefix + name, *(f"{x}.{name}" for x in names)})
            return name != "outlier_rate" and not self.shared & forms

        designs = {name: self._design(names, name, not i) for i, name in enumerate(law.links)}
        try:
            defaults = _default_priors(law, y, next(iter(designs.values())), self.data)
        except ValueError as error:
            raise ValueError(f"In {names[0]!r}: " * (len(self._names) > 1) + str(error)) from None
        priors = {name: prior.updated(name, settings) for name, prior in defaults.items()}
        predictors = []
        for name, design in designs.items():
            predictor = Predictor(prefix + name, priors[name].shape, design, own=is_own(name))
            if design and priors[name].is_point:
                raise ValueError(f"`priors` fixes {predictor.name!r}, so it takes no formula.")
            if design:
                scales = _effect_scales(law, name, y).items()
                chosen = {key: settings.get(f"{name}_{key}", value) for key, value in scales}
                predictor = predictor._replace(**chosen)
            predictors.append(predictor)
        pull = None
        if options.autoregression:
            shape = Normal(0.0, settings.get("phi_sd", _PHI_SD)).shape
            pull = Predictor(f"{prefix}phi", shape, own=is_own("phi"))
        layout = Coefficients(
            predictors, self.shared, options.autoregression, pull, options.carry_over
        )
        self.built.append(
            part := Regression(self.data, [channel], law, priors, layout, givens, prefix)
        )
        if part.memory and not part.scored.any():
            raise ValueError(
                f"No value of {names[0]!r} follows {part.memory} observed ones, as the "
                "`autoregression` needs. Lower it, or give the `step` at which there are values."
            )
        return part

    def _design(self, names: list[str], parameter: str, is_location: bool) -> Design | None:
        lefts = [f"{name}.{parameter}" for name in names] + names * is_location
        self.lefts.update(lefts)
        right = " + ".join(self.sides[left] for left in lefts if left in self.sides)
        if right and right not in self._designs:
            self._designs[right] = design = Design(right, self.data)
            self.shareable.update((bare(column.term) for column in design.columns), design.groups)
        return self._designs.get(right)

    def _extended(self, law: Law, channel: int, like_all: bool) -> tuple[Law, dict[str, Any]]:
        """Return the law with any outliers and point masses, and its known arguments."""
        y, givens, trials = self.data.values[:, channel], dict[str, Any](), self.options.trials
        y = y[~np.isnan(y)]
        if "trials" in law.givens:
            givens["trials"] = (
                trials.get(self._names[channel]) if isinstance(trials, dict) else trials
            )
            if givens["trials"] is None:
                raise ValueError(
                    "A binomial emission needs `trials`: a number, or a column's name."
                )
        ends = tuple(end for end in law.open_ends if end in (self.data.values if like_all else y))
        check_support(WithMasses(law, ends) if ends else law, self.data, channel, givens)
        if ends and len(np.setdiff1d(y, ends)) < 2:
            raise ValueError(
                f"{self.names_of(channel)[0]!r} takes only the values {np.unique(y)}, which do not "
                f'show the shape of a {law.name} law. Use "bernoulli" or "categorical".'
            )
        if "resolution" in law.givens:
            step = resolution_of(y)
            givens["resolution"] = step * (step > _NEGLIGIBLE_ROUNDING * np.median(y - y.min()))
        law = (self.options.outliers and with_outliers(law, y)) or law
        return WithMasses(law, ends) if ends else law, givens


def noise_left(signal: Floats, design: Design, data: Data) -> float:
    """Return the noise in values (step,) less the design's plain terms, if enough are seen."""
    plain = [not column.penalised and not column.group for column in design.columns]
    x = np.column_stack([np.ones(len(signal)), *np.nan_to_num(design.matrix(data)[plain])])
    rest = signal - design.offset(data)
    x, rest = x[~np.isnan(rest)], rest[~np.isnan(rest)]
    left = rest - x @ np.linalg.lstsq(x, rest)[0]
    return measure_scales(left).noise if len(x) > 2 * x.shape[1] and np.ptp(left) else np.inf


def _default_priors(law: Law, y: Floats, design: Design | None, data: Data) -> dict[str, Prior]:
    """Scale the priors to the data, and those of the noise to what the covariates leave of them."""
    seen, (location, link) = ~np.isnan(y), next(iter(law.links.items()))
    priors = law.default_priors(y[seen])
    if design is None:
        return priors
    if isinstance(noise := priors.get("sigma"), Variance):
        scale = noise_left(law.signal(y), design, data) ** 2 / 2
        priors["sigma"] = replace(noise, scale=min(scale, noise.scale))
    if (offset := design.offset(data)[seen]).any():
        centre = priors[location].shape.mean - np.nanmean(offset)
        priors[location] = priors[location].moved(link, centre, float(np.nanstd(offset)))
    return priors


def _effect_scales(law: Law, name: str, y: Floats) -> dict[str, Any]:
    """Return the prior size of a covariate's effect, and the least of a spline's or a group's."""
    if law.links[name] is not IDENTITY:
        return {"effect_sd": LOGIT_EFFECT_SD if law.links[name] is LOGIT else 1.0, "spread": 0.1}
    signal = law.signal(y)
    return {"effect_sd": float(np.nanstd(signal)), "spread": measure_scales(signal).noise / 4}
