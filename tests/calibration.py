"""Simulation-based calibration: the prior and the data come from the PyMC model itself."""

from dataclasses import replace

import numpy as np
import pymc as pm

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.families.base import log_emissions
from pymc_hmm_overfit.fitting.model import model_for, read_problem
from pymc_hmm_overfit.fitting.samplers.gibbs import GibbsChain, Settings, run_chains
from pymc_hmm_overfit.fitting.samplers.sweeps import target_of
from tests import oracles

N_STEPS, N_DRAWS = 16, 49
FLOORED = ph.TruncatedDirichlet.dist([0.7, 0.7], 0.1)
BASE = {"mu_mean": 1, "mu_sd": 2, "variance_shape": 3, "variance_scale": 2}
CASES = {
    "normal": {"priors": BASE | {"sigma_floor": 0.8}, "initial": "stationary", "lengths": [4] * 4},
    "poisson": {"initial": "estimated", "lengths": [4] * 4},
    "categorical": {"transition_prior": ph.ExponentialSimplex.dist(0.1, 2)},
    "mvnormal": {"priors": {"cov_df": 5, "cov_scale": [4, 9], "sigma_floor": [0.9, 0]}},
    "mixture": {"priors": BASE | {"n_components": 5}, "transition_prior": FLOORED},
    "translated": {"priors": BASE | {"n_components": 5, "gap_sd": 2}, "transition_prior": FLOORED},
    "discrete": {"transition_prior": FLOORED},
}


def _template(emission):
    """Data that only fix the shapes and the remaining hyperparameters."""
    if emission == "mvnormal":
        return np.random.default_rng(0).normal(size=(N_STEPS, 2))
    return (
        np.linspace(0, 3, N_STEPS)
        if emission in {"normal", "mixture", "translated"}
        else np.arange(N_STEPS) % 4
    )


def _statistics(problem, theta, transition):
    """Quantities of (draw, ...) that need no labels; the last depends on the data as well."""
    family, y = problem.family, problem.series.columns
    centres = family.centre(theta.mT)
    variables = family.variables(theta)
    found = {
        name: values.reshape(len(theta), -1).sum(axis=1)
        for name, (_, values) in variables.items()
        if name not in {"p", "weights"}
    }
    if "weights" in variables:
        found["first weight"] = variables["weights"][1][..., 0].reshape(len(theta), -1).sum(axis=1)
    return found | {
        "lowest centre": centres.min(axis=1),
        "highest centre": centres.max(axis=1),
        "persistence": transition.trace(axis1=1, axis2=2),
        "fit": np.array(
            [
                oracles.log_space_forward(table, matrix, [0.5, 0.5])
                for table, matrix in zip(log_emissions(family, theta, y), transition, strict=True)
            ]
        ),
    }


def ranks(emission, replicates, seed=0):
    """The truth's rank among the posterior draws, spread over (0, 1), for each statistic."""
    rng = np.random.default_rng(seed)
    template = read_problem(_template(emission), emission, 2, **CASES[emission])
    model = model_for(template)
    names = [variable.name for variable in model.unobserved_RVs] + ["y"]
    draws = pm.draw(
        [model[name] for name in names], replicates, random_seed=rng, mode="FAST_COMPILE"
    )
    prior = dict(zip(names, draws, strict=True))
    settings = Settings(draws=N_DRAWS, tune=20, thin=25, cores=1, progressbar=False)
    found = []
    for i, true_theta in enumerate(template.family.pack(prior)):
        y = prior["y"][i].astype(float)
        y.flat[::5] = np.nan
        problem = replace(template, series=replace(template.series, values=y))
        trace = run_chains([GibbsChain(target_of(problem), rng, settings)], settings).trace
        theta = np.concatenate([[true_theta], trace.theta[0]])
        transition = np.concatenate([[prior["transition"][i]], trace.transition[0, :, 0]])
        statistics = _statistics(problem, theta, transition)
        found.append([((x[1:] < x[0]).sum() + rng.random()) / len(x) for x in statistics.values()])
    return dict(zip(statistics, np.transpose(found), strict=True))
