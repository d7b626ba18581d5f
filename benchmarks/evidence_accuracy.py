"""Calibration of the exact evidence on series drawn from the prior, and the score beside it."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd

import pymc_hmm_overfit as ph
from benchmarks.common import collect
from benchmarks.flawed_series import follow_varying

SEEDS, N_STEPS, MOST_STATES = range(700_000, 700_120), 50, 3
PRIORS = {"mu_shape": 2, "mu_rate": 0.15}
UNTUNED = {"OCCAM_WEIGHT": 1.0, "TEMPERATURE": 1.0, "MORE_THAN_ONE": 0.0}


def from_the_prior(rng):
    order = int(rng.integers(1, MOST_STATES + 1))
    matrix = np.array([*map(rng.dirichlet, ph.sticky_concentration(order))])
    means = rng.gamma(PRIORS["mu_shape"], 1 / PRIORS["mu_rate"], order)
    return order, rng.poisson(means[follow_varying(rng, np.array([matrix] * N_STEPS))])


def measure(seed):
    order, y = from_the_prior(np.random.default_rng(seed))
    options = {"max_states": MOST_STATES, "priors": PRIORS, "draws": 250, "thin": 1}
    idata = ph.fit(y, emission="poisson", random_seed=1, progressbar=False, **options)

    def probabilities(method):
        return ph.order_posterior(idata, method, adjust=False)["probability"].values.tolist()

    found = {"evidence": probabilities("evidence"), "score": probabilities("merge")}
    with mock.patch.multiple("pymc_hmm_overfit.order.score", **UNTUNED):
        return {"order": order, "score without constants": probabilities("merge")} | found


def judge(stated, exact, orders):
    sure, right = stated.max(axis=1) >= 0.8, stated.argmax(axis=1) + 1 == orders
    return {
        "mean stated": stated.max(axis=1).mean(),
        "share right": right.mean(),
        "at 0.8": sure.sum(),
        "stated at 0.8": stated.max(axis=1)[sure].mean(),
        "right at 0.8": right[sure].mean(),
        "log score": np.log(stated[np.arange(len(orders)), orders - 1]).mean(),
        "distance to the evidence": abs(stated - exact).sum(axis=1).mean() / 2,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ph.ConvergenceWarning)
    warnings.simplefilter("ignore", ph.TooFewStatesWarning)
    rows = collect("evidence", SEEDS, measure)
    orders, exact = rows.pop("order").to_numpy(), np.stack(rows["evidence"])
    print(
        pd.DataFrame({name: judge(np.stack(rows[name]), exact, orders) for name in rows}).round(3)
    )
