"""Waiting for a first answer, a million steps, and several workers."""

import tempfile

import pandas as pd
from distributed import Client, LocalCluster

import pymc_hmm_overfit as ph
from benchmarks import speed_cases as cases
from benchmarks.common import ask_new_process, timed

QUAKES = """
import pymc_hmm_overfit as ph
counts = ph.datasets.load_earthquakes()
ph.order_posterior(ph.fit(counts, emission="poisson", max_states=6, progressbar=False))
"""
LONG_SERIES = """
import json, sys, warnings, pymc_hmm_overfit as ph
from benchmarks import speed_cases as cases
from benchmarks.common import peak_megabytes, timed
warnings.simplefilter("ignore")
for n, length, draws in ((100, 100, 10), (*map(int, sys.argv[1:]), 30)):  # the first loads kernels
    y, seconds = cases.series(3, n), {}
    options = {"emission": "normal", "draws": draws, "tune": draws, "thin": 1, "progressbar": False}
    options["lengths"] = [length] * (n // length)
    idata, seconds["fit"] = timed(ph.fit, y, max_states=6, **options)
    seconds["order"] = timed(ph.order_posterior, idata, adjust=False)[1]
    for task in (ph.state_probabilities, ph.viterbi, ph.pseudo_residuals):
        seconds[task.__name__] = timed(task, idata)[1]
print(json.dumps(seconds | {"peak MB": peak_megabytes()}))
"""


def startup():
    """Seconds for a whole process: the earthquake fit and its order posterior."""

    def seconds(script, **environment):
        return timed(ask_new_process, "-c", f"{script}\nprint(0)", **environment)[1]

    with tempfile.TemporaryDirectory() as cache:
        empty = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        times = {
            "first run ever": seconds(QUAKES, **empty),
            "later runs": min(seconds(QUAKES, **empty) for _ in range(3)),
            "import pymc": min(seconds("import pymc", **empty) for _ in range(3)),
        }
    return pd.Series(times).round(2)


def size():
    """Seconds and memory with six states, for four chains of 30 draws after 30 to tune."""
    shapes = [(10**5, 10**5), (10**6, 10**6), (5 * 10**5, 5)]  # steps, and those of each sequence
    return pd.DataFrame({s: ask_new_process("-c", LONG_SERIES, *s) for s in shapes}).round(1)


def workers():
    """Seconds for 24 fits of 1,000 steps on a local Dask cluster whose workers have started."""
    series, times = [cases.series(3, 1000 + i) for i in range(24)], {}
    options = {"emission": "normal", "max_states": 4, "random_seed": 1, "progressbar": False}
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for count in (1, 2):
        with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
            ph.fit_many(series[:4], executor=client.get_executor(), **options)
            times[count] = timed(ph.fit_many, series, executor=client.get_executor(), **options)[1]
    return pd.Series(times | {"ratio": times[1] / times[2]}).round(2)
