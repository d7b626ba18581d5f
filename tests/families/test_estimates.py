"""The log Occam factors against marginal likelihoods found by other means."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from pymc_hmm_overfit.families import family_for
from pymc_hmm_overfit.families.base import log_emissions
from pymc_hmm_overfit.series import read_series

RNG = np.random.default_rng(0)


def log_evidence(emission, y, priors=None):
    series = read_series(y, multivariate=emission == "mvnormal")
    family = family_for(emission, series, priors)
    theta = family.start(1)
    for _ in range(200):
        theta, log_occam = family.estimate(theta, series.columns, np.ones((len(y), 1)))
    return family, theta[:, 0], log_emissions(family, theta, series.columns).sum() + log_occam


def test_poisson_by_quadrature():
    y = RNG.poisson(4, size=30)
    family, _, found = log_evidence("poisson", y)
    rates = np.linspace(0.001, 12, 12000)
    prior = stats.gamma(family.mu_shape, scale=1 / family.mu_rate).logpdf(rates)
    assert found == pytest.approx(
        logsumexp(prior + stats.poisson(rates).logpmf(y[:, None]).sum(0), b=0.001)
    )


def test_categorical_by_the_chain_rule():
    y = RNG.integers(3, size=30)
    expected = sum(np.log((1 + (y[:t] == y[t]).sum()) / (3 + t)) for t in range(30))
    assert log_evidence("categorical", y)[2] == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_normal_by_averaging_over_the_prior(sigma):
    y = RNG.normal(5, 2, size=40)
    family, _, found = log_evidence("normal", y, {"sigma": sigma})
    mu = RNG.normal(family.mu_mean, family.mu_sd, size=400_000)
    variance = family.variance_scale / RNG.gamma(family.variance_shape, size=len(mu))
    fits = stats.norm(mu, sigma or variance**0.5).logpdf(y[:, None]).sum(axis=0)
    assert found == pytest.approx(logsumexp(fits, b=1 / len(mu)), abs=0.06)


def test_mvnormal_by_averaging_over_the_prior():
    y = RNG.normal(size=(20, 2)) @ [[1, 0.5], [0, 2]]
    family, _, found = log_evidence("mvnormal", y)
    size = 400_000
    precision = stats.wishart(family.cov_df, np.diag(1 / family.cov_scale)).rvs(size, RNG)
    errors = y[:, None] - RNG.normal(family.mu_mean, family.mu_sd, size=(size, 2))
    squares = np.einsum("tda,dab,tdb->d", errors, precision, errors, optimize=True)
    fits = 10 * np.linalg.slogdet(precision)[1] - squares / 2 - 20 * np.log(2 * np.pi)
    assert found == pytest.approx(logsumexp(fits, b=1 / size), abs=0.3)


def test_mvnormal_recovers_channels_that_are_missing_at_random():
    cov = np.array([[1, 0.8], [0.8, 1]])
    y = RNG.multivariate_normal([0, 0], cov, size=4000)
    y[y[:, 0] > 0.5, 1] = np.nan
    np.testing.assert_allclose(log_evidence("mvnormal", y)[1], [0, 0, *cov.flat], atol=0.07)
