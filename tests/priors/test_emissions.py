import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import best_order, quick_fit

COUNTS = [0, 0, 1, 3, 3, 7, 10**9]
Y, STATES = oracles.normal_series(0, [0, 4], 150)


def test_the_discrete_law_covers_unseen_counts_and_matches_its_draws():
    with pm.Model() as model:
        emission = ph.discrete_emission(COUNTS, 2)
    assert model.coords["value"] == (0, 1, 3, 7, 10**9, -1)
    at = {model["p"]: np.array([[0.1, 0.1, 0.1, 0.1, 0.1, 0.5]] * 2)}
    values = np.arange(-1, 12)[:, None]
    masses = np.exp(pm.logp(emission, values, warn_rvs=False).eval(at, mode="FAST_COMPILE"))[:, 0]
    cdf = np.exp(pm.logcdf(emission, values[1:], warn_rvs=False).eval(at, mode="FAST_COMPILE"))[
        :, 0
    ]
    assert masses[0] == 0
    assert (masses[1:] > 0).all()
    np.testing.assert_allclose(cdf, masses[1:].cumsum())
    with model:
        ph.HiddenMarkov("y", np.eye(2), emission, shape=20_000)
    drawn = pm.draw(pm.do(model, at)["y"], random_seed=1)
    counts = np.bincount(drawn.clip(max=12))
    assert stats.chisquare(counts, len(drawn) * np.append(masses[1:], 1 - cdf[-1])).pvalue > 1e-3


def test_one_huge_count_costs_one_cell():
    idata = quick_fit(COUNTS, "discrete", n_states=2)
    assert idata.posterior.sizes["value"] == 6
    assert (ph.emission_density(idata, [2, 10**6])["mean"] > 0).all()


@pytest.mark.parametrize("name", ["mixture", "translated", "discrete"])
def test_the_pieces_give_a_users_model_the_answers_of_fit(name):
    y = np.random.default_rng(0).poisson(1 + 9 * STATES) if name == "discrete" else Y
    idata = quick_fit(y, name, max_states=4, draws=20)
    with pm.Model() as model:
        P = ph.TruncatedDirichlet("transition", np.ones((4, 4)), 1e-5)
        ph.HiddenMarkov("y", P, getattr(ph, f"{name}_emission")(y, 4), observed=y)
    assert best_order(idata, model=model) == 2
    np.testing.assert_allclose(
        ph.pseudo_residuals(idata, model=model, random_seed=1),
        ph.pseudo_residuals(idata, random_seed=1),
        atol=1e-6,
    )
    assert np.isfinite(model.compile_dlogp(mode="FAST_COMPILE")(model.initial_point())).all()


def test_a_name_keeps_two_emissions_apart():
    with pm.Model() as model:
        ph.Channels(ph.mixture_emission(Y, 2, name="a"), ph.translated_emission(Y, 2, name="b"))
    assert {"a::mu", "b::mu", "b::shift"} <= set(model.named_vars)


@pytest.mark.parametrize(("name", "prefix"), [("", "outer::"), ("a", "outer::a::")])
def test_a_named_model_prefixes_the_variables_once(name, prefix):
    with pm.Model(name="outer") as model:
        ph.HiddenMarkov("y", np.eye(2), ph.mixture_emission(Y, 2, name=name), observed=Y)
    assert {f"{prefix}mu", "outer::y"} <= set(model.named_vars)
