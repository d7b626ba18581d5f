"""Every speed benchmark; those with peers are in this file. Name some parts to run only those."""

import json
import warnings
from functools import partial
from unittest import mock

import arviz as az
import jax
import numpy as np
import pandas as pd
import pymc as pm
from pymc.sampling.jax import get_jaxified_logp

import pymc_hmm_overfit as ph
from benchmarks import speed_cases as cases
from benchmarks.common import ask_peers, run_parts, seconds_per_call, timed
from benchmarks.functions import functions
from benchmarks.models import estimates, models, update
from benchmarks.pymc_model import family, priors, seconds_per_gradient, true_point
from benchmarks.random_series import FAMILIES
from benchmarks.scale import size, startup, workers
from pymc_hmm_overfit.analysis.convergence import convergence_table, statistics_of
from pymc_hmm_overfit.draws.reading import read_draws

ONE_CHAIN = {
    "draws": cases.DRAWS,
    "tune": cases.DRAWS // 2,
    "chains": 1,
    "cores": 1,
    "random_seed": 1,
    "progressbar": False,
}


def model_for(k, n, emission="normal"):
    with pm.Model() as model:
        P, mu, sigma = priors(k)
        distribution, arguments = family(emission, mu, sigma)
        y = cases.series(k, n, emission)
        ph.HiddenMarkov("y", P, distribution.dist(**arguments), observed=y)
    return model


def smallest_ess(idata):
    return min(float(values.min()) for values in az.ess(idata).data_vars.values())


def arithmetic_seconds(emission, k, n):
    """The time of the multiply-adds alone, at the rate of a large matrix product."""
    square = np.ones((1000, 1000))
    rate = 1e9 / seconds_per_call(lambda: square @ square, 0.1)
    per_state = 24 + {"normal": 7, "poisson": 4, "student": 35}[emission]  # exp, scaling, the law
    return n * k * (3 * k + per_state) / rate


def seconds_in_jax(model, k):
    """As NumPyro and BlackJAX call it."""
    function = jax.jit(jax.value_and_grad(get_jaxified_logp(model)))
    point = jax.device_put([true_point(k)[variable.name] for variable in model.value_vars])
    return seconds_per_call(lambda: jax.block_until_ready(function(point)), 0.5)


def gradient():
    """Microseconds per log density and gradient."""
    grid = cases.GRADIENT_GRID
    table = 1e6 * pd.DataFrame(
        {
            "ours": [seconds_per_gradient(model_for(k, n, law), k) for law, k, n in grid],
            "dynamax": ask_peers("jax_tools", "gradient"),
            "Stan": ask_peers("stan", "gradient"),
            "pymc-extras": ask_peers("extras"),
            "ours in JAX": [seconds_in_jax(model_for(k, n, law), k) for law, k, n in grid],
            "arithmetic": [arithmetic_seconds(*cell) for cell in grid],
        },
        pd.MultiIndex.from_tuples(grid, names=["emission", "k", "n"]),
    )
    ratios = {
        "x fastest": table[["dynamax", "Stan", "pymc-extras"]].min(axis=1) / table["ours"],
        "x extras": table["pymc-extras"] / table["ours"],
        "JAX x dynamax": table["dynamax"] / table["ours in JAX"],
        "over arithmetic": table["ours"] / table["arithmetic"],
    }
    table = table.round().join(pd.DataFrame(ratios).round(1))
    table.loc["geometric mean", "", ""] = np.exp(np.log(table).mean()).round(1)
    return table


