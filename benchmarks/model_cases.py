"""The published models that every tool is timed on. Needs NumPy, pandas and statsmodels."""

from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

from benchmarks.random_series import follow

DATA = Path(__file__).parents[2] / "shared" / "data"


def elk():
    options = {"individual": "id", "step": "row", "formula": "transition ~ dist_water_m"}
    return pd.read_csv(DATA / "elk.csv"), {
        "emission": {"step_km": "gamma", "angle": "vonmises"}
    } | options


def hamilton():
    options = {"autoregression": 4, "shared": ["sigma", "phi"], "initial": "stationary"}
    return np.array(rgnp), {"emission": "normal"} | options


def individuals():
    """Fifty of 200 steps, each with its own mean in each of two states."""
    rng, matrix = np.random.default_rng(0), np.array([[0.9, 0.1], [0.1, 0.9]])
    y = [rng.normal(rng.normal([0, 3], 0.5)[follow(rng, matrix, 200)]) for _ in range(50)]
    table = pd.DataFrame({"id": np.arange(50).repeat(200), "y": np.concatenate(y)})
    return table, {"emission": "normal", "individual": "id", "formula": "y ~ (1 | id)"}


def speed():
    trials = pd.read_csv(DATA / "speed.csv")
    options = {"individual": "sequence", "formula": "transition ~ lag(Pacc, 1)"}
    return trials, {"emission": {"rt": "normal", "corr": "bernoulli"}} | options
