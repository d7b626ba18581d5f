"""The call of ``fit`` that states a model, as text that can be pasted."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_hmm_overfit.data.encoder import Encoder
from pymc_hmm_overfit.data.times import DAY
from pymc_hmm_overfit.parts.assembly import assemble
from pymc_hmm_overfit.parts.hmm import Hmm
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.priors.transition import TransitionPrior, read_transition_prior

_WIDTH = 100
_PLAIN = (
    "formula",
    "shared",
    "autoregression",
    "carry_over",
    "outliers",
    "dwell",
    "allowed",
    "trials",
)


def _literal(value: Any) -> str:
    return repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def _step(encoder: Encoder) -> Any:
    """Return the argument ``step``, if one was given."""
    if encoder.step or (grid := encoder.grid) is None or grid.rule != "declared":
        return encoder.step
    size = int(grid.step) if grid.step % 1 == 0 else grid.step
    if grid.axis in {"number", "month", "weekday"}:
        return {"number": size, "month": f"{size}MS", "weekday": f"{size}B"}[grid.axis]
    units = [(DAY, "D"), (3600, "h"), (60, "min")]
    return next((f"{int(size / n)}{unit}" for n, unit in units if size % n == 0), f"{size}s")


def _transition_prior(prior: TransitionPrior, order: int) -> str | None:
    """Return the prior for this order, unless it is the default or has no such version."""
    if not (prior.exchangeable or order == len(prior.concentration)):
        return None
    values = prior.resized(order).concentration
    if prior.barrier:
        return f"ph.ExponentialSimplex.dist({float(prior.barrier)}, {order})"
    if prior.lower:
        return f"ph.TruncatedDirichlet.dist({values.tolist()}, {float(prior.lower)})"
    is_default = np.array_equal(values, read_transition_prior(None, order).concentration)
    return None if is_default else _literal(values[0, 0] if np.ptp(values) == 0 else values)


def _own_priors(stated: Options, fitted: Hmm, adjusted: Options) -> dict[str, Any]:
    """Return the settings that the user changed, and that the adjusted model still has."""
    defaults = assemble(replace(stated, priors={}), fitted.data).settings
    own = {k: v for k, v in fitted.settings.items() if not np.array_equal(v, defaults.get(k, v))}
    kept = own and assemble(adjusted, fitted.data).settings
    return {name: np.asarray(value).tolist() for name, value in own.items() if name in kept}


def fit_call(options: Options, order: int, stated: Options, fitted: Hmm) -> str:
    """Return the call for ``options``, which adjust the ``stated`` ones of the ``fitted`` model."""
    data, encoder = fitted.data, fitted.data.encoder
    emission: Any = options.emission
    if not isinstance(emission, str):
        emission = dict(zip(encoder.channels or (), emission, strict=True))
    given = {"emission": emission, "n_states": order}
    given |= {
        k: v for k in ("individual", "time") if (v := getattr(encoder, k)) in encoder.required
    }
    given |= {"step": _step(encoder), "known_states": encoder.known_states}
    defaults = Options(emission, options.transition_prior)
    given |= {k: v for k in _PLAIN if (v := getattr(options, k)) != getattr(defaults, k)}
    if options.initial != "uniform" or len(data.lengths) > 1:
        given["initial"] = options.initial
    given["priors"] = _own_priors(stated, fitted, options) or None
    arguments = ["data", *(f"{k}={_literal(v)}" for k, v in given.items() if v is not None)]
    if prior := _transition_prior(options.transition_prior, order):
        arguments.append(f"transition_prior={prior}")
    call = f"ph.fit({', '.join(arguments)})"
    if len(call) > _WIDTH:
        call = "ph.fit(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    # Arrays with an entry for each row or sequence are too long to print.
    arrays = {
        "lengths": len(data.lengths) > 1 and data.individuals is None,
        "known_states": data.known_states is not None and encoder.known_states is None,
        "trials": options.trials == "trials",
    }
    names = " and ".join(f"`{name}`" for name, used in arrays.items() if used)
    return call + f"\n# If you passed {names} as an array, pass it again." * bool(names)
