"""The functions that a formula may call. Nothing else runs, since formulas come from files too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.validation import check_count

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    f"{prefix}{name}": getattr(np, name)
    for name in ("log", "exp", "sqrt", "abs", "sin", "cos")
    for prefix in ("", "np.")
}
FITTED = ("scale", "center", "poly", "bs", "s", "cyclic")
"""These learn something from their first call, which is on the training data."""
ALLOWED = (*ELEMENTWISE, *FITTED, "I", "C", "offset", "lag")


def unfitted(name: str) -> Callable[..., Floats]:
    """Return a fresh instance of one of ``FITTED``."""
    from formulae.transforms import TRANSFORMS

    return (TRANSFORMS | {"s": Smooth, "cyclic": Cyclic})[name]()


def as_factor(values: Any) -> pd.Categorical:
    """Return values as a factor, with whole numbers labelled as integers."""
    factor = pd.Categorical(values)
    levels = factor.categories
    whole = levels.dtype.kind == "f" and (levels % 1 == 0).all()
    return factor.rename_categories(levels.astype(np.int64)) if whole else factor


class Cyclic:
    """Sines and cosines of a period and its harmonics, as (step, column)."""

    labels: list[str] | None = None

    def __call__(self, x: Floats, period: float, harmonics: int = 1) -> Floats:
        """Return the waves, without any that vanish at all training values."""
        if np.ndim(period) or not period > 0:
            raise ValueError("The period must be a positive number.")
        orders = np.arange(1, check_count("harmonics", harmonics) + 1)
        angles = np.outer(x % period * (2 * np.pi / period), orders)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(x), 2 * harmonics)
        if self.labels is None:
            self._kept = np.abs(waves).max(axis=0) > 1e-9
            labels = np.array([f"{wave}{order}" for order in orders for wave in ("sin", "cos")])
            self.labels = labels[self._kept].tolist()
        return waves[:, self._kept]


class Smooth:
    """A natural cubic spline as x itself, then curves whose squared coefficients sum to its wiggle.

    The wiggle is the integral of the squared second derivative. Over the training values, the
    curves have neither a mean nor a slope.
    """

    labels: list[str] | None = None

    def __call__(self, x: Floats, k: int = 10) -> Floats:
        """Return the basis on ``k`` knots, as (step, k - 1); it is linear beyond them."""
        if self.labels is None:
            self._fit(x, check_count("k", k, least=3))
        unit = (x - self._low) / self._width
        return np.column_stack([x, self._curves(unit) - np.vander(unit, 2) @ self._lines])

    def _fit(self, x: Floats, k: int) -> None:
        distinct = np.unique(x)
        if (k := min(k, len(distinct))) < 3:
            raise ValueError("A spline needs at least three different values.")
        self._low, self._width = distinct[0], np.ptp(distinct)
        knots = np.quantile((distinct - self._low) / self._width, np.linspace(0, 1, k))
        # The second derivative is linear between knots. Its values at the inner ones set the curve.
        bends = CubicSpline(knots, np.eye(k), bc_type="natural")(knots[1:-1], 2)
        widths = np.diff(knots)
        beside = np.diag(widths[1:-1], 1)
        gram = np.diag(widths[1:] + widths[:-1]) / 3 + (beside + beside.T) / 6
        heights = np.linalg.pinv(np.linalg.cholesky(gram).T @ bends, rtol=0)
        self._spline = CubicSpline(knots, heights, bc_type="natural")
        unit = (x - self._low) / self._width
        self._lines = np.linalg.lstsq(np.vander(unit, 2), self._curves(unit))[0]
        # Orthogonal curves, largest first, sample well. The signs must not depend on the machine.
        curves = self._curves(unit) - np.vander(unit, 2) @ self._lines
        rotation = np.linalg.eigh(curves.T @ curves)[1][:, ::-1]
        rotation = rotation * np.sign(np.sqrt(np.arange(1, k - 1)) @ rotation)
        self._spline = CubicSpline(knots, heights @ rotation, bc_type="natural")
        self._lines = self._lines @ rotation
        self.labels = ["linear", *map(str, range(1, k - 1))]

    def _curves(self, unit: Floats) -> Floats:
        inside = unit.clip(0, 1)
        return self._spline(inside) + (unit - inside)[:, None] * self._spline(inside, 1)
