"""Every law, in each of its forms, against SciPy and against its own density."""

import ctypes
import itertools
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

from pymc_hmm_overfit.kernels.tracing import CHUNK, compiled
from pymc_hmm_overfit.laws import LAWS
from pymc_hmm_overfit.laws.extended import WithMasses, WithOutliers
from pymc_hmm_overfit.parts.regression import on_links_scale
from tests import oracles
from tests.helpers import INTERPRETED


class Case(NamedTuple):
    law: Any
    parameters: dict
    density: Any
    givens: dict = {}  # noqa: RUF012

    def call(self, method, *first):
        terms = self.law.data_terms(*first) if method == "log_density" else {}
        with np.errstate(divide="ignore", invalid="ignore"):
            return getattr(self.law, method)(*first, **self.parameters, **self.givens, **terms)

    def simulate(self, size):
        parameters = {name: np.full(size, value) for name, value in self.parameters.items()}
        return self.law.simulate(np.random.default_rng(0), **parameters, **self.givens)

    @property
    def ends(self):
        return getattr(self.law, "ends", ())

    @property
    def values(self):
        return np.unique([*self.simulate(30), *self.ends])


def plain(name, reference, resolution=0.0, **parameters):
    law, density = LAWS[name], getattr(reference, "pdf", getattr(reference, "pmf", reference))
    givens = {key: {"resolution": resolution, "trials": 9.0}[key] for key in law.givens}
    return Case(law, parameters, density, givens)


def inflated(inner):
    law = LAWS[f"zero_inflated_{inner.law.name}"]
    return Case(
        law, inner.parameters | {"psi": 0.7}, lambda y: 0.7 * inner.density(y) + 0.3 * (y == 0)
    )


def with_masses(inner, *masses):
    law = WithMasses(inner.law, tuple(end for end, _ in masses))
    extra = dict(zip(law.chances, (0.7, 1 / 3), strict=False))

    def density(y):
        at_ends = [y == end for end, _ in masses]
        return np.select(at_ends, [mass for _, mass in masses], 0.7 * inner.density(y))

    return Case(law, inner.parameters | extra, density, inner.givens)


def stray(inner, broad):
    def density(y):
        return 0.8 * inner.density(y) + 0.2 * broad.density(y)

    law = WithOutliers(inner.law, broad.law, broad.parameters | broad.givens)
    return Case(law, inner.parameters | {"outlier_rate": 0.2}, density, inner.givens)


def beta(mu, nu):
    return stats.beta(mu * nu, (1 - mu) * nu)


def wrapped_cauchy(rho):
    return lambda y: stats.wrapcauchy(rho).pdf((y - 3) % (2 * np.pi))


