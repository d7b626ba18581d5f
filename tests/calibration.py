"""Simulation-based calibration. No code of the sampler draws the prior or the data."""

from dataclasses import replace

import numpy as np
import pymc as pm
from scipy import stats

from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.parts.pymc_form import pymc_model
from pymc_hmm_overfit.parts.starts import parameters_for
from tests.helpers import INTERPRETED
from tests.parts.cases import hmm_of


def _autoregressive(rng, options, data, truth):
    """Return values and states, step by step from the definition. Those without lags are kept."""
    family, order, y = options["emission"], options["autoregression"], data.values.copy()
    signal = (lambda values: np.log(values + 0.5)) if family == "poisson" else np.asarray
    mu = np.log(truth["mu"]) if family == "poisson" else truth["mu"]
    level = mu.reshape(len(mu), -1) * np.ones((len(y), 1, 1))  # (step, state, channel)
    prefixes = [f"{name}_" for name in options["columns"]] if family == "mvnormal" else [""]
    if "x" in data.covariates:
        x = data.covariates["x"].to_numpy()[:, None]
        for channel, prefix in enumerate(prefixes):
            level[..., channel] = truth[f"{prefix}mu_Intercept"] + truth[f"{prefix}mu_x"] * x
    phi = np.stack([truth[f"{prefix}phi"] * np.ones((len(mu), 1)) for prefix in prefixes], axis=2)
    states = np.zeros(len(y), int)
    for t, age in enumerate(np.concatenate([np.arange(length) for length in data.lengths])):
        s = states[t] = rng.choice(len(mu), p=truth["transition"][states[t - 1]] if age else None)
        if age >= order:
            past = t - np.arange(1, order + 1)
            deviations = np.nan_to_num(signal(y[past]) - level[past, states[past]])
            deviations = np.sin(deviations) if family == "vonmises" else deviations
            if not options.get("carry_over", True):
                deviations[np.cumsum(states[past] != s) > 0] = 0
            location = level[t, s] + (phi[s] * deviations).sum(axis=0)
            match family:
                case "normal":
                    value = rng.normal(location, truth["sigma"][s])
                case "mvnormal":
                    value = rng.multivariate_normal(location, truth["cov"][s])
                case "poisson":
                    value = rng.poisson(np.exp(location.clip(max=30)))
                case "vonmises":
                    value = rng.vonmises(location, truth["kappa"][s])
            y[t] = np.where(np.isnan(y[[t, *past]]).any(axis=0), y[t], value)
    return y, states


def replicates(options, count, rng):
    """Yield a model on simulated data, the true parameters, and other draws from the prior."""
    hmm = hmm_of(options)
    model, data = pymc_model(hmm), hmm.data
    names = [variable.name for variable in model.unobserved_RVs]
    names += ["y"] * ("autoregression" not in options)
    with np.errstate(divide="ignore"):  # SciPy's skew t can be infinite
        draws = pm.draw([model[name] for name in names], count, random_seed=rng, mode=INTERPRETED)
    prior = dict(zip(names, draws, strict=True))
    parameters = hmm.pack(prior)
    for i in range(count):
        if "y" in prior:
            y = np.where(np.isnan(data.values), np.nan, prior["y"][i].reshape(data.values.shape))
        else:
            y, states = _autoregressive(rng, options, data, {k: x[i] for k, x in prior.items()})
            if data.known_states is not None:
                data = replace(data, known_states=np.where(data.known_states < 0, -1, states))
        # A choice that looks at the data alone leaves each posterior as it is.
        if np.nanmax(abs(y)) < 1e7:
            yield hmm.on(data.with_values(y)), parameters.take([i]), parameters


def _after(hmm, parameters, sweeps, rng):
    streams = new_streams(rng, parameters.n_draws)
    for _ in range(sweeps):
        parameters = hmm.update(streams, parameters, hmm.count(parameters, streams))
    return parameters


def _started(hmm, parameters, rng):
    """Start as ``fit`` does, from a fit to a path: here, one that any parameters give."""
    weights = hmm.count(parameters, streams := new_streams(rng, parameters.n_draws)).weights
    return parameters_for(streams, hmm, hmm.by_state(weights).argmax(axis=2))


def _statistics(hmm, *batches):
    """Return the largest and the last entry of each variable, and the log-likelihood, by draw."""
    parameters = type(batches[0]).joined(batches)
    found = {"log-likelihood": hmm.passes(parameters).log_likelihoods()}
    for name, (_, values) in hmm.variables(parameters).items():
        flat = values.reshape(len(values), -1)
        found |= {f"largest {name}": flat.max(axis=1), name: flat[:, -min(2, flat.shape[1])]}
    return found


def _by_statistic(rows):
    stacked = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {name: values for name, values in stacked.items() if np.ptp(values) > 1e-12}


def drifts(options, count, sweeps, seed=0):
    """Return z-scores of the change in each statistic's level and spread, and how often it moved.

    Chains start at the truth, which is an exact posterior draw. So however slowly they mix, a
    sampler that keeps the posterior leaves the law of every statistic as it was.
    """
    rng, scores, moved = np.random.default_rng(seed), {}, {}
    rows = [
        _statistics(hmm, truth, _after(hmm, truth.take([0] * 4), sweeps, rng))
        for hmm, truth, _ in replicates(options, count, rng)
    ]
    for name, values in _by_statistic(rows).items():
        levels = stats.rankdata(values).reshape(values.shape) / values.size - 0.5
        for kind, x in {"level": levels, "spread": abs(levels)}.items():
            change = x[:, 1:].mean(axis=1) - x[:, 0]
            scores[f"{kind} of {name}"] = change.mean() / stats.sem(change)
        moved[name] = (values[:, 1:] != values[:, :1]).mean()
    return scores, moved


def ranks(options, count, sweeps, n_chains=7, seed=0):
    """Return the truth's rank among the ends of chains that know nothing of it, within (0, 1)."""
    rng = np.random.default_rng(seed)
    rows = []
    for hmm, truth, prior in replicates(options, count, rng):
        starts = _started(hmm, prior.take(rng.choice(count, n_chains)), rng)
        rows.append(_statistics(hmm, truth, _after(hmm, starts, sweeps, rng)))
    return {
        name: ((x[:, 1:] < x[:, :1]).sum(axis=1) + rng.random(len(x))) / (n_chains + 1)
        for name, x in _by_statistic(rows).items()
    }
