"""Other explanations than another state. Each is a change to the options of ``fit``."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.order.periods import periods_in
from pymc_hmm_overfit.parts.assembly import emission_sides, sides_of
from pymc_hmm_overfit.parts.emissions import families_of, takes_formulas
from pymc_hmm_overfit.parts.options import Options

_FEWEST_TIMES_FOR_A_CURVE = 30
_MOST_SEPARATE_CHANNELS = 4
_MOST_LAGS = 2
_MOST_HARMONICS = 3
_EXPECTED = -4.0
"""The extra cost of what would surprise nobody."""


class Situation(NamedTuple):
    """A model so far, and what its best fit leaves to explain."""

    options: Options
    data: Data
    residuals: Floats  # (step, feature)
    weights: Floats  # (step, state)


class Change(NamedTuple):
    """The model with one more thing in it."""

    options: Options
    text: str
    """What the data would have shown, in words."""
    extra_cost: float = 0.0
    """How much more than others it must gain, as when many alike were searched to find it."""
    needs_switching: bool = False
    """Whether it means nothing, or the same as another change, with one state."""


def _channels(now: Situation) -> list[str]:
    """Return the left sides of formulas for all channels that can take one."""
    families = families_of(now.options, now.data)
    if isinstance(now.options.emission, str) and "y" not in map(
        str, now.data.encoder.channels or ()
    ):
        return ["y"] * takes_formulas(families[0])
    names = now.data.encoder.column_names
    return [name for name, family in zip(names, families, strict=True) if takes_formulas(family)]


def _emission_sides(options: Options) -> str:
    """Return the right sides of the emission's formulas, without spaces."""
    return "+".join(emission_sides(options.formula).values()).replace(" ", "")


def _period(length: float) -> str:
    """Write a period without an exponent, which formulas do not read."""
    return np.format_float_positional(length, precision=7, fractional=False, trim="-")


def _with_term(now: Situation, lefts: list[str], term: str, shared: bool) -> Options:
    options, formulas = now.options, [f"{left} ~ {term}" for left in lefts]
    if not lefts or set(formulas) & set(options.formula):
        raise ValueError("There is nothing to add the term to.")
    return replace(
        options, formula=options.formula + formulas, shared=options.shared + [term] * shared
    )


def _with_free_chain(options: Options) -> Options:
    """Drop what suits only a constant Markov matrix."""
    prior = options.transition_prior._replace(barrier=0.0, lower=0.0)
    return replace(
        options, transition_prior=prior, initial=options.initial.replace("stationary", "uniform")
    )


def _autocorrelation(now: Situation) -> Iterator[Change]:
    options = now.options
    if not _channels(now) or options.autoregression >= _MOST_LAGS:
        return
    if not options.autoregression:
        own = replace(options, autoregression=1)
        yield Change(replace(own, shared=[*own.shared, "phi"]), "autocorrelation")
        if now.weights.shape[1] > 1:
            yield Change(own, "autocorrelation that differs between states", needs_switching=True)
            within = replace(own, carry_over=False)
            yield Change(within, "autocorrelation that ends with each stay", needs_switching=True)
    else:
        yield Change(replace(options, autoregression=options.autoregression + 1), "a second lag")


def _trend(now: Situation) -> Iterator[Change]:
    if _channels(now) and not re.search(r"(?<!cyclic\()\btime\b", _emission_sides(now.options)):
        yield Change(_with_term(now, _channels(now), "time", True), "a linear trend")
        if len(np.unique(now.data.clock)) >= _FEWEST_TIMES_FOR_A_CURVE:
            yield Change(_with_term(now, _channels(now), "s(time)", True), "a smooth trend")


