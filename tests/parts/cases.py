"""One table of data, and the options of a model for each family and each part."""

import re

import numpy as np
import pandas as pd

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.fitting.request import read_request
from tests import oracles


def table(n_individuals=6, n_steps=5, n_states=2):
    """Return a column of each kind, with gaps, from states that are easy to tell apart."""
    rng, size = np.random.default_rng(3), n_individuals * n_steps
    s = oracles.simulate_states(rng, oracles.sticky(max(n_states, 2), 0.75), size)
    x, trials = rng.normal(3, 2, size), rng.integers(5, 12, size)
    real = rng.normal(6 * s + 0.2 * x)
    count, positive = rng.negative_binomial(9, 9 / (12 + 20 * s)), rng.gamma(6, 0.2 + 2 * s)
    share = rng.beta(3 + 12 * s, 15 - 12 * (s > 0))
    values = pd.DataFrame(
        {
            "real": real,
            "other": rng.normal(real / 2),
            "rounded": real.round(),
            "positive": positive,
            "or_zero": positive.round(1) * (rng.random(size) < 0.8),
            "share": share,
            "or_ends": np.where(rng.random(size) < 0.25, np.arange(size) % 2, share),
            "angle": rng.vonmises(3 - 2.5 * s, 8),
            "count": count,
            "sparse": count * (rng.random(size) < 0.8),
            "binary": rng.random(size) < 0.05 + 0.9 * (s > 0),
            "successes": rng.binomial(trials, 0.15 + 0.7 * (s > 0)),
            "label": 2 * (s > 0) + (rng.random(size) < 0.3) - (rng.random(size) < 0.1) * (s > 0),
        },
        dtype=float,
    )
    individual = np.arange(size) // n_steps
    return values.mask(rng.random(values.shape) < 0.08).assign(
        id=individual,
        x=x,
        z=rng.normal(size=n_individuals)[individual],
        kind=np.resize(list("aabcbca"), size),
        exposure=rng.uniform(1, 2, size),
        trials=trials,
        known=np.where(np.arange(size) % 4 == 1, s, -1),
    )


def case(columns, emission, *formula, **options):
    return {"columns": columns.split(), "emission": emission, "formula": formula} | options


_BASE = {"mu_mean": 1, "mu_sd": 3, "variance_shape": 3, "variance_scale": 2}
_FLOORED = ph.TruncatedDirichlet.dist([0.7, 0.7], 0.1)
_FEW = {"priors": _BASE | {"n_components": 4}, "transition_prior": _FLOORED}
_CYCLE = [[1, 1, 0], [0, 1, 1], [1, 1, 1]]
_DWELL = {"dwell": "negative_binomial"}
FAMILIES = {
    "normal": case("rounded", "normal", initial="stationary"),
    "student_t": case("real", "student_t"),
    "skew_t": case("real", "skew_t"),
    "gamma": case("or_zero", "gamma"),
    "lognormal": case("or_zero", "lognormal"),
    "beta": case("or_ends", "beta"),
    "vonmises": case("angle", "vonmises"),
    "wrapped_cauchy": case("angle", "wrapped_cauchy"),
    "poisson": case("count", "poisson", initial="estimated", n_states=3),
    "negative_binomial": case("count", "negative_binomial"),
    "zero_inflated_poisson": case("sparse", "zero_inflated_poisson"),
    "zero_inflated_negative_binomial": case("sparse", "zero_inflated_negative_binomial"),
    "bernoulli": case("binary", "bernoulli"),
    "binomial": case("successes", "binomial", trials="trials"),
    "categorical": case(
        "label", "categorical", transition_prior=ph.ExponentialSimplex.dist(0.1, 2)
    ),
    "mvnormal": case("rounded other", "mvnormal"),
    "mixture": case("real", "mixture", **_FEW),
    "translated": case("real", "translated", **_FEW),
    "discrete": case("count", "discrete", transition_prior=_FLOORED),
}
PARTS = {
    "channels": case("", {"positive": "gamma", "angle": "vonmises", "label": "categorical"}),
    "alike": case("real other", "student_t", shared="nu", n_states=3),
    "terms": case("real", "normal", "real ~ x + kind", "real.sigma ~ x", shared="kind"),
    "spline": case("real", "normal", "real ~ s(x)", shared=["s(x)", "sigma"]),
    "individuals": case("real", "normal", "real ~ z + (1 | id)"),
    "shared_slopes": case("count", "poisson", "count ~ x + (x | id)", shared="id"),
    "offset": case("count", "negative_binomial", "count ~ x + offset(log(exposure))"),
    "logits": case("real", "normal", "transition ~ x", "initial ~ z", n_states=3),
    "random_logits": case("real", "normal", "transition ~ (1 | id)"),
    "outliers": case("real", "normal", outliers=True, priors={"outlier_rate_beta": 9}),
    "dwell": case("real", "normal", **_DWELL),
    "dwell_logits": case("real", "normal", "transition ~ x", n_states=3, **_DWELL),
    "allowed": case("real", "normal", "transition ~ x", n_states=3, allowed=_CYCLE),
    "left_to_right": case("count", "poisson", allowed="left_to_right"),
    "known_states": case("real", "normal", known_states="known", autoregression=1),
    "autoregression": case("real", "normal", "real ~ x", autoregression=2, shared="phi"),
    "own_autoregression": case("real", "normal", autoregression=2, carry_over=False),
    "count_autoregression": case("count", "poisson", autoregression=1, n_states=3),
    "angle_autoregression": case("angle", "vonmises", autoregression=1),
    "correlated_terms": case("real other", "mvnormal", "y ~ x + (1 | id)", shared="id"),
    "correlated_lags": case("real other", "mvnormal", "y ~ x", autoregression=1),
}
CASES = FAMILIES | PARTS


def arguments(options, frame):
    """Return the data and the keywords of ``fit`` for a case."""
    options = {"n_states": 2, "individual": "id"} | options
    columns = options.pop("columns") or list(options["emission"])
    words = re.findall(r"\w+", str([*options.values()]))
    return frame[columns + [name for name in frame.loc[:, "id":] if name in words]], options


def hmm_of(options):
    frame, options = arguments(options, table(n_states=options.get("n_states", 2)))
    return read_request(frame, **options)[1]
