"""The link of a law's parameter, and the priors that a parameter can have."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pymc as pm
from scipy import special

from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.kernels.newton import Shape


class Link(NamedTuple):
    """Maps a parameter onto the real line and back. Both take arrays, tensors and jets."""

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


def wrapped(angle: Any) -> Any:
    """Return the same direction, between -pi and pi."""
    return np.pi - (np.pi - angle) % (2 * np.pi)


IDENTITY = Link(lambda x: x, lambda x: x)
ANGLE = Link(lambda x: x, lambda x: x)
LOG = Link(np.log, np.exp)
LOGIT = Link(lambda p: np.log(p / (1 - p)), lambda x: 1 / (1 + np.exp(-x)))


@dataclass(frozen=True)
class Prior:
    """The prior of one parameter. Its fields are hyperparameters that users may set."""

    distribution: ClassVar[Any]

    def keys(self, name: str) -> dict[str, str]:
        """Return what users call each field, for a parameter of this name."""
        return {field: f"{name}_{field}" for field in asdict(self)}

    def settings(self, name: str) -> dict[str, Any]:
        """Return the hyperparameters under those names."""
        return {key: getattr(self, field) for field, key in self.keys(name).items()}

    def updated(self, name: str, settings: Any) -> Self:
        """Return this prior with any of its hyperparameters that ``settings`` holds."""
        keys = self.keys(name).items()
        return type(self)(**{f: settings.get(key, getattr(self, f)) for f, key in keys})

    @property
    def shape(self) -> Shape:
        """The density on the link's scale. Its ``mean`` is where a search may start."""
        raise NotImplementedError

    @property
    def is_point(self) -> bool:
        """Whether the parameter is known."""
        return False

    def moved(self, link: Link, centre: float, blur: float) -> "Prior":
        """Return a prior about ``centre`` on the link's scale, wider by ``blur``, for an offset."""
        sd = float(np.hypot(max(self.shape.precision, self.shape.ridge) ** -0.5, blur))
        if link is IDENTITY:
            return Normal(float(centre), sd)
        return LogNormal(float(np.exp(centre)), sd) if link is LOG else self

    def to_pymc(self, name: str, dims: tuple[str, ...]) -> Any:
        """Add the parameter to the model in context."""
        return self.distribution(name, *asdict(self).values(), dims=dims)

    def variables(self, name: str, values: Any) -> dict[str, Any]:
        """Return the variables that ``to_pymc`` adds, given the parameter's values."""
        return {name: values}


def _normal_shape(mean: float, sd: float) -> Shape:
    return Shape(-np.log(sd) - LOG_ROOT_TWO_PI, mean, sd**-2)


@dataclass(frozen=True)
class Normal(Prior):
    """For a parameter with the identity link."""

    mean: float
    sd: float
    distribution = pm.Normal

    @property
    def shape(self) -> Shape:
        return _normal_shape(self.mean, self.sd)


@dataclass(frozen=True)
class LogNormal(Prior):
    """For a parameter with the log link."""

    median: float
    log_sd: float

    @property
    def shape(self) -> Shape:
        return _normal_shape(np.log(self.median), self.log_sd)

    def to_pymc(self, name: str, dims: tuple[str, ...]) -> Any:
        return pm.LogNormal(name, np.log(self.median), self.log_sd, dims=dims)


@dataclass(frozen=True)
class Gamma(Prior):
    """For a parameter with the log link."""

    alpha: float
    rate: float
    distribution = pm.Gamma

    def keys(self, name: str) -> dict[str, str]:
        return {"alpha": f"{name}_shape", "rate": f"{name}_rate"}

    @property
    def shape(self) -> Shape:
        a, b = self.alpha, self.rate
        constant, ridge = a * np.log(b) - special.gammaln(a), 1 / special.polygamma(1, a)
        return Shape(constant, np.log(a / b), slope=a, rate=b, power=1, ridge=ridge)


@dataclass(frozen=True)
class Variance(Prior):
    """For a standard deviation with the log link: its square is inverse gamma, above a floor.

    A positive ``known`` fixes it.
    """

    alpha: Any  # these three may be arrays over channels
    scale: Any
    floor: Any
    known: float = 0.0

    def keys(self, name: str) -> dict[str, str]:
        named = {"alpha": "variance_shape", "scale": "variance_scale", "floor": f"{name}_floor"}
        return named | {"known": name}

    @property
    def is_point(self) -> bool:
        return bool(np.all(self.known))

    @property
    def shape(self) -> Shape:
        a, b, floor = self.alpha, self.scale, self.floor
        above = special.gammainc(a, b / floor**2) if floor else 1.0
        return Shape(
            np.log(2) + a * np.log(b) - special.gammaln(a) - np.log(above),
            np.log(self.known or np.sqrt(b) + floor),
            slope=-2 * a,
            rate=b,
            power=-2,
            lower=np.log(floor) if floor and not self.known else -np.inf,
            ridge=4 / special.polygamma(1, a),
        )

    def to_pymc(self, name: str, dims: tuple[str, ...]) -> Any:
        if self.is_point:
            shape = [len(pm.modelcontext(None).coords[dim]) for dim in dims]
            return pm.Deterministic(name, pm.math.constant(np.full(shape, self.known)), dims=dims)
        variance = self.add_variance(name.removesuffix("sigma") + "variance", dims)
        return pm.Deterministic(name, variance**0.5, dims=dims)

    def add_variance(self, name: str, dims: tuple[str, ...]) -> Any:
        """Add just the variance to the model in context."""
        if np.all(self.floor == 0):
            return pm.InverseGamma(name, self.alpha, self.scale, dims=dims)
        unbounded = pm.InverseGamma.dist(self.alpha, self.scale)
        return pm.Truncated(name, unbounded, lower=self.floor**2, dims=dims)

    def variables(self, name: str, values: Any) -> dict[str, Any]:
        square = {} if self.is_point else {name.removesuffix("sigma") + "variance": values**2}
        return {name: values} | square


@dataclass(frozen=True)
class Beta(Prior):
    """For a probability with the logit link."""

    alpha: float
    beta: float
    distribution = pm.Beta

    @property
    def shape(self) -> Shape:
        a, b = self.alpha, self.beta
        ridge = 1 / special.polygamma(1, [a, b]).sum()
        return Shape(-special.betaln(a, b), np.log(a / b), slope=a, count=a + b, ridge=ridge)


@dataclass(frozen=True)
class Direction(Prior):
    """For an angle: von Mises, and all but uniform by default."""

    mean: float = 0.0
    kappa: float = 0.01
    distribution = pm.VonMises

    @property
    def shape(self) -> Shape:
        constant = -np.log(2 * np.pi * special.i0e(self.kappa)) - self.kappa
        return Shape(constant, self.mean, kappa=self.kappa, ridge=0.3 + self.kappa)

    def variables(self, name: str, values: Any) -> dict[str, Any]:
        return {name: wrapped(values)}
