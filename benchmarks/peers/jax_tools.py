"""dynamax's time per gradient and per decoding, and NumPyro on the truncated mixture model."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from dynamax import hidden_markov_model as hmm
from jax.scipy.stats import norm
from numpyro import distributions as dist

from benchmarks import speed_cases as cases
from benchmarks.common import seconds_per_call

jax.config.update("jax_enable_x64", True)


def timed(function, *arguments):
    compiled, arguments = jax.jit(function), jax.device_put(arguments)
    return seconds_per_call(lambda: jax.block_until_ready(compiled(*arguments)), 0.5)


def log_emissions(emission, y, mu, sigma):
    """Without the terms that hold no parameter."""
    if emission == "poisson":
        return y * jnp.log(mu) - mu
    squares = ((y - mu) / sigma) ** 2
    if emission == "student":
        squares = (cases.NU + 1) * jnp.log1p(squares / cases.NU)
    return -squares / 2 - jnp.log(sigma)


def gradient(emission, k, n):
    def log_density(parameters, y):
        logits, mu, log_sigma = parameters
        table = log_emissions(emission, y[:, None], mu, jnp.exp(log_sigma))
        return hmm.hmm_filter(jnp.full(k, 1 / k), jax.nn.softmax(logits), table).marginal_loglik

    means, transition = cases.chain(k)
    parameters = np.log(transition), means, np.zeros(k)
    return timed(jax.value_and_grad(log_density), parameters, 1.0 * cases.series(k, n, emission))


def decoding(k, n):
    tasks = {
        "smoothing": lambda *model: hmm.hmm_smoother(*model).smoothed_probs,
        "Viterbi": hmm.hmm_posterior_mode,
        "scoring": lambda *model: hmm.hmm_filter(*model).marginal_loglik,
        "path sampling": lambda *model: hmm.hmm_posterior_sample(jax.random.key(0), *model)[1],
    }
    return {
        name: timed(
            lambda mu, P, y, task=task: task(jnp.full(k, 1 / k), P, norm.logpdf(y[:, None], mu)),
            *cases.chain(k),
            cases.series(k, n),
        )
        for name, task in tasks.items()
    }


def mixture(prior, draws):
    """A minute of NUTS, without compiling, and without the floor on the transitions."""
    (k, n), size = cases.MIXTURE_CASE, int(prior["n_components"])
    y = jnp.asarray(cases.series(k, n, "gamma"))

    def model():
        P = numpyro.sample("P", dist.Dirichlet(0.5 + 1.5 * jnp.eye(k)))
        alpha = numpyro.sample(
            "alpha",
            dist.Gamma(prior["concentration_shape"], prior["concentration_rate"]).expand([k]),
        )
        left = jnp.log1p(
            -numpyro.sample("cuts", dist.Beta(jnp.ones((k, size - 1)), alpha[:, None]))
        )
        log_weights = jnp.pad(jnp.log(-jnp.expm1(left)), [(0, 0), (0, 1)]) + jnp.pad(
            left.cumsum(1), [(0, 0), (1, 0)]
        )
        mu = numpyro.sample("mu", dist.Normal(prior["mu_mean"], prior["mu_sd"]).expand([k, size]))
        variance = numpyro.sample(
            "variance",
            dist.InverseGamma(prior["variance_shape"], prior["variance_scale"]).expand([k, size]),
        )
        table = jax.nn.logsumexp(
            log_weights + norm.logpdf(y[:, None, None], mu, variance**0.5), axis=-1
        )
        numpyro.factor("y", hmm.hmm_filter(jnp.full(k, 1 / k), P, table).marginal_loglik)

    means, transition = cases.chain(k)
    start = {
        "P": transition,
        "alpha": np.ones(k),
        "cuts": np.full((k, size - 1), 0.5),
        "mu": means[:, None] + np.random.default_rng(0).normal(0, 0.5, (k, size)),
        "variance": np.full((k, size), 0.5),
    }
    kernel = numpyro.infer.NUTS(model, init_strategy=numpyro.infer.init_to_value(values=start))
    state = kernel.init(jax.random.key(0), draws, model_args=(), model_kwargs={})
    step, steps, seconds = jax.jit(lambda state: kernel.sample(state, (), {})), [], []
    jax.block_until_ready(step(state))
    while sum(seconds) < 60 and len(steps) < draws:
        began = time.perf_counter()
        state = jax.block_until_ready(step(state))
        seconds.append(time.perf_counter() - began)
        steps.append(int(state.num_steps))
    return {"iterations": len(steps), "seconds": sum(seconds), "gradients": sum(steps)}


if __name__ == "__main__":
    if sys.argv[1] == "mixture":
        print(json.dumps(mixture(json.loads(sys.argv[2]), cases.DRAWS)))
    else:
        measure, grid = {
            "gradient": (gradient, cases.GRADIENT_GRID),
            "decoding": (decoding, cases.DECODING_CASES),
        }[sys.argv[1]]
        print(json.dumps([measure(*case) for case in grid]))
