import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import pymc_hmm_overfit as ph
from tests.helpers import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning")


def enumerated_evidence(y, order, log_marginal):
    """Sum, over all paths, the closed forms that hold given the path."""
    prior, terms = ph.sticky_concentration(order), []
    for path in map(np.array, itertools.product(range(order), repeat=len(y))):
        moves = np.zeros((order, order))
        np.add.at(moves, (path[:-1], path[1:]), 1)
        rows = gammaln(prior.sum(1)) - gammaln((prior + moves).sum(1))
        chain = (gammaln(prior + moves) - gammaln(prior)).sum() + rows.sum() - np.log(order)
        terms.append(chain + sum(log_marginal(tuple(y[path == j])) for j in range(order)))
    return logsumexp(terms)


def poisson_marginal(y, shape=2, rate=0.25):
    posterior = gammaln(shape + sum(y)) - (shape + sum(y)) * np.log(rate + len(y))
    return posterior + shape * np.log(rate) - gammaln(shape) - gammaln(np.add(y, 1)).sum()


def binomial_marginal(y):
    p = (np.arange(400) + 0.5) / 400
    return logsumexp(stats.binom.logpmf(np.array(y)[:, None], 25, p).sum(axis=0), b=1 / 400)


@pytest.mark.parametrize(
    ("emission", "options", "log_marginal"),
    [
        ("poisson", {"priors": {"mu_shape": 2, "mu_rate": 0.25}}, poisson_marginal),
        ("binomial", {"trials": 25}, binomial_marginal),
    ],
)
def test_the_evidence_is_the_sum_over_all_paths(emission, options, log_marginal):
    y = np.array([1, 2, 9, 11, 24, 0])
    found = ph.order_posterior(
        quick_fit(y, emission, max_states=3, draws=10, **options), "evidence"
    )
    expected = np.array([enumerated_evidence(y, order, log_marginal) for order in (1, 2, 3)])
    assert (found["mcse"] < 0.1).all()
    assert (abs(found["log_evidence"] - expected) < 4 * found["mcse"] + 0.02).all()
    np.testing.assert_allclose(
        found["probability"], np.exp(expected - logsumexp(expected)), atol=0.04
    )


def test_what_cannot_be_tempered_or_is_too_long_is_refused():
    y = np.random.default_rng(0).normal(size=30_000)
    with pytest.raises(ValueError, match="parametric"):
        ph.order_posterior(quick_fit(y[:50], "mixture", max_states=2, draws=10), "evidence")
    with pytest.raises(ValueError, match="limit"):
        ph.order_posterior(quick_fit(y, max_states=2, draws=1, tune=0, thin=1), "evidence")