def sampling():
    """Smallest bulk ESS per second, warm-up counted. Only the last column counts compiling."""
    rows = []
    for (k, n), stan in zip(cases.SAMPLING_CASES, ask_peers("stan", "sampling"), strict=True):
        y, model, (means, transition) = cases.series(k, n), model_for(k, n), cases.chain(k)
        start = {"mu": means, "P": transition, "sigma": np.ones(k)}
        nuts, whole = timed(pm.sample, model=model, initvals=start, **ONE_CHAIN)
        ph.fit(y[:50], emission="normal", n_states=k, **ONE_CHAIN)
        gibbs, seconds = timed(ph.fit, y, emission="normal", n_states=k, **ONE_CHAIN)
        rates = {
            "Stan": stan,
            "fit": smallest_ess(gibbs) / seconds,
            "pm.sample": smallest_ess(nuts) / nuts.posterior.attrs["sampling_time"],
            "pm.sample, compiling": smallest_ess(nuts) / whole,
        }
        rows.append(
            {"k": k, "n": n} | rates | {f"x {name}": rates[name] / stan for name in list(rates)[1:]}
        )
    return pd.DataFrame(rows).round(1)


@mock.patch("numba.config.NUMBA_NUM_THREADS", 1)
def decoding():
    """Microseconds per draw on new data, through the public functions."""
    tasks = {
        "smoothing": ph.state_probabilities,
        "Viterbi": lambda idata, data: ph.viterbi(idata, per_draw=True, data=data),
        "scoring": ph.score,
        "path sampling": ph.sample_states,
    }
    tables = {}
    peers = (ask_peers("jax_tools", "decoding"), ask_peers("hmmlearn_tools", "decoding"))
    for (k, n), dynamax, hmmlearn in zip(cases.DECODING_CASES, *peers, strict=True):
        draws = 4000 if n < 10_000 else 500
        idata = ph.fit(
            cases.series(k, n),
            emission="normal",
            n_states=k,
            **ONE_CHAIN | {"draws": draws, "tune": 200},
        )
        ours = {
            name: seconds_per_call(partial(task, idata, data=cases.series(k, n)[::-1]), 0.1) / draws
            for name, task in tasks.items()
        }
        tables[k, n] = 1e6 * pd.DataFrame({"ours": ours, "dynamax": dynamax, "hmmlearn": hmmlearn})
    table = pd.concat(tables)
    return table.assign(ratio=table[["dynamax", "hmmlearn"]].min(axis=1) / table["ours"]).round(1)


@mock.patch("numba.config.NUMBA_NUM_THREADS", 1)
def order():
    """Seconds from the data to the order, with up to six states, on one thread."""

    def seconds(emission, n):
        y, options = cases.series(3, n, emission), {"random_seed": 1, "progressbar": False}
        idata, fitting = timed(ph.fit, y, emission=emission, max_states=6, **options)
        return [fitting + timed(ph.order_posterior, idata, adjust=a)[1] for a in (False, "auto")]

    for emission in FAMILIES:
        seconds(emission, 300)  # compiles
    cells = pd.MultiIndex.from_tuples(cases.ORDER_GRID)
    table = pd.DataFrame([seconds(*cell) for cell in cells], cells, ["plain", "adjusted"])
    table["hmmlearn"] = peer = ask_peers("hmmlearn_tools", "sweep")
    return table.join(table[["plain", "adjusted"]].rdiv(peer, axis=0).add_prefix("x ")).round(2)


def mixture():
    """Label-free ESS per second of the mixture model. NumPyro is credited one per iteration."""
    y, options = cases.series(*cases.MIXTURE_CASE, "gamma"), {"emission": "mixture", "n_states": 3}
    ph.fit(y[:50], **options, **ONE_CHAIN)
    idata, seconds = timed(ph.fit, y, **options, **ONE_CHAIN)
    peer = ask_peers("jax_tools", "mixture", json.dumps(ph.default_priors(y, emission="mixture")))
    ours = convergence_table(read_draws(idata), statistics_of(idata))["ess_bulk"].min() / seconds
    theirs = peer["iterations"] / peer["seconds"]
    return pd.Series({"ours": ours, "NumPyro": theirs, "ratio": ours / theirs} | peer).round(2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ph.ConvergenceWarning)
    run_parts(
        gradient,
        sampling,
        models,
        estimates,
        decoding,
        update,
        order,
        mixture,
        functions,
        startup,
        size,
        workers,
    )
