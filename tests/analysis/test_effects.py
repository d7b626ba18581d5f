import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import point_posterior, quick_fit

RNG = np.random.default_rng(0)
STATES = oracles.simulate_states(RNG, oracles.sticky(2, 0.9), 240)
TABLE = pd.DataFrame(
    {
        "id": np.repeat(list("abcdef"), 40),
        "arm": np.repeat(["drug", "drug", "none"], 80),
        "dose": RNG.uniform(10, 30, 240),
        "days": RNG.uniform(1, 2, 240),
        "fits": RNG.poisson(3 + 30 * STATES),
        "level": RNG.normal(4 * STATES),
    }
)


@pytest.fixture(scope="module")
def idata():
    formula = [
        "fits ~ dose + arm + offset(log(days)) + (1 | id)",
        "transition ~ dose",
        "initial ~ arm",
    ]
    emission = {"fits": "poisson", "level": "normal"}
    options = {"n_states": 2, "draws": 10, "tune": 50, "individual": "id", "shared": "arm"}
    return quick_fit(TABLE, emission, formula=formula, **options)


def assert_close(found, expected):
    xr.testing.assert_allclose(found, expected.broadcast_like(found).transpose(*found.dims))


def rate(drawn, dose, is_untreated):
    effects = drawn["fits_mu_dose"] * dose + drawn["fits_mu_arm[none]"] * is_untreated
    return np.exp(drawn["fits_mu_Intercept"] + effects) * TABLE["days"].mean()


def test_a_number_moves_the_rates_and_the_chain_as_the_coefficients_say(idata):
    found, drawn = ph.effects(idata, "dose"), idata.posterior
    dose = found["dose"]
    np.testing.assert_allclose(dose, np.linspace(TABLE["dose"].min(), TABLE["dose"].max(), 50))
    assert found["transition"].dims == ("chain", "draw", "dose", "state", "next_state")
    odds = np.exp(drawn["transition_Intercept"] + drawn["transition_dose"] * dose)
    assert_close(found["transition"], odds / odds.sum("next_state"))
    up, down = (found["transition"].values[..., i, 1 - i] for i in (0, 1))
    np.testing.assert_allclose(found["stationary"][..., 1], up / (up + down))
    assert_close(found["fits_mu"], rate(drawn, dose, 0))
    assert_close(found["level_sigma"], drawn["level_sigma"])


def test_a_factor_takes_its_levels_and_a_grouping_its_members(idata):
    found, drawn = ph.effects(idata, "arm"), idata.posterior
    is_untreated = found["arm"] == "none"
    assert found["arm"].values.tolist() == ["drug", "none"]
    assert_close(found["fits_mu"], rate(drawn, TABLE["dose"].mean(), is_untreated))
    odds = np.exp(drawn["initial_Intercept"] + drawn["initial_arm[none]"] * is_untreated)
    assert_close(found["initial"], odds / odds.sum("state"))
    (own,) = (x for x in drawn.data_vars.values() if "id" in x.dims)
    expected = rate(drawn, TABLE["dose"].mean(), 0) * np.exp(own)
    assert_close(ph.effects(idata, "id")["fits_mu"], expected)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [(["age"], "'dose'"), (["arm", ["sham"]], "no level 'sham'"), (["dose", [np.nan]], "missing")],
)
def test_what_the_model_does_not_know_is_refused(idata, arguments, problem):
    with pytest.raises(ValueError, match=problem):
        ph.effects(idata, *arguments)


def users_model(transform=lambda x: x, listed=False):
    with pm.Model() as model:
        x, z = transform(pm.Data("x", TABLE["dose"] / 10)), pm.Data("z", TABLE["days"])
        a, b = pm.Normal("a", shape=2), pm.Normal("b", shape=2)
        stay = pm.math.sigmoid(b * x[:, None])[..., None]
        matrices = stay * np.eye(2) + (1 - stay) * (1 - np.eye(2))
        mu = a + b * x[:, None] + z[:, None]
        emission = [pm.StudentT.dist(4, mu=mu[:, i], sigma=2) for i in (0, 1)]
        emission = emission if listed else pm.StudentT.dist(4, mu=mu, sigma=2)
        ph.HiddenMarkov(
            "y", matrices, emission, initial="uniform", time_varying=True, observed=TABLE["level"]
        )
    return model


@pytest.mark.parametrize("listed", [False, True])
def test_a_users_model_is_read_through_its_data_with_switched_labels_undone(listed):
    drawn = point_posterior(5, a=[0, 9], b=[1, -0.5])
    for name in "ab":
        drawn.posterior[name].values[0, 4] = drawn.posterior[name].values[0, 4, ::-1].copy()
    x = np.array([[0.0], [1.0], [5.0]])
    found = ph.effects(drawn, "x", x, model=users_model(listed=listed)).isel(chain=0)
    for draw in (0, 4):
        own = found.isel(draw=draw)
        np.testing.assert_allclose(own["mu"], [0, 9] + x * [1, -0.5] + TABLE["days"].mean())
        np.testing.assert_allclose(
            np.linalg.diagonal(own["transition"].values), expit(x * [1, -0.5])
        )
        np.testing.assert_allclose(own["sigma"], np.full((3, 2), 2))


def test_a_covariate_that_is_centred_inside_the_model_is_refused():
    model = users_model(lambda x: x - x.mean())
    with pytest.raises(ValueError, match="its own entries"):
        ph.effects(point_posterior(a=[0, 9], b=[1, 1]), "x", model=model)


def test_correlated_channels_keep_their_covariance():
    idata = quick_fit(
        TABLE[["level", "days", "dose"]],
        "mvnormal",
        formula="y ~ dose",
        n_states=2,
        draws=10,
        tune=10,
    )
    found, drawn = ph.effects(idata, "dose", [0, 20]), idata.posterior
    assert_close(found["cov"], drawn["cov"])
    assert_close(
        found["days_mu"], drawn["days_mu_Intercept"] + drawn["days_mu_dose"] * found["dose"]
    )


@pytest.mark.parametrize("n_steps", [229, 240])
def test_a_season_is_averaged_out_and_drawn_without_aliasing(n_steps):
    rng, t = np.random.default_rng(1), np.arange(n_steps)
    y = rng.normal(50 + 10 * np.cos(2 * np.pi * t / 12), 0.5)
    table = pd.DataFrame({"t": t, "x": rng.normal(size=n_steps), "y": y})
    idata = quick_fit(table, time="t", formula="y ~ x + cyclic(t, 12)", n_states=1)
    assert ph.effects(idata, "x", [0])["mu"].mean() == pytest.approx(50, abs=0.2)
    wave = ph.effects(idata, "t")["mu"].mean(["chain", "draw", "state"])
    np.testing.assert_allclose(wave, 50 + 10 * np.cos(2 * np.pi * t / 12), atol=0.3)
