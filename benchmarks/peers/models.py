"""Stan's effective draws per second on the published models, and the peers' point estimates."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

from benchmarks import model_cases
from benchmarks.common import timed
from benchmarks.peers.stan import compiled, effective_per_second


def _elk(priors):
    tracks = model_cases.elk()[0]
    step, angle, water = tracks["step_km"], tracks["angle"], tracks["dist_water_m"]
    data = {
        "n": len(tracks),
        "step": step.fillna(1).replace(0, 1),
        "angle": angle.fillna(0),
        "water": (water - water.mean()) / water.std(),
        "has_step": step.notna() * 1,
        "has_angle": angle.notna() * 1,
        "is_zero": (step == 0) * 1,
        "first": (tracks["id"] != tracks["id"].shift()) * 1,
    }
    start = {"mu": [0.35, 3.3], "alpha": [0.9, 0.6], "psi": [0.99] * 2, "leave": [0.1, 0.3]}
    return data | {key.removeprefix("step_km_"): x for key, x in priors.items()}, start


def _hamilton(priors):
    y = model_cases.hamilton()[0]
    start = {"mu": [-0.4, 1.2], "variance_": 0.6, "leave": [0.25, 0.1], "phi": [0, 0, -0.2, -0.2]}
    return {"n": len(y), "y": y} | priors, start


def _individuals(priors):
    y = model_cases.individuals()[0]["y"].to_numpy().reshape(50, -1)
    start = {"mu": [0, 3], "level": np.repeat([[0], [3]], 50, axis=1), "variance_": [1, 1]}
    return {"m": 50, "n": y.shape[1], "y": y} | priors, start


def stan(name, priors):
    """The better of a diagonal and a dense metric, started at the estimate."""
    (data, start), model = globals()[f"_{name}"](json.loads(priors)), compiled(name)
    options = {"iter_warmup": 500, "iter_sampling": 1000}
    return max(
        effective_per_second(model, data, start, metric=m, **options) for m in ("diag_e", "dense_e")
    )


def statsmodels():
    model = MarkovAutoregression(model_cases.hamilton()[0], 2, order=4, switching_ar=False)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    centre = model.untransform_params(model.start_params)
    starts = [
        model.transform_params(centre + rng.uniform(-0.5, 0.5, len(centre))) for _ in range(10)
    ]
    return sum(timed(model.fit, start, cov_type="none")[1] for start in starts)


def depmix():
    return float(subprocess.check_output(["Rscript", Path(__file__).with_name("speed.R")]))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
