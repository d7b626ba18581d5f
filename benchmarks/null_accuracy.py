"""Independent data have one state: in every family, at every size, and in users' own models."""

import functools
import warnings

import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import pymc_hmm_overfit as ph
from benchmarks.common import collect
from benchmarks.flawed_series import size

FIRST_SEED, PER_FAMILY, PER_MODEL = 410_000, 15, 20
MOST_VALUES = 60_000
"""Of steps times channels, so that the study ends within the hour."""


def _positive(rng, n):
    return rng.gamma(rng.uniform(0.7, 20), 10 ** rng.uniform(-3, 3), n)


def _counts(rng, n, shape=np.inf):
    mean = 10 ** rng.uniform(-0.3, 6)  # the largest never repeat
    return rng.poisson(mean * (1 if np.isinf(shape) else rng.gamma(shape, 1 / shape, n)), n)


def _channels(rng, n, most):
    width = size(rng, 2, most)
    return max(min(n, MOST_VALUES // width), width + 1), width


def _correlated(rng, n):
    n, width = _channels(rng, n, 100)
    return rng.normal(size=(n, width)) + rng.uniform(0, 1) * rng.normal(size=(n, 1))


def _symbols(rng, n):
    count = size(rng, 2, 10_000)
    return rng.choice(count, n, p=rng.dirichlet(np.full(count, rng.choice([1, 100]))))


def _wrapped(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


NULLS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "normal channels": lambda rng, n: rng.normal(size=_channels(rng, n, 100)),
    "student_t": lambda rng, n: rng.standard_t(rng.uniform(2, 20), n),
    "skew_t": lambda rng, n: rng.standard_t(8, n) + abs(rng.standard_t(8, n)),
    "gamma": _positive,
    "lognormal": lambda rng, n: rng.lognormal(rng.normal(), rng.uniform(0.1, 2), n),
    "beta": lambda rng, n: rng.beta(*rng.uniform(0.7, 20, 2), n),
    "vonmises": lambda rng, n: rng.vonmises(rng.uniform(-3, 3), 10 ** rng.uniform(-1, 1.5), n),
    "wrapped_cauchy": lambda rng, n: _wrapped(3 + rng.uniform(0.1, 2) * rng.standard_cauchy(n)),
    "poisson": _counts,
    "poisson channels": lambda rng, n: rng.poisson(rng.uniform(1, 20), _channels(rng, n, 100)),
    "negative_binomial": lambda rng, n: _counts(rng, n, rng.uniform(1, 20)),
    "zero_inflated_poisson": lambda rng, n: _counts(rng, n) * (rng.random(n) < 0.8),
    "zero_inflated_negative_binomial": lambda rng, n: _counts(rng, n, 5) * (rng.random(n) < 0.8),
    "bernoulli": lambda rng, n: rng.random(n) < rng.uniform(0.2, 0.8),
    "bernoulli channels": lambda rng, n: rng.random(_channels(rng, n, 100)) < 0.4,
    "binomial": lambda rng, n: rng.binomial(20, rng.uniform(0.1, 0.9), n),
    "categorical": _symbols,
    "mvnormal": _correlated,
    "mixture": _positive,
    "translated": _positive,
    "discrete": lambda rng, n: _counts(rng, n, rng.uniform(1, 20))[:20_000] % 10**4,
}


def _verdict(result):
    return {"found": int(result["probability"].idxmax()), "one": float(result["probability"][0])}


def by_fit(seed):
    """One short run, as the answer of a null must not depend on long ones."""
    rng, kind = np.random.default_rng(seed), list(NULLS)[seed % len(NULLS)]
    n_steps = size(rng, 30, 50_000 if seed // len(NULLS) % 5 == 0 else 3_000)
    y, emission = NULLS[kind](rng, n_steps), kind.split()[0]
    options = {"draws": 100, "tune": 200, "thin": 1, "chains": 2} if y.size > 5_000 else {}
    options |= {"trials": 20} if emission == "binomial" else {}
    idata = ph.fit(
        y, emission=emission, max_states=4, random_seed=1, progressbar=False, cores=1, **options
    )
    return {"kind": kind, "n": len(y), "size": y.size} | _verdict(ph.order_posterior(idata))


def _shared(x):
    return pm.Normal.dist(pm.Normal("mu", 0, 3, shape=4), pm.HalfNormal("sigma", 2))


def _regression(x):
    mu = pm.Normal("mu", 0, 3, shape=4) + pm.Normal("slope", 0, 2, shape=4) * x[:, None]
    return pm.Normal.dist(mu, pm.HalfNormal("sigma", 2))


def _tied(x):
    mu = pm.LogNormal("mu", 2, 1, shape=4)
    return pm.Normal.dist(mu, 0.1 * mu)


def _heavy(x):
    return pm.StudentT.dist(
        4, mu=pm.Normal("mu", 0, 3, shape=4), sigma=pm.LogNormal("sigma", shape=4)
    )


def _families(x):
    mu, scale = pm.Normal("mu", 0, 3, shape=4), pm.LogNormal("scale", shape=4)
    kinds = [pm.Normal, pm.Laplace, pm.Logistic, pm.Cauchy]
    return [kind.dist(mu[i], scale[i]) for i, kind in enumerate(kinds)]


MODELS = {
    "shared sigma": (_shared, lambda rng, x: rng.normal(size=len(x))),
    "regression": (_regression, lambda rng, x: rng.normal(1 + 0.5 * x)),
    "tied parameters": (_tied, lambda rng, x: rng.normal(10, 1, len(x))),
    "Student-t": (_heavy, lambda rng, x: rng.standard_t(4, len(x))),
    "list of families": (_families, lambda rng, x: rng.normal(size=len(x))),
}


@functools.cache
def _compiled(kind):
    with pm.Model() as model:
        x, y = pm.Data("x", np.ones(50)), pm.Data("observed", np.ones(50))
        P = pm.Dirichlet("P", ph.sticky_concentration(4))
        ph.HiddenMarkov("y", P, MODELS[kind][0](x), observed=y)
    return model, nutpie.compile_pymc_model(model, freeze_model=False)


def by_own_model(seed):
    rng, kind = np.random.default_rng(seed), list(MODELS)[seed % len(MODELS)]
    (model, compiled), x = _compiled(kind), rng.normal(size=size(rng, 30, 1_000))
    data = {"x": x, "observed": MODELS[kind][1](rng, x)}
    pm.set_data(data, model)
    options = {"draws": 200, "tune": 200, "chains": 2, "cores": 1, "maxdepth": 7, "seed": 1}
    used = {each.name: data[each.name] for each in compiled.shared_var_keys}
    idata = nutpie.sample(compiled.with_data(**used), progress_bar=False, **options)
    try:
        result = ph.order_posterior(idata, model=model)
    except ValueError:  # refused, with this way out
        kind, result = f"{kind}, by regimes", ph.order_posterior(idata, "regimes", model=model)
    return {"kind": f"own model: {kind}", "n": len(x), "size": len(x)} | _verdict(result)


def report(rows):
    rows = rows.assign(right=rows["found"] == 1, sure_of_more=rows["one"] < 0.01)
    columns = {"series": ("n", "size"), "longest": ("n", "max"), "one state": ("right", "sum")}
    table = rows.groupby("kind").agg(**columns, **{"P(1) under 0.01": ("sure_of_more", "sum")})
    print(table.to_string(), table.sum().drop("longest").to_string(), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ph.ConvergenceWarning)
    warnings.simplefilter("ignore", ph.TooFewStatesWarning)
    studies = [
        ("nulls", len(NULLS) * PER_FAMILY, by_fit),
        ("own_nulls", len(MODELS) * PER_MODEL, by_own_model),
    ]
    report(
        pd.concat(
            collect(name, range(FIRST_SEED, FIRST_SEED + count), run)
            for name, count, run in studies
        )
    )
