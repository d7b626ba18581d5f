"""Checks on the arrays that users pass, with errors that name the argument and the place."""

from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Ints

SUM_TOLERANCE = 1e-5
"""How far from one probabilities may sum: enough for float32 and for published matrices."""


def refuse_where(bad: Bools, values: Any, problem: str) -> None:
    """Raise ``ValueError`` with the problem and the first position at which ``bad`` holds."""
    if np.any(bad):
        index = tuple(int(i) for i in np.argwhere(np.atleast_1d(bad))[0])
        position = index[0] if len(index) == 1 else index
        found = np.asarray(np.atleast_1d(values)[index]).item()
        raise ValueError(f"{problem}: found {found!r} at position {position}.")


def check_square(shape: tuple[int | None, ...]) -> None:
    """Check the shape of ``transition``, as far as it is known."""
    if len(shape) < 2 or len(set(shape[-2:]) - {None}) > 1:
        raise ValueError(f"`transition` must end in two axes of equal length, not shape {shape}.")


def check_probabilities(name: str, values: Floats) -> None:
    """Check that the last axis of ``values`` holds probability vectors."""
    refuse_where(~(values >= 0), values, f"`{name}` must hold probabilities, never NaN or negative")
    sums = values.sum(axis=-1)
    wrong = np.abs(sums - 1) > SUM_TOLERANCE
    if wrong.any() and values.ndim > 1 and np.allclose(values.sum(axis=-2), 1):
        raise ValueError(f"The columns of `{name}` sum to 1, but its rows must: transpose it.")
    refuse_where(wrong, sums, f"`{name}` must sum to 1 along each row")


def check_whole(name: str, values: Floats) -> None:
    """Check that every entry is a whole number or missing."""
    refuse_where(values > np.floor(values), values, f"{name} must be whole numbers, not fractional")


def check_counts(values: Floats) -> None:
    """Check that every entry is a count or missing."""
    refuse_where(values < 0, values, "Counts cannot be negative")
    check_whole("Counts", values)


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return an argument that must be an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Check that an argument is one of a few strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def checked_lengths(lengths: Any, n_steps: int | None) -> Ints:
    """Return ``lengths`` as integers, having checked them against the number of steps if known."""
    values = np.asarray(lengths, dtype=float)
    if values.ndim != 1 or values.size == 0:
        raise ValueError("`lengths` must be a list with one number per sequence.")
    refuse_where(~(values >= 1), values, "`lengths` must be positive")
    check_whole("`lengths`", values)
    if n_steps is not None and values.sum() != n_steps:
        raise ValueError(f"`lengths` add up to {values.sum():.0f}, but there are {n_steps} steps.")
    return values.astype(np.int64)
