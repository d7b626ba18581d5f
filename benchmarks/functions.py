"""The time and peak memory of every public function, beside the fit that it describes.

One case runs as `python -m benchmarks.functions STEPS STATES SEQUENCES`.
"""

import json
import sys
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pymc_hmm_overfit as ph
from benchmarks import speed_cases as cases
from benchmarks.common import ask_new_process, peak_megabytes, timed

CASES = [(n, k, 1) for n in (100, 10_000, 1_000_000) for k in (2, 6, 20)] + [(20_000, 6, 1000)]
MOST_CELLS_TO_MERGE = 3e6  # beyond this, merging takes minutes; the `size` part times it once

EVERY_DRAW = {
    "relabel": ph.relabel,
    "state_probabilities": ph.state_probabilities,
    "sample_states": ph.sample_states,
    "viterbi": ph.viterbi,
    "dwell_times": ph.dwell_times,
    "mixing_rate": ph.mixing_rate,
    "forecast": partial(ph.forecast, steps=10),
    "compute_log_likelihood": ph.compute_log_likelihood,
    "marginal_risk": ph.marginal_risk,
    "emission_density": ph.emission_density,
    "pseudo_residuals": ph.pseudo_residuals,
    "check_assumptions": ph.check_assumptions,
    "summary": ph.summary,
}
NEED_COVARIATES = {"plot_effects", "plot_track"}
PICTURES = {
    n: getattr(ph, n) for n in ph.__all__ if n.startswith("plot_") and n not in NEED_COVARIATES
}


def draws_for(n, k):
    """The default, unless the case would take minutes."""
    return 1000 if n * k <= 60_000 else 200 if n < 1_000_000 else 4


def users_model(y, k, lengths):
    """An emission that is no built-in family, so that everything goes through PyTensor."""
    with pm.Model() as model:
        P = pm.Dirichlet("transition", np.ones((k, k)))
        mu, sigma = pm.Normal("mu", 0, 50, shape=k), pm.HalfNormal("sigma", 5, shape=k)
        emission = pm.StudentT.dist(30, mu=mu, sigma=sigma)
        ph.HiddenMarkov("y", P, emission, lengths=lengths, observed=y)
    return model


class Record(list):
    def measure(self, route, name, function, *arguments, **options):
        peak_megabytes()
        result, seconds = timed(function, *arguments, **options)
        self.append({"route": route, "name": name, "seconds": seconds, "MB": peak_megabytes()})
        plt.close("all")
        return result


def through_fit(measure, y, k, lengths, draws):
    options = {"draws": draws, "tune": max(draws // 2, 12), "random_seed": 1, "progressbar": False}
    options |= {} if draws == 1000 else {"thin": 1}
    fit = partial(ph.fit, y, emission="normal", lengths=lengths, **options)
    idata, cells = measure("fit", fit, n_states=k), len(y) * k
    for name, function in EVERY_DRAW.items():
        if name != "summary" or cells < MOST_CELLS_TO_MERGE:
            measure(name, function, idata)
    if cells < MOST_CELLS_TO_MERGE:
        overfitted = measure("fit(max_states)", fit, max_states=k)
        order = measure("order_posterior", ph.order_posterior, overfitted)
        measure("reduce", ph.reduce, overfitted, **options)
        for name, function in PICTURES.items():
            measure(name, function, order if name == "plot_order" else idata)
    return idata


def through_a_model(measure, idata, y, k, lengths):
    model = measure("HiddenMarkov", users_model, y, k, lengths)
    point = np.concatenate([*map(np.ravel, model.initial_point().values())])

    def compile_gradient():
        function = model.logp_dlogp_function(ravel_inputs=True)
        function.set_extra_values({})
        function(point)
        return function

    measure("one gradient", measure("compile", compile_gradient), point)
    for name, function in (EVERY_DRAW | {"order_posterior": ph.order_posterior}).items():
        if name not in {"summary", "order_posterior"} or len(y) * k < MOST_CELLS_TO_MERGE / 30:
            measure(name, function, idata, model=model)


def functions():
    """Seconds and peak megabytes, by steps, states, sequences and draws per chain."""
    tables = {
        (*case, draws_for(*case[:2])): pd.DataFrame(ask_new_process("-m", __name__, *case))
        for case in CASES
    }
    table = pd.concat({case: t.set_index(["route", "name"]) for case, t in tables.items()}, axis=1)
    return pd.concat({unit: table.xs(unit, axis=1, level=4) for unit in ("seconds", "MB")}).round(2)


if __name__ == "__main__":
    n, k, sequences = map(int, sys.argv[1:])
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    through_fit(partial(Record().measure, "loading"), cases.series(k, 60), k, None, draws=4)
    record, data = Record(), (cases.series(k, n), k, [n // sequences] * sequences)
    idata = through_fit(partial(record.measure, "fit"), *data, draws_for(n, k))
    through_a_model(partial(record.measure, "model"), idata, *data)
    print(json.dumps(record))