SKEWED_MODE = -1.5 * np.sqrt(6.5 / (6 * 9))  # Jones and Faddy (2003), for a = 2.5 and b = 4
SHAPE, PRECISION = 1 / (1 / 3 + 1 / 33), 1 / (1 / 7 + 0.01 / 3 / 0.22)
POISSON = plain("poisson", stats.poisson(4), mu=4.0)
SPREAD = plain("negative_binomial", stats.nbinom(2, 1 / 3), mu=4.0, alpha=2.0)
CASES = {
    case.law.name: case
    for case in [
        plain("normal", stats.norm(1, 2), mu=1.0, sigma=2.0),
        plain("student_t", stats.t(3, 1, 2), mu=1.0, sigma=2.0, nu=3.0),
        plain(
            "skew_t",
            stats.jf_skew_t(2.5, 4, 1 - 2 * SKEWED_MODE, 2),
            mu=1.0,
            sigma=2.0,
            a=2.5,
            b=4.0,
        ),
        plain("gamma", stats.gamma(3, scale=2 / 3), mu=2.0, alpha=3.0),
        plain("lognormal", stats.lognorm(0.5, scale=np.e), mu=1.0, sigma=0.5),
        plain("beta", beta(0.3, 7), mu=0.3, nu=7.0),
        plain("vonmises", stats.vonmises(2, 3), mu=3.0, kappa=2.0),
        plain("wrapped_cauchy", wrapped_cauchy(0.6), mu=3.0, rho=0.6),
        POISSON,
        SPREAD,
        inflated(POISSON),
        inflated(SPREAD),
        plain("bernoulli", stats.bernoulli(0.3), p=0.3),
        plain("binomial", stats.binom(9, 0.3), p=0.3),
    ]
}
CASES |= {
    "rounded gamma": plain("gamma", stats.gamma(SHAPE, scale=2 / SHAPE), 0.5, mu=2.0, alpha=3.0),
    "rounded lognormal": plain("lognormal", stats.lognorm((7 / 12) ** 0.5), 1.0, mu=0.0, sigma=0.5),
    "rounded beta": plain("beta", beta(0.3, PRECISION), 0.1, mu=0.3, nu=7.0),
    "rounded vonmises": plain("vonmises", stats.vonmises(1.2, 3), 1.0, mu=3.0, kappa=2.0),
    "rounded cauchy": plain(
        "wrapped_cauchy", wrapped_cauchy(0.6 / np.e**0.75), 1.0, mu=3.0, rho=0.6
    ),
    "gamma or zero": with_masses(CASES["gamma"], (0.0, 0.3)),
    "lognormal or zero": with_masses(CASES["lognormal"], (0.0, 0.3)),
    "beta or one": with_masses(CASES["beta"], (1.0, 0.3)),
    "real outliers": stray(CASES["normal"], CASES["student_t"]),
    "positive outliers": stray(CASES["lognormal"], CASES["gamma"]),
    "count outliers": stray(CASES["zero_inflated_poisson"], SPREAD),
    "angle outliers": stray(CASES["wrapped_cauchy"], CASES["vonmises"]),
    "beta, ends and outliers": with_masses(
        stray(CASES["beta"], plain("beta", beta(0.5, 2), mu=0.5, nu=2.0)), (0.0, 0.2), (1.0, 0.1)
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_every_law_has_a_case():
    assert set(LAWS) <= set(CASES)


def test_density_against_scipy(case):
    found = case.call("log_density", case.values)
    np.testing.assert_allclose(found, np.log(case.density(case.values)), rtol=1e-10)


def test_cdf_against_the_density(case):
    support = case.law.support
    lower = -np.pi if support.circular else support.lower
    for y in case.values[[0, len(case.values) // 2, -1]]:
        if support.discrete:
            expected = case.density(np.arange(y + 1)).sum()
        else:
            masses = sum(case.density(np.array(end)) for end in case.ends if end <= y)
            expected = masses + integrate.quad(lambda x: case.density(np.array(x)), lower, y)[0]
        assert case.call("cdf", y) == pytest.approx(expected, abs=1e-7)


def assert_drawn_from(case, values):
    points = case.values[:, None]
    error = (values <= points).mean(axis=1) - case.call("cdf", points)[:, 0]
    assert abs(error).max() < 1.95 / np.sqrt(len(values))  # Kolmogorov's bound at 0.1%
    assert not case.law.support.excludes(values).any()


def test_simulate_against_the_cdf(case):
    assert_drawn_from(case, case.simulate(50_000))


def test_the_pymc_form_has_the_density_and_the_draws(case):
    parameters = {k: pm.math.constant(np.full(10_000, v)) for k, v in case.parameters.items()}
    values = np.resize(case.values, 10_000)
    dist = case.law.to_pymc(**parameters, **case.givens)
    with np.errstate(all="ignore"):
        found = pm.logp(dist, values).eval(mode=INTERPRETED)
    np.testing.assert_allclose(found, np.log(case.density(values)), rtol=1e-8)
    assert_drawn_from(case, pm.draw(dist, random_seed=1, mode=INTERPRETED))


@pytest.mark.parametrize(
    ("name", "grid", "locations", "sharpest"),
    [
        ("gamma", np.arange(1, 60), np.linspace(0.1, 9, 200), 1e12),
        ("lognormal", np.arange(1, 60), np.linspace(-2, 2, 200), 1e-12),
        ("beta", np.arange(1, 10) / 10, np.linspace(0.01, 0.99, 200), 1e12),
        ("vonmises", np.arange(8) * np.pi / 4, np.linspace(0, 1, 200), 1e12),
        ("wrapped_cauchy", np.arange(8) * np.pi / 4, np.linspace(0, 1, 200), 1 - 1e-12),
    ],
)
def test_a_state_gains_little_by_sitting_on_one_rounded_value(name, grid, locations, sharpest):
    step = grid[1] - grid[0]
    masses = step * np.exp(LAWS[name].log_density(grid[:, None], locations, sharpest, step))
    assert masses.sum(axis=0).max() < 1.1  # unblurred, it has no bound


def traced(function, inputs, n_slopes):
    """Run the compiled code on inputs (argument, point), and return its rows of output."""
    buffer = np.ones((len(inputs) + (n_slopes + 1) * (n_slopes + 2) // 2, CHUNK))
    buffer[: len(inputs), : inputs.shape[1]] = inputs
    address = compiled(function, (True,) * len(inputs), n_slopes)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(address)(buffer.ctypes.data, CHUNK)
    return buffer[len(inputs) :, : inputs.shape[1]]


@pytest.mark.parametrize("distance", [0.5, 12])
def test_compiled_density_gradient_and_hessian(case, distance):
    """At a distance of 12 on the links' scale, parameters are off by factors up to 160,000."""
    law, rng, size = case.law, np.random.default_rng(0), len(case.law.links)
    y = np.resize(case.values, 200)
    known = {"y": y} | {k: v for k, v in case.givens.items() if v} | law.data_terms(y)
    given, function = (
        np.array(np.broadcast_arrays(*known.values())),
        on_links_scale(law, tuple(known)),
    )
    centre = np.array([[link.forward(case.parameters[name])] for name, link in law.links.items()])
    x = centre + distance * rng.uniform(-1, 1, (size, len(y)))

    def rows_at(shift):
        return traced(function, np.vstack([given, x + shift[:, None]]), size)

    rows = rows_at(np.zeros(size))
    with np.errstate(all="ignore"):
        expected = function(*known.values(), *x)
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(rows[0], expected, rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(traced(function, np.vstack([given, x]), 0)[0], rows[0], 1e-7, 1e-8)
    slopes = oracles.finite_differences(rows_at, np.zeros(size), 1e-5)
    pairs = itertools.combinations_with_replacement(range(size), 2)
    expected = np.array([*slopes[:, 0], *(slopes[i, 1 + j] for i, j in pairs)])
    scale = 1 + abs(rows).max(axis=0)
    np.testing.assert_allclose(
        rows[1:] / scale, expected / scale, atol=1e-7 if distance < 1 else 1e-3
    )


@pytest.mark.parametrize(
    ("name", "y", "reference", "parameters"),
    [
        ("normal", 1e9 + 3, stats.norm(1e9, 1e-3), (1e9, 1e-3)),
        ("student_t", 1e60, stats.t(0.5), (0, 1, 0.5)),
        ("student_t", 2, stats.t(1e7), (0, 1, 1e7)),
        ("gamma", 1e-200, stats.gamma(0.01, scale=100), (1, 0.01)),
        ("gamma", 1e9, stats.gamma(1e8, scale=10), (1e9, 1e8)),
        ("gamma", 1e9 + 1, stats.norm(1e9, 1), (1e9, 1e18)),
        ("lognormal", 1e-200, stats.lognorm(50), (0, 50)),
        ("beta", 1 - 1e-15, beta(0.999, 20), (0.999, 20)),
        ("vonmises", 1e-4, stats.vonmises(1e8), (0, 1e8)),
        ("wrapped_cauchy", 3.0, wrapped_cauchy(0.9999), (3, 0.9999)),
        ("poisson", 1e8, stats.poisson(1e8), (1e8,)),
        ("poisson", 0, stats.poisson(1e-200), (1e-200,)),
        ("negative_binomial", 3, stats.poisson(2), (2, 1e8)),
        ("negative_binomial", 1e9, stats.nbinom(0.01, 1e-10), (1e8, 0.01)),
        ("bernoulli", 1, stats.bernoulli(1e-100), (1e-100,)),
    ],
)
def test_compiled_density_at_extreme_arguments(name, y, reference, parameters):
    law = LAWS[name]
    x = [link.forward(value) for link, value in zip(law.links.values(), parameters, strict=True)]
    rows = traced(on_links_scale(law, ("y",)), np.array([y, *x], float)[:, None], len(x))
    log_density = getattr(reference, "logpdf", getattr(reference, "logpmf", None))
    expected = log_density(y) if log_density else np.log(reference(y))
    assert rows[0, 0] == pytest.approx(expected, rel=1e-6, abs=1e-5)
    assert np.isfinite(rows).all()
