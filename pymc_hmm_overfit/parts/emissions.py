"""From the options of ``fit`` to an emission."""

from typing import Any

import numpy as np

from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.parts.builder import RegressionBuilder
from pymc_hmm_overfit.parts.categorical import Categorical
from pymc_hmm_overfit.parts.channels import Alike, Independent
from pymc_hmm_overfit.parts.correlated import Correlated, KnownSpread
from pymc_hmm_overfit.parts.discrete import Discrete
from pymc_hmm_overfit.parts.emission import Emission
from pymc_hmm_overfit.parts.mixtures import Mixture, Translated
from pymc_hmm_overfit.parts.mvnormal import MvNormal
from pymc_hmm_overfit.parts.options import Options

WHOLE_FAMILIES: dict[str, Any] = {
    "categorical": Categorical,
    "mvnormal": MvNormal,
    "mixture": Mixture,
    "translated": Translated,
    "discrete": Discrete,
}
"""Those whose parameters are not scalars, and which are not a `Law`."""
FAMILIES = (*LAWS, *WHOLE_FAMILIES)
_MOST_LISTED = 20
_HINTS = {
    "gamma": " A gamma's `sigma` follows from `mu` and its shape, `alpha`: name that.",
    "beta": " A beta's `sigma` follows from `mu` and its precision, `nu`: name that.",
    "mvnormal": ' Of "mvnormal", only the means can be shared or follow a formula.',
}


def families_of(options: Options, data: Data) -> list[str]:
    """Return the family of each channel."""
    emission = options.emission
    return [emission] * data.values.shape[1] if isinstance(emission, str) else emission


def takes_formulas(family: str) -> bool:
    """Tell whether a family's location can follow a formula and an autoregression."""
    return family in LAWS or family == "mvnormal"


def build_emission(options: Options, data: Data, sides: dict[str, str]) -> Emission:
    """Return the emission. ``sides`` gives the right side of each formula by its left."""
    families, channels = families_of(options, data), list(range(data.values.shape[1]))
    builder = RegressionBuilder(options, data, sides)
    plain = not (sides or options.autoregression or isinstance(options.trials, str | dict))
    if (empty := np.isnan(data.values).all(axis=0)).any():
        name = builder.names_of(int(empty.argmax()))[0]
        raise ValueError(f"Every value of {name!r} is missing, so there is nothing to fit.")
    emission: Emission
    if families[0] == "mvnormal" and plain and not options.shared:
        emission = MvNormal.of(data, channels, options.priors, "")
    elif families[0] == "mvnormal":
        means = [builder.build(channel, KnownSpread()) for channel in channels]
        emission = Correlated.of(means, options.priors)
    elif data.encoder.channels is None:
        emission = _channel(builder, families[0], 0, prefixed=False)
    elif isinstance(options.emission, str) and plain and families[0] in LAWS:
        emission = Alike(
            data, channels, [builder.build(i, LAWS[families[i]], False) for i in channels]
        )
    else:
        emission = Independent(
            data, channels, [_channel(builder, families[i], i) for i in channels]
        )
    _check_all_used(builder, families)
    n_stateless = sum(not part.layout.priors.own.any() for part in builder.built)
    if n_stateless == len(channels) and families[0] in LAWS and options.n_states > 1:
        raise ValueError("`shared` names every parameter, so nothing would tell the states apart.")
    return emission


def _channel(builder: RegressionBuilder, family: str, channel: int, prefixed: bool = True) -> Any:
    if family in LAWS:
        return builder.build(channel, LAWS[family], prefixed)
    prefix = builder.prefix_of(channel, prefixed)
    return WHOLE_FAMILIES[family].of(builder.data, [channel], builder.settings_of(prefix), prefix)


def _check_all_used(builder: RegressionBuilder, families: list[str]) -> None:
    """Refuse whatever was asked for that no channel took up."""
    options, parts = builder.options, builder.built
    unable = [family for family in dict.fromkeys(families) if not takes_formulas(family)]
    hint = "".join(f' The parameters of "{family}" take no formula.' for family in unable)
    hint += "".join(_HINTS.get(family, "") for family in dict.fromkeys(families))
    for left in builder.sides.keys() - builder.lefts:
        raise ValueError(
            f"No parameter is called {left!r}. A formula's left side is one of "
            f"{_listed(['transition', 'initial', *sorted(builder.lefts)])}.{hint}"
        )
    for name in builder.shared - builder.shareable:
        raise ValueError(
            f"`shared` names {name!r}, but what can be shared is: "
            f"{_listed(sorted(builder.shareable)) or 'nothing'}.{hint}"
        )
    if options.autoregression and not parts:
        raise ValueError(f"No channel can take an `autoregression`.{hint}")
    if options.outliers and not any("outlier_rate" in part.law.links for part in parts):
        raise ValueError(
            f"No channel can take `outliers`: {_listed(list(dict.fromkeys(families)))} cannot. It "
            "needs a scalar family for real, positive or count values, shares or angles."
        )
    if options.trials is not None and not any("trials" in part.givens for part in parts):
        raise ValueError("`trials` is given, but no channel is binomial.")


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)
