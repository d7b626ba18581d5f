"""The log Occam factors of ``refit``, against marginal likelihoods found by other means."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from pymc_hmm_overfit.fitting.request import read_request
from pymc_hmm_overfit.kernels.newton import log_priors
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.parts.categorical import _STRENGTHS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(y, family, **options):
    """Return the emission of one state, its fit, and the log evidence that this implies."""
    emission = read_request(y, 1, emission=family, **options)[1].emission
    weights = np.ones((1, len(y), 1))
    theta = emission.guess(weights)
    for _ in range(50):
        theta, by_state, common = emission.refit(theta, weights)
    return emission, theta[0, :, 0], (emission.table(theta).sum() + by_state + common).item()


def by_quadrature(log_joint, centre, half_widths, n_nodes=31):
    axes = [np.linspace(c - h, c + h, n_nodes) for c, h in zip(centre, half_widths, strict=True)]
    volume = np.prod([axis[1] - axis[0] for axis in axes])
    return logsumexp(log_joint(*(x.ravel() for x in np.meshgrid(*axes))), b=volume)


def test_poisson_by_quadrature(rng):
    y = rng.poisson(4, size=30)
    emission, _, found = fitted(y, "poisson")
    prior = stats.gamma(emission.settings["mu_shape"], scale=1 / emission.settings["mu_rate"])

    def log_joint(rate):
        return prior.logpdf(rate) + stats.poisson(rate).logpmf(y[:, None]).sum(axis=0)

    assert found == pytest.approx(by_quadrature(log_joint, [4], [3], 200))


def test_categorical_by_the_chain_rule(rng):
    y = rng.integers(3, size=30)
    by_strength = sum(
        np.log((_STRENGTHS + (y[:t] == y[t]).sum()) / (3 * _STRENGTHS + t)) for t in range(30)
    )
    expected = logsumexp(by_strength, b=1 / len(_STRENGTHS))
    assert fitted(y, "categorical")[2] == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_normal_by_averaging_over_the_prior(rng, sigma):
    y = rng.normal(5, 2, size=40)
    emission, _, found = fitted(y, "normal", priors={"sigma": sigma})
    prior = emission.settings
    mu = rng.normal(prior["mu_mean"], prior["mu_sd"], size=200_000)
    variance = prior["variance_scale"] / rng.gamma(prior["variance_shape"], size=len(mu))
    fits = stats.norm(mu, sigma or variance**0.5).logpdf(y[:, None]).sum(axis=0)
    assert found == pytest.approx(logsumexp(fits, b=1 / len(mu)), abs=0.08)


def test_mvnormal_by_averaging_over_the_prior(rng):
    y, size = rng.normal(size=(20, 2)) @ [[1, 0.5], [0, 2]], 400_000
    emission, _, found = fitted(y, "mvnormal")
    prior = emission.prior
    precision = stats.wishart(prior.cov_df, np.diag(1 / prior.cov_scale)).rvs(size, rng)
    errors = y[:, None] - rng.normal(prior.mu_mean, prior.mu_sd, size=(size, 2))
    squares = np.einsum("tda,dab,tdb->d", errors, precision, errors, optimize=True)
    fits = 10 * np.linalg.slogdet(precision)[1] - squares / 2 - 20 * np.log(2 * np.pi)
    assert found == pytest.approx(logsumexp(fits, b=1 / size), abs=0.3)


def test_mvnormal_recovers_channels_that_are_missing_at_random(rng):
    cov = np.array([[1, 0.8], [0.8, 1]])
    y = rng.multivariate_normal([0, 0], cov, size=20_000)
    y[y[:, 0] > 0.5, 1] = np.nan
    np.testing.assert_allclose(fitted(y, "mvnormal")[1], [0, 0, *cov.flat], atol=0.04)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        ("student_t", (5, 2, 3)),
        ("skew_t", (5, 2, 1.5, 3)),
        ("gamma", (5, 2)),
        ("lognormal", (5, 2)),
        ("beta", (0.3, 6)),
        ("vonmises", (3.1, 2)),
        ("wrapped_cauchy", (3.1, 0.6)),
        ("negative_binomial", (5, 2)),
        ("zero_inflated_poisson", (5, 0.7)),
        ("zero_inflated_negative_binomial", (9, 3, 0.7)),
        ("bernoulli", (0.3,)),
    ],
)
def test_laplaces_factor_by_importance_sampling(rng, family, parameters):
    law = LAWS[family]
    givens = dict.fromkeys(law.givens, 0.0)
    truth = {name: np.full(100, x) for name, x in zip(law.links, parameters, strict=True)}
    y = law.simulate(rng, **truth, **givens)
    emission, mode, found = fitted(y, family)

    def log_joint(x):
        values = {k: link.inverse(x[:, i]) for i, (k, link) in enumerate(law.links.items())}
        log_prior = log_priors(np.ascontiguousarray(x.T[None]), emission.layout.priors)[0]
        return log_prior.sum(axis=0) + law.log_density(y[:, None], **values, **givens).sum(axis=0)

    proposal = stats.multivariate_t(mode, 0.1 * np.eye(len(mode)), df=10)
    for _ in range(3):
        x = proposal.rvs(8000, rng).reshape(-1, len(mode))
        log_weights = log_joint(x) - proposal.logpdf(x)
        spread = np.cov(x.T, aweights=softmax(log_weights))
        proposal = stats.multivariate_t(softmax(log_weights) @ x, 1.5 * spread, df=10)
    assert found == pytest.approx(logsumexp(log_weights, b=1 / len(x)), abs=0.15)


def test_a_slope_by_quadrature(rng):
    x = rng.normal(50, 10, size=80)
    y = rng.poisson(np.exp(x / 25))
    emission, mode, found = fitted(pd.DataFrame({"y": y, "x": x}), "poisson", formula="y ~ x")
    prior = stats.gamma(emission.settings["mu_shape"], scale=1 / emission.settings["mu_rate"])

    def log_joint(level, slope):
        fits = stats.poisson(np.exp(level + slope * stats.zscore(x)[:, None])).logpmf(y[:, None])
        return prior.logpdf(np.exp(level)) + level + stats.norm.logpdf(slope) + fits.sum(axis=0)

    assert found == pytest.approx(by_quadrature(log_joint, mode, [0.3, 0.3]), abs=0.03)


def test_random_levels_against_their_exact_integral(rng):
    y = rng.normal(rng.normal(size=(30, 1)), size=(30, 8))
    options = {"formula": "y ~ (1 | individual)", "lengths": [8] * 30, "priors": {"sigma": 1}}
    emission, _, found = fitted(y.ravel(), "normal", **options)
    prior, means = emission.settings, y.mean(axis=1, keepdims=True)
    within = stats.norm.logpdf(y - means).sum() + 15 * np.log(2 * np.pi / 8)

    def log_joint(mu, log_variance):
        variance = np.exp(log_variance)
        return (
            stats.norm(prior["mu_mean"], prior["mu_sd"]).logpdf(mu)
            + stats.invgamma(1, scale=prior["mu_spread"] ** 2).logpdf(variance)
            + log_variance
            + stats.norm(mu, np.sqrt(variance + 1 / 8)).logpdf(means).sum(axis=0)
        )

    assert found == pytest.approx(within + by_quadrature(log_joint, [0, 0], [2, 3], 81), abs=0.3)
