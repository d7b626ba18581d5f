"""The published models beside Stan, statsmodels and depmixS4, and a fit's use on new data."""

import itertools
import json
from functools import partial
from unittest import mock

import arviz as az
import numpy as np
import pandas as pd

import pymc_hmm_overfit as ph
from benchmarks import model_cases
from benchmarks import speed_cases as cases
from benchmarks.common import ask_peers, seconds_per_call, timed

ONE_THREAD = {"n_states": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def _smallest_ess(idata):
    """Over every variable that varies. An angle counts by its sine and cosine."""
    draws = idata.posterior.to_dataset()
    if "angle_mu" in draws:
        draws = draws.assign(sine=np.sin(draws["angle_mu"]), angle_mu=np.cos(draws["angle_mu"]))
    ess = az.ess(draws).where(draws.std(["chain", "draw"]) > 1e-12)
    return min(float(values.min()) for values in ess.data_vars.values())


def _effective_per_second(name):
    y, options = getattr(model_cases, name)()
    ph.fit(y, **options, **ONE_THREAD, draws=10, tune=10, thin=1)  # compiles
    idata, seconds = timed(ph.fit, y, **options, **ONE_THREAD)
    return _smallest_ess(idata) / seconds


def _seconds_for_400(name):
    """The first run, of ever more draws, that has 400 effective ones."""
    y, options = getattr(model_cases, name)()
    draws, run = 250, partial(ph.fit, y, **options, **ONE_THREAD, thin=1)
    while _smallest_ess(run(draws=draws)) < 400:
        draws = draws * 3 // 2
    return timed(run, draws=draws)[1]


def models():
    """Smallest bulk ESS per second on one thread, warm-up counted and compiling not."""
    rows = {}
    for name in ("elk", "hamilton", "individuals"):
        y, options = getattr(model_cases, name)()
        stan = ask_peers("models", "stan", name, json.dumps(ph.default_priors(y, **options)))
        rows[name] = {"ours": _effective_per_second(name), "Stan": stan}
    table = pd.DataFrame(rows).T
    return table.assign(ratio=table["ours"] / table["Stan"]).round(1)


def estimates():
    """Seconds for 400 effective draws, and for a peer's point estimate from ten starts."""
    peers = {"hamilton": "statsmodels", "speed": "depmix"}
    rows = {
        n: {"ours": _seconds_for_400(n), "peer": ask_peers("models", p)} for n, p in peers.items()
    }
    table = pd.DataFrame(rows).T
    return table.assign(ratio=table["peer"] / table["ours"]).round(2)


@mock.patch("numba.config.NUMBA_NUM_THREADS", 1)
def update():
    """Microseconds for one new value in the online filter, with 1,000 draws of four states."""
    y = cases.series(4, 1000)
    live = ph.online(ph.fit(y, emission="normal", **ONE_THREAD | {"n_states": 4, "draws": 250}))
    values = itertools.cycle(y.tolist())
    return pd.Series({"update": 1e6 * seconds_per_call(lambda: live.update(next(values)))}).round()
