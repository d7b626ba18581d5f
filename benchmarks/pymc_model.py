"""The priors and the timing that our model and that of pymc-extras share."""

import numpy as np
import pymc as pm

from benchmarks import speed_cases as cases
from benchmarks.common import seconds_per_call


def priors(k):
    P = pm.Dirichlet("P", np.ones((k, k)))
    mu = pm.Normal("mu", 0, 50, shape=k, transform=pm.distributions.transforms.ordered)
    return P, mu, pm.HalfNormal("sigma", 5, shape=k)


def family(emission, mu, sigma):
    """The distribution, and its arguments."""
    return {
        "normal": (pm.Normal, {"mu": mu, "sigma": sigma}),
        "poisson": (pm.Poisson, {"mu": mu}),
        "student": (pm.StudentT, {"nu": cases.NU, "mu": mu, "sigma": sigma}),
    }[emission]


def true_point(k):
    """The true parameters, on the scale that samplers use."""
    means, transition = cases.chain(k)
    logs = np.log(transition)
    return {
        "P_simplex__": (logs - logs.mean(axis=1, keepdims=True))[:, :-1],
        "mu_ordered__": np.append(means[0], np.log(np.diff(means))),
        "sigma_log__": np.zeros(k),
    }


def seconds_per_gradient(model, k):
    start = true_point(k)
    point = np.concatenate([np.ravel(start[variable.name]) for variable in model.value_vars])
    function = model.logp_dlogp_function(ravel_inputs=True, initial_point=start)
    function.set_extra_values({})
    return seconds_per_call(lambda: function(point), 0.5)
