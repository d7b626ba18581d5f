"""Stan's time per gradient and its sampling efficiency, by its own clock, without compiling."""

import functools
import json
import logging
import re
import shutil
import sys
from pathlib import Path

import arviz as az
import numpy as np
from cmdstanpy import CmdStanModel

from benchmarks import speed_cases as cases
from benchmarks.common import OUTPUT

logging.getLogger("cmdstanpy").disabled = True


@functools.cache
def compiled(name):
    source = Path(__file__).with_name(f"{name}.stan")
    copy = OUTPUT / source.name
    if not copy.exists() or copy.read_text() != source.read_text():
        shutil.copy(source, copy)
    return CmdStanModel(
        stan_file=copy,
        stanc_options={"O1": True},
        cpp_options={"STAN_NO_RANGE_CHECKS": True, "CXXFLAGS_OPTIM": "-march=native"},
    )


def run(model, data, start, **options):
    fit = model.sample(data, chains=1, seed=1, inits=start, show_progress=False, **options)
    log = Path(fit.stdout_files[0]).read_text()
    return fit, float(re.search(r"([\d.]+) seconds \(Total\)", log)[1])


def effective_per_second(*problem, **options):
    fit, seconds = run(*problem, **options)
    draws = {name: values[None] for name, values in fit.stan_variables().items()}
    ess = az.ess(az.from_dict({"posterior": draws})).to_dataset()
    return min(float(values.min()) for values in ess.values()) / seconds


def plain_problem(emission, k, n):
    means, transition = cases.chain(k)
    data = {"n": n, "k": k, "y": cases.series(k, n, emission)}
    data |= {"emission": cases.EMISSIONS.index(emission), "nu": cases.NU}
    return compiled("hmm"), data, {"rows": transition, "mu": means, "sigma": np.ones(k)}


def gradient(emission, k, n):
    """Tiny steps make every trajectory run to its full depth, so gradients are all that costs."""
    depth = 8 if n * k < 10_000 else 5
    options = {"adapt_engaged": False, "step_size": 1e-7, "max_treedepth": depth}
    fit, seconds = run(
        *plain_problem(emission, k, n),
        iter_warmup=0,
        iter_sampling=max(1, 100_000 // (n * k)),
        **options,
    )
    return seconds / (fit.method_variables()["n_leapfrog__"] + 1).sum()


def sampling(k, n):
    """The better of a diagonal and a dense metric."""
    options = {"iter_warmup": cases.DRAWS // 2, "iter_sampling": cases.DRAWS}
    problem = plain_problem("normal", k, n)
    return max(effective_per_second(*problem, metric=m, **options) for m in ("diag_e", "dense_e"))


if __name__ == "__main__":
    measure, grid = {
        "gradient": (gradient, cases.GRADIENT_GRID),
        "sampling": (sampling, cases.SAMPLING_CASES),
    }[sys.argv[1]]
    print(json.dumps([measure(*case) for case in grid]))
