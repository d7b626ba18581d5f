"""The answer about the order, in plain words."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.order.call import fit_call

if TYPE_CHECKING:
    from pymc_hmm_overfit.order.answer import Answer

FINDINGS, CALL = "findings", "fit_call"
"""The attributes that carry the sentences, one to a line, and the call of the adjusted model."""
_RIVAL = 0.1
"""From this probability on, another order or another account is worth a sentence."""
_MIMICS = {  # what each explanation is, and what more states would be in its place
    "autocorrelation": ("autocorrelation", "slow switching"),
    "trend": ("a trend", "a break"),
    "season": ("a season", "regular switching"),
    "outliers": ("outliers", "a rare state"),
    "shape": ("another shape", "overlapping states"),
    "individuals": ("differences between individuals", "states that are seldom left"),
    "dwell": ("non-geometric stays", "states that emit alike"),
}


def counted(count: int, noun: str = "state") -> str:
    """Return "1 state" or "2 states"."""
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def _chance(probability: float) -> str:
    return "probability " + ("over 0.99" if probability > 0.99 else f"{probability:.2f}")


def _best(probability: Floats) -> str:
    order = int(probability.argmax()) + 1
    return (
        f"{counted(order)}{' or more' * (order == len(probability))} ({_chance(probability.max())})"
    )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _nouns(names: Any, side: int = 0) -> str:
    return _listed([_MIMICS[name][side] for name in names])


def _findings(answer: "Answer", called_for: Mapping[str, float]) -> Iterator[str]:
    probability, order = answer.without(), answer.order
    best = answer.account_of(order)
    names = list(dict.fromkeys(best.names))
    if names:
        yield f"The data also show {_listed(list(best.texts))}."
        for some in [[name] for name in names] + [names] * (len(names) > 1):
            without = answer.without(*(called_for if some == names else some))
            verb = "still be" if without.argmax() + 1 == order else "be"
            yield f"Without allowing for {_nouns(some)}, the answer would {verb} {_best(without)}."
    rivals = set[str]()
    for other in (int(k) + 1 for k in np.flatnonzero(probability >= _RIVAL) if k + 1 != order):
        fewer, more = (answer.account_of(k) for k in sorted([order, other]))
        instead = [name for name in dict.fromkeys(fewer.names) if name not in more.names]
        if instead and not rivals.issuperset(instead):
            rivals.update(instead)
            low, high = sorted([order, other])
            yield (
                f"The data cannot tell {_nouns(instead, 1)} from {_nouns(instead)}, so the "
                f"probability is spread: {probability[high - 1]:.2f} for {counted(high)} without, "
                f"and {probability[low - 1]:.2f} for {counted(low)} with {_nouns(instead)}."
            )
    told = {*names, *rivals}
    for name, chance in called_for.items():
        if chance >= _RIVAL and name not in told:
            yield f"There may also be {_nouns([name])} ({_chance(chance)})."
            told.add(name)
    if not told and len(answer.accounts) > 1:
        tried = [name for name in called_for if any(name in one.names for one in answer.accounts)]
        yield f"No other explanation is called for. Tried: {', '.join(tried)}."


def in_words(answer: "Answer", called_for: Mapping[str, float]) -> dict[str, str]:
    """Return the attributes that say what else the data showed, and how to fit that."""
    order, stated = answer.order, answer.draws.options
    attrs = {FINDINGS: "\n".join(_findings(answer, called_for))}
    if stated and answer.account_of(order).names:
        attrs[CALL] = fit_call(answer.options_of(order), order, stated, answer.draws.hmm)
    return attrs


def sentences(probability: pd.Series, attrs: Mapping[Any, Any]) -> tuple[list[str], str | None]:
    """Return the one number and what else the data showed; then the call, if there is one."""
    noun = "regime" if attrs.get("method") == "regimes" else "state"
    ranked = probability.sort_values(ascending=False, kind="stable")
    best, *rivals = [
        f"{counted(order, noun)} ({_chance(chance)})"
        for rank, (order, chance) in enumerate(ranked.items())
        if chance >= _RIVAL or not rank
    ]
    first = f"The answer is {best}." + (f" Next comes {', then '.join(rivals)}." if rivals else "")
    if probability.iloc[-1] >= _RIVAL:
        first += " No larger number was tried."
    findings = [*filter(None, attrs.get(FINDINGS, "").split("\n"))]
    return [first, *findings], attrs.get(CALL) or None