def _season(now: Situation) -> Iterator[Change]:
    tick = now.data.encoder.tick if now.data.timed else 1.0
    leaving = np.roll(now.weights, 1, axis=0) * (1 - now.weights)
    of_states = np.hstack([now.weights[:, 1:], leaving])
    in_states = periods_in(now.data, of_states) if now.weights.shape[1] > 1 else []
    # Spare states may have taken up a season of the values, which then shows only in them.
    in_values = dict([*in_states, *periods_in(now.data, now.residuals)]) if _channels(now) else {}
    for length, log_trials in in_values.items():
        for count in {1, int(np.clip(length / tick // 2, 1, _MOST_HARMONICS))}:
            term = f"cyclic(time, {_period(length)}{f', {count}' * (count > 1)})"
            if not re.search(rf"cyclic\(time,{_period(length)}[,)]", _emission_sides(now.options)):
                text = f"a season of {length / tick:.4g} steps"
                yield Change(_with_term(now, _channels(now), term, True), text, log_trials)
    for length, log_trials in in_states:
        formula = f"transition ~ cyclic(time, {_period(length)})"
        if formula not in now.options.formula:
            options = replace(now.options, formula=[*now.options.formula, formula])
            text = f"a season of {length / tick:.4g} steps in the transitions"
            yield Change(_with_free_chain(options), text, log_trials, needs_switching=True)


def _outliers(now: Situation) -> Iterator[Change]:
    if not now.options.outliers:
        yield Change(replace(now.options, outliers=True), "outliers")


def _shape(now: Situation) -> Iterator[Change]:
    options, names = now.options, now.data.encoder.column_names
    families = families_of(options, now.data)
    groups = [
        [i for i, own in enumerate(families) if own == family] for family in dict.fromkeys(families)
    ]
    if not isinstance(options.emission, str) and len(families) <= _MOST_SEPARATE_CHANNELS:
        groups = [[i] for i in range(len(families))]
    for group in (group for group in groups if families[group[0]] in LAWS):
        old = LAWS[families[group[0]]]
        for new in (LAWS[name] for name in old.reshaped):
            # Further parameters are shared; those that only take another's place are not.
            extra = [name for name in new.links if name not in old.links] * (
                len(new.links) > len(old.links)
            )
            lost = [name for name in old.links if name not in new.links]
            prefixes = (
                [""] if isinstance(options.emission, str) else [f"{names[i]}_" for i in group]
            )
            shared = [
                s for s in options.shared if s not in [p + name for p in prefixes for name in lost]
            ]
            shared += [prefix + name for prefix in prefixes for name in extra]
            emission = [new.name if i in group else family for i, family in enumerate(families)]
            changed = replace(
                options, emission=emission if prefixes[0] else new.name, shared=shared
            )
            where = f" in {names[group[0]]}" * (len(group) < len(families))
            yield Change(changed, f"a {new.name} shape{where}")


def _individuals(now: Situation) -> Iterator[Change]:
    if len(now.data.lengths) < 2 or now.data.lengths.max() < 2:
        return
    term, formulas = "(1 | individual)", now.options.formula
    if _channels(now) and "|" not in _emission_sides(now.options):
        shared = _with_term(now, _channels(now), term, True)
        yield Change(shared, "individuals that differ in level", _EXPECTED)
        if now.weights.shape[1] > 1:
            own = _with_term(now, _channels(now), term, False)
            yield Change(own, "individuals that differ in each state's level", needs_switching=True)
    if now.weights.shape[1] > 1 and "|" not in sides_of(formulas).get("transition", ""):
        options = _with_free_chain(_with_term(now, ["transition"], term, False))
        yield Change(options, "individuals that differ in their transitions", needs_switching=True)


def _dwell(now: Situation) -> Iterator[Change]:
    if now.options.dwell == "geometric" and now.weights.shape[1] > 1:
        options = _with_free_chain(replace(now.options, dwell="negative_binomial"))
        yield Change(options, "stays whose length is not geometric", needs_switching=True)


EXPLANATIONS: dict[str, Callable[[Situation], Iterator[Change]]] = {
    "autocorrelation": _autocorrelation,
    "trend": _trend,
    "season": _season,
    "outliers": _outliers,
    "shape": _shape,
    "individuals": _individuals,
    "dwell": _dwell,
}
