"""Multivariate normal emissions with formulas and lags, against least squares and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.fitting.request import read_request
from tests.helpers import quick_fit

COV = np.array([[1, 1.6], [1.6, 4]])
PHI = np.array([0.7, 0.3])


def series(size=400, gap=0.0):
    rng = np.random.default_rng(0)
    x, errors = rng.normal(size=size), rng.multivariate_normal([0, 0], COV, size)
    for t in range(1, size):
        errors[t] += PHI * errors[t - 1]
    y = errors + np.outer(x, [2, -1]) + gap * (np.arange(size) // 25 % 2)[:, None]
    return pd.DataFrame(y, columns=["a", "b"]).assign(x=x)


def fitted(frame, family, **options):
    """Return the emission of one state, its fit, and the log evidence that this implies."""
    emission = read_request(frame, 1, emission=family, **options)[1].emission
    weights = np.ones((1, len(frame), 1))
    theta = emission.guess(weights)
    for _ in range(30):
        theta, by_state, common = emission.refit(theta, weights)
    return emission, theta, (emission.table(theta).sum() + by_state + common).item()


def test_the_fit_and_its_evidence_against_least_squares():
    frame = series()
    emission, theta, found = fitted(frame, "mvnormal", formula="y ~ x")
    x, y = (
        np.column_stack([np.ones(len(frame)), stats.zscore(frame["x"])]),
        frame[["a", "b"]].values,
    )
    coefficients, prior = np.linalg.lstsq(x, y)[0], emission.settings
    np.testing.assert_allclose(theta[0, :4, 0], coefficients.T.ravel(), atol=0.02)
    np.testing.assert_allclose(emission.residuals(theta), y - x @ coefficients, atol=0.06)

    # Chib's identity, in which the coefficients' prior is as good as flat.
    errors, scale = y - x @ coefficients, np.diag(prior["cov_scale"])
    cov = errors.T @ errors / len(y)
    expected = (
        stats.multivariate_normal(cov=cov).logpdf(errors).sum()
        + stats.invwishart(prior["cov_df"], scale).logpdf(cov)
        - stats.invwishart(prior["cov_df"] + len(y) - 2, scale + errors.T @ errors).logpdf(cov)
        - stats.multivariate_normal(cov=np.kron(cov, np.linalg.inv(x.T @ x))).logpdf(np.zeros(4))
    )
    for name, (level, slope) in zip("ab", coefficients.T, strict=True):
        expected += stats.norm.logpdf(level, prior[f"{name}_mu_mean"], prior[f"{name}_mu_sd"])
        expected += stats.norm.logpdf(slope, 0, prior[f"{name}_mu_effect_sd"])
    assert found == pytest.approx(expected, abs=0.2)


@pytest.fixture(scope="module")
def idata():
    frame = series(gap=8.0)
    frame.loc[5::17, "b"] = np.nan
    options = {"formula": "y ~ x", "autoregression": 1, "shared": ["x", "phi"]}
    return quick_fit(frame, "mvnormal", n_states=2, thin=1, **options)


def test_the_posterior_holds_the_truth(idata):
    truth = {"a_mu_x": 2, "b_mu_x": -1, "a_phi": 0.7, "b_phi": 0.3, "cov": COV}
    for name, value in (truth | {"a_mu_Intercept": [0, 8], "b_mu_Intercept": [0, 8]}).items():
        draws = idata.posterior[name].values
        assert (abs(draws.mean((0, 1)) - value) < 3.5 * draws.std((0, 1))).all(), name


def test_pseudo_residuals_are_white(idata):
    for residuals in ph.pseudo_residuals(idata, random_seed=1).values.T:
        residuals = residuals[~np.isnan(residuals)]
        assert stats.kstest(residuals, "norm").pvalue > 0.01
        assert abs(np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) < 0.15


def test_emitted_values_follow_the_lag_the_covariate_and_the_covariance():
    frame = series()
    emission, theta, _ = fitted(frame, "mvnormal", formula="y ~ x", autoregression=1)
    values = {name: x[0, 0] for name, (_, x) in emission.variables(theta).items()}
    level, slope, phi = (
        np.ravel([values[f"{c}_{name}"] for c in "ab"]) for name in ("mu_Intercept", "mu_x", "phi")
    )
    past = np.tile([[10.0, -10.0], [np.nan, np.nan]], (20_000, 1, 1))
    windows = emission.data.continued(0, past, 1, pd.DataFrame({"x": [3.0]}))
    drawn = emission.emit(np.random.default_rng(0), theta.repeat(len(past), 0), windows)[:, 0]
    deviation = past[0, 0] - level - slope * frame["x"].iloc[-1]
    np.testing.assert_allclose(drawn.mean(0), level + 3 * slope + phi * deviation, atol=0.05)
    np.testing.assert_allclose(np.cov(drawn.T), values["cov"], rtol=0.05)
