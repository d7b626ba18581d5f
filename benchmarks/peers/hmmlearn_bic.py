"""The order that hmmlearn's BIC picks, from five starts per order."""

import json
import logging
import sys
import time
import warnings

import numpy as np
from hmmlearn import hmm

from benchmarks import random_series
from benchmarks.common import collect

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")


def make(emission, order, seed):
    options = {
        "n_components": order,
        "n_iter": 100,
        "random_state": seed,
        "implementation": "scaling",
    }
    if emission in {"poisson", "discrete"}:
        return hmm.PoissonHMM(**options)
    if emission == "categorical":
        return hmm.CategoricalHMM(**options)
    return hmm.GaussianHMM(covariance_type="full" if emission == "mvnormal" else "diag", **options)


def best_of_five(build, y):
    """Return the fit of highest likelihood, passing over starts on which hmmlearn fails."""
    fits = []
    for seed in range(5):
        for implementation in ("scaling", "log"):
            try:
                model = build(seed).set_params(implementation=implementation).fit(y)
                fits.append((np.nan_to_num(model.score(y), nan=-np.inf), seed, model))
                break
            except (ValueError, np.linalg.LinAlgError):
                continue
    return max(fits)[2] if fits else None


def order_by_bic(y, emission, max_states):
    y = y.reshape(len(y), -1)
    scores = []
    for order in range(1, max_states + 1):
        model = best_of_five(lambda seed, order=order: make(emission, order, seed), y)
        scores.append(np.inf if model is None else model.bic(y))
    return int(np.nanargmin(scores)) + 1


def measure(study, seed):
    case, start = getattr(random_series, f"{study}_case")(seed), time.perf_counter()
    order = order_by_bic(case.y, case.emission, 7 if study == "parametric" else 6)
    return {"bic": order, "bic_seconds": time.perf_counter() - start}


if __name__ == "__main__":
    study, first, stop = sys.argv[1:]
    rows = collect(f"bic_{study}", range(int(first), int(stop)), lambda seed: measure(study, seed))
    print(json.dumps(rows["bic"].tolist()))
