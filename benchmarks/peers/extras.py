"""The time per gradient of pymc-extras' marginalised Markov chain."""

import json
import warnings

import numpy as np
import pymc as pm
import pymc_extras as pmx

from benchmarks import speed_cases as cases
from benchmarks.pymc_model import family, priors, seconds_per_gradient

warnings.simplefilter("ignore")


def gradient(emission, k, n):
    with pm.Model() as model:
        P, mu, sigma = priors(k)
        first = pm.Categorical.dist(np.full(k, 1 / k))
        states = pmx.distributions.DiscreteMarkovChain("states", P=P, init_dist=first, shape=n)
        distribution, arguments = family(emission, mu[states], sigma[states])
        distribution("y", **arguments, observed=cases.series(k, n, emission))
    return seconds_per_gradient(pmx.marginalize(model, ["states"]), k)


if __name__ == "__main__":
    print(json.dumps([gradient(*case) for case in cases.GRADIENT_GRID]))
