"""What a law provides. Its methods take its parameters by name, as arrays that broadcast."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats
from pymc_hmm_overfit.laws.priors import Link, LogNormal, Prior


class Support(NamedTuple):
    """The values that a law can emit."""

    text: str
    lower: float = -np.inf
    upper: float = np.inf
    discrete: bool = False
    circular: bool = False

    def excludes(self, y: Floats) -> Bools:
        """Tell which values lie outside. Missing ones do not."""
        return (y < self.lower) | (y > self.upper) | (self.discrete & (y > np.floor(y)))


REAL = Support("real numbers")
POSITIVE = Support("numbers that are not negative", 0.0)
UNIT = Support("numbers from 0 to 1", 0.0, 1.0)
COUNTS = Support("counts, which are neither negative nor fractional", 0.0, discrete=True)
ANGLES = Support("angles in radians", -2 * np.pi, 2 * np.pi, circular=True)


class Conjugate(NamedTuple):
    """Exact and faster forms of the steps of a law without covariates, on the links' scale."""

    tables: Callable[[Floats, Floats], Floats]
    """From ``theta`` (draw, parameter, state) and ``y`` (step, 1) to log densities."""
    update: Callable[..., Floats]
    """From the streams, the hyperparameters, ``theta``, ``y`` and the weights to a new draw."""
    estimate: Callable[..., tuple[Floats, Floats]]
    """From the hyperparameters, ``y`` and the weights to a fit and its log Occam factor."""
    hyperparameters: Callable[[dict[str, float]], Any]
    """From the settings to the form that those two take."""


@dataclass(frozen=True)
class Law:
    """A distribution of scalars.

    Attributes
    ----------
    links : dict
        The parameters under PyMC's names, with the location first.
    givens : tuple of str
        Further arguments that are known: ``trials``, or the ``resolution`` of rounded data.
    open_ends : tuple of float
        Ends of the support without a density. One that the data hold gets a point mass.
    reshaped : tuple of str
        The laws with the same location and a freer shape of one hump.
    """

    name = ""
    support = REAL
    links = dict[str, Link]()
    givens = tuple[str, ...]()
    open_ends = tuple[float, ...]()
    reshaped = tuple[str, ...]()
    conjugate: ClassVar[Conjugate | None] = None

    def default_priors(self, y: Floats) -> dict[str, Prior]:
        """Return a prior for each parameter, scaled to the observed values (value,)."""
        raise NotImplementedError

    def log_density(self, y: Any, *_: Any, **parameters: Any) -> Any:
        """Use only the NumPy and SciPy functions that ``kernels.jets`` knows.

        Branch with ``np.where``. Only a ``resolution`` of zero can be tested with ``if``.
        """
        raise NotImplementedError

    def cdf(self, y: Floats, *_: Any, **parameters: Any) -> Floats:
        """Return P(Y <= y), where ``y`` is in the support. Angles count from -pi."""
        raise NotImplementedError

    def simulate(self, rng: np.random.Generator, *_: Any, **parameters: Any) -> Floats:
        """Draw one value for each entry of the parameters, which have one shape."""
        raise NotImplementedError

    def to_pymc(self, *_: Any, **parameters: Any) -> Any:
        """Return the unnamed PyMC distribution."""
        raise NotImplementedError

    def derived(self, *_: Any, **parameters: Any) -> dict[str, Any]:
        """Return other quantities to report, by arithmetic that suits arrays and tensors."""
        return {}

    def data_terms(self, y: Floats) -> dict[str, Floats]:
        """Return further arguments of ``log_density`` that depend on the data alone."""
        return {}

    def signal(self, y: Floats, *_: Any, **givens: Any) -> Floats:
        """Return observations on the scale of the location's link, for autoregression."""
        return next(iter(self.links.values())).forward(y + self.support.discrete / 2)


def level_prior(y: Floats) -> LogNormal:
    """Return a prior for a positive level that spans the positive values, and more."""
    low, high = np.log(np.quantile(y[y > 0] if y.any() else [1], [0.01, 1]))
    return LogNormal(float(np.exp((low + high) / 2)), float((high - low) / 2 + 0.25))
