"""Laws made from another: with extra zeros, with mass at the ends, or with outliers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws import priors
from pymc_hmm_overfit.laws.base import Law


@dataclass(frozen=True)
class _Extended(Law):
    """The parameters of ``inner``, then probabilities with the priors in ``chances``."""

    inner: Law

    @property
    def chances(self) -> dict[str, priors.Prior]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        inherited = {key: getattr(self.inner, key) for key in ("name", "support", "givens")}
        links = self.inner.links | dict.fromkeys(self.chances, priors.LOGIT)
        vars(self).update(inherited, links=links, reshaped=self.inner.reshaped)
        vars(self).update(open_ends=self.inner.open_ends)

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return self.inner.default_priors(y) | self.chances

    def derived(self, **parameters: Any) -> dict[str, Any]:
        return self.inner.derived(**{k: v for k, v in parameters.items() if k not in self.chances})

    def data_terms(self, y: Floats) -> dict[str, Floats]:
        return self.inner.data_terms(y)

    def signal(self, y: Floats, **givens: Any) -> Floats:
        return self.inner.signal(y, **givens)


@dataclass(frozen=True)
class ZeroInflated(_Extended):
    """A count that comes from ``inner`` with chance ``psi``, and is otherwise zero."""

    chances = {"psi": priors.Beta(2.0, 1.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        freer = ("zero_inflated_negative_binomial",) * (self.inner.name == "poisson")
        vars(self).update(name=f"zero_inflated_{self.inner.name}", reshaped=freer)

    def log_density(self, y: Any, psi: Any, **inner: Any) -> Any:
        term = np.log(psi) + self.inner.log_density(y, **inner)
        return np.where(y > 0, term, np.log(1 - psi + np.exp(term)))

    def cdf(self, y: Floats, psi: Floats, **inner: Any) -> Floats:
        return 1 - psi + psi * self.inner.cdf(y, **inner)

    def simulate(self, rng: np.random.Generator, psi: Floats, **inner: Any) -> Floats:
        return self.inner.simulate(rng, **inner) * (rng.random(psi.shape) < psi)

    def to_pymc(self, psi: Any, **inner: Any) -> Any:
        kind = pm.ZeroInflatedNegativeBinomial if "alpha" in inner else pm.ZeroInflatedPoisson
        return kind.dist(psi, **inner)


@dataclass(frozen=True)
class WithMasses(_Extended):
    """A value that comes from ``inner`` with chance ``psi``, and is otherwise one of the ``ends``.

    Of two ends, the upper has the share ``upper_share``.
    """

    ends: tuple[float, ...]

    @property
    def chances(self) -> dict[str, priors.Prior]:
        names = ("psi", "upper_share")[: len(self.ends)]
        return dict(zip(names, (priors.Beta(2.0, 1.0), priors.Beta(1.0, 1.0)), strict=False))

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(open_ends=tuple(set(self.inner.open_ends) - set(self.ends)))

    def default_priors(self, y: Floats) -> dict[str, priors.Prior]:
        return super().default_priors(y[~np.isin(y, self.ends)])

    def _mixed(self, where: Any, y: Any, inside: Any, psi: Any, upper_share: Any) -> Any:
        """Return the log density, given a function for that of ``inner``."""
        low, high = self.ends[0], self.ends[-1]
        distance = abs(y - low) if low == high else (y - low) * (high - y)
        at_end = np.log(1 - psi)
        if low < high:
            at_end = at_end + np.log(where(y > low, upper_share, 1 - upper_share))
        return where(distance > 0, np.log(psi) + inside(where(distance > 0, y, 0.5)), at_end)

    def log_density(self, y: Any, psi: Any, upper_share: Any = 0.0, **inner: Any) -> Any:
        return self._mixed(
            np.where, y, lambda x: self.inner.log_density(x, **inner), psi, upper_share
        )

    def cdf(self, y: Floats, psi: Floats, upper_share: Any = 0.0, **inner: Any) -> Floats:
        masses = (1 - upper_share) * (y >= self.ends[0]) + upper_share * (y >= self.ends[-1])
        return (1 - psi) * masses + psi * self.inner.cdf(y, **inner)

    def simulate(self, rng: Any, psi: Floats, upper_share: Any = 0.0, **inner: Any) -> Floats:
        end = np.where(rng.random(psi.shape) < upper_share, self.ends[-1], self.ends[0])
        return np.where(rng.random(psi.shape) < psi, self.inner.simulate(rng, **inner), end)

    def to_pymc(self, psi: Any, upper_share: Any = 0.5, **inner: Any) -> Any:
        givens = {name: inner.pop(name) for name in self.givens}

        def inside(values: Any) -> Any:
            return self.inner.to_pymc(**dict(zip(inner, values, strict=True)), **givens)

        def draw(*arguments: Any) -> Any:
            psi, share, *rest, size = arguments
            level = pm.Uniform.dist(pm.math.zeros_like(sum(rest, psi + share)), 1, size=size)
            end = pm.math.where(level < psi + (1 - psi) * share, self.ends[-1], self.ends[0])
            value = change_dist_size(inside(rest), tuple(level.shape))
            return pm.math.where(level < psi, value, end)

        def logp(y: Any, psi: Any, share: Any, *rest: Any) -> Any:
            return self._mixed(pm.math.where, y, lambda x: pm.logp(inside(rest), x), psi, share)

        arguments = psi, upper_share, *inner.values()
        return pm.CustomDist.dist(*arguments, dist=draw, logp=logp, class_name="WithMasses")

    def signal(self, y: Floats, **givens: Any) -> Floats:
        return self.inner.signal(np.where(np.isin(y, self.ends), np.nan, y), **givens)


@dataclass(frozen=True)
class WithOutliers(_Extended):
    """A value that, with chance ``outlier_rate``, comes from a fixed ``broad`` law instead."""

    broad: Law = field(compare=False)
    breadth: dict[str, float] = field(compare=False)
    """The parameters of ``broad``."""

    chances = {"outlier_rate": priors.Beta(1.0, 49.0)}

    def data_terms(self, y: Floats) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            stray = self.broad.log_density(y, **self.breadth)
        return {"stray": np.where(np.isfinite(stray), stray, -1e300)}

    def log_density(self, y: Any, outlier_rate: Any, stray: Any, **inner: Any) -> Any:
        usual = np.log(1 - outlier_rate) + self.inner.log_density(y, **inner)
        return np.logaddexp(usual, np.log(outlier_rate) + stray)

    def cdf(self, y: Floats, outlier_rate: Floats, **inner: Any) -> Floats:
        usual = self.inner.cdf(y, **inner)
        return usual + outlier_rate * (self.broad.cdf(y, **self.breadth) - usual)

    def simulate(self, rng: np.random.Generator, outlier_rate: Floats, **inner: Any) -> Floats:
        shape = outlier_rate.shape
        wide = {
            k: np.full(shape, v) if k in self.broad.links else v for k, v in self.breadth.items()
        }
        values = self.broad.simulate(rng, **wide), self.inner.simulate(rng, **inner)
        return np.where(rng.random(shape) < outlier_rate, *values)

    def to_pymc(self, outlier_rate: Any, **inner: Any) -> Any:
        shares = pm.math.stack([1 - outlier_rate, outlier_rate], axis=-1)
        return pm.Mixture.dist(
            shares, [self.inner.to_pymc(**inner), self.broad.to_pymc(**self.breadth)]
        )
