import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.signal import lfilter

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.fitting.printing import _with_interval, probability_text
from pymc_hmm_overfit.order.call import fit_call
from tests import oracles
from tests.helpers import point_posterior, quick_fit

Y, STATES = oracles.normal_series(0, [0, 5], 300)
NOISE = np.random.default_rng(1).normal(size=300)


def words(found):
    return " ".join(str(found).split())


def run(call, data):
    """Run a printed call, with a short run in place of the default one."""

    class Package:
        TruncatedDirichlet = ph.TruncatedDirichlet

        def fit(self, data, **options):
            return quick_fit(data, draws=10, tune=10, **options)

    return eval(call, {"ph": Package(), "data": data})


def test_states_and_coefficients_have_their_names_and_the_posteriors_quantiles():
    table = pd.DataFrame({"y": Y + 2 * NOISE, "dose": NOISE})
    idata = quick_fit(table, n_states=2, formula=["y ~ dose", "transition ~ dose"], shared="dose")
    found, drawn = ph.summary(idata), az.extract(idata)
    for row, values in [
        (found.states.loc[1, "sigma"], drawn["sigma"][1]),
        (found.coefficients.loc["mu_dose"], drawn["mu_dose"]),
        (found.coefficients.loc["transition_dose[1 -> 0]"], drawn["transition_dose"][1, 0]),
    ]:
        np.testing.assert_allclose(row, np.quantile(values, [0.5, 0.055, 0.945]), atol=0.01)
    assert "transition_dose[0 -> 0]" not in found.coefficients.index
    assert found.order is None
    assert found.title == "2 normal states; 300 observations"
    assert "its average over the data" in words(found)


def test_a_direction_near_pi_keeps_its_place_and_a_binary_state_shows_its_chance():
    rng = np.random.default_rng(0)
    table = {"turn": rng.vonmises(np.pi * STATES, 4), "hit": rng.random(300) < 0.1 + 0.8 * STATES}
    idata = quick_fit(pd.DataFrame(table), {"hit": "bernoulli", "turn": "vonmises"}, n_states=2)
    states = ph.summary(idata).states
    median, lower, upper = states.loc[1, "turn_mu"]
    assert abs(median) == pytest.approx(np.pi, abs=0.1)
    assert lower < median < upper < lower + 0.3
    np.testing.assert_allclose(
        states.xs("hit_p", level="quantity")["median"], [0.1, 0.9], atol=0.07
    )


def test_four_states_of_long_numbers_fit_the_page_unwrapped():
    y = 1e-3 * oracles.normal_series(0, [-19, -14, -9, -4], 200)[0]
    lines = str(ph.summary(quick_fit(y.round(5), n_states=4, draws=50))).splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("sigma") for line in lines) == 1


@pytest.mark.parametrize(
    ("probability", "text"),
    [(0.25, "0.250"), (2.1e-4, "0.0002"), (0.99979, "0.9998"), (3e-9, "3e-09"), (0, "0"), (1, "1")],
)
def test_a_rare_move_is_told_from_an_impossible_one(probability, text):
    assert probability_text(probability) == text


def test_the_answer_comes_with_its_adjustments_and_a_call_that_runs(tmp_path):
    table = pd.DataFrame(
        {
            "who": np.repeat(["a", "b"], 150),
            "when": np.tile(pd.date_range("2020", periods=150, freq="2h"), 2),
            "level": lfilter([1], [1, -0.9], NOISE),
        }
    )
    idata = quick_fit(table, max_states=4, individual="who", time="when", step="2h")
    found = ph.summary(idata)
    unadjusted = int(ph.order_posterior(idata)["unadjusted"].idxmax())
    assert found.order.idxmax() == len(found.transition) == 1 < unadjusted
    assert found.findings[0].startswith("The answer is 1 state ")
    assert f"autocorrelation, the answer would be {unadjusted} states" in words(found)
    assert found.call in str(found)
    assert "step='2h'" in found.call
    assert run(found.call, table).posterior["phi"].mean() == pytest.approx(0.9, abs=0.1)

    ph.reduce(idata, draws=200, random_seed=0, progressbar=False).to_netcdf(tmp_path / "best.nc")
    with xr.open_datatree(tmp_path / "best.nc") as reopened:
        again = ph.summary(reopened)
    assert (again.findings, again.call) == (found.findings, found.call)


@pytest.mark.parametrize(
    "options",
    [
        {"time": "month", "step": "3MS", "priors": {"y_mu_sd": 7.0}, "initial": "stationary"},
        {"step": "row", "known_states": "seen", "transition_prior": 2.0},
        {"time": "n", "step": 2, "allowed": "left_to_right", "formula": "y ~ n", "shared": "n"},
        {"transition_prior": ph.TruncatedDirichlet.dist([1.0, 1.0], 0.01)},
    ],
)
def test_the_call_states_the_very_model(options):
    months = pd.date_range("2000", periods=40, freq="6MS")
    table = pd.DataFrame({"y": Y[:40], "month": months, "n": 4 * np.arange(40), "seen": -1})
    table.loc[0, "seen"] = 0
    first = quick_fit(table, {"y": "normal"}, n_states=2, draws=10, tune=10, **options)
    draws = read_draws(first)
    second = run(fit_call(draws.options, 2, draws.options, draws.hmm), table)
    xr.testing.assert_identical(first.posterior.dataset, second.posterior.dataset)


def test_a_probability_that_is_spread_between_accounts_is_said_to_be():
    series = (
        0.02 * np.arange(80) + np.random.default_rng(seed).normal(size=80) for seed in range(9)
    )
    answers = (ph.order_posterior(quick_fit(y, max_states=4), adjust=["trend"]) for y in series)
    found = next(x for x in answers if x["probability"][:2].min() > 0.2)
    one, two = found["probability"].values[:2]
    assert (
        f"cannot tell a break from a trend, so the probability is spread: {two:.2f} for 2 states "
        f"without, and {one:.2f} for 1 state with a trend."
    ) in found.attrs["findings"]


@pytest.mark.parametrize(("scale", "advice"), [(1, "discrete"), (3000, "mixture")])
def test_states_without_dynamics_get_advice_that_suits_the_counts(scale, advice):
    rng = np.random.default_rng(0)
    counts = rng.poisson(scale * (2 + 14 * rng.integers(2, size=300)))
    (note,) = ph.summary(quick_fit(counts, "poisson", n_states=2)).notes
    assert "2 states but only 1 regime" in note
    assert f'emission="{advice}"' in note


def test_a_users_model_gets_its_order_its_own_names_and_advice_for_its_route():
    y = np.random.default_rng(0).permutation(Y)
    with pm.Model() as model:
        matrix = pm.Dirichlet("P", np.ones((3, 3)))
        level, noise = pm.Normal("level", shape=3), pm.HalfNormal("noise", shape=3)
        ph.HiddenMarkov("y", matrix, pm.Normal.dist(level, noise), observed=y)
    drawn = point_posterior(2, P=np.full((3, 3), 1 / 3), level=[0, 4.8, 5.2], noise=[1, 1, 1])
    found = ph.summary(drawn, model=model)
    assert found.order.idxmax() == 2
    assert found.states.xs("level", level="quantity")["median"].tolist() == [0, 4.8, 5.2]
    assert "The tables show the 3 states of this fit" in words(found)
    assert "only 1 regime" in words(found)
    assert "`mixture_emission`" in words(found)
    assert "emission=" not in words(found)


def test_a_users_model_that_cannot_lose_a_state_is_still_summarised():
    with pm.Model() as model:
        level, noise = pm.Normal("level", shape=2), pm.HalfNormal("noise")
        ph.HiddenMarkov("y", oracles.sticky(2, 0.9), pm.Normal.dist(level, noise), observed=Y)
    found = ph.summary(point_posterior(level=[0, 5], noise=1.5), model=model)
    assert found.order is None
    assert found.coefficients.loc["noise", "median"] == 1.5
    np.testing.assert_allclose(found.states.xs("dwell time", level="quantity"), 10)
    assert "taken as given" in words(found)


def test_an_end_that_rounds_to_zero_has_no_sign():
    assert _with_interval(np.array([0.34, -0.001, 0.67])) == ("0.34", "(0.00, 0.67)")


def test_one_state_is_shown_without_its_trivial_chain():
    found = ph.summary(quick_fit(NOISE, n_states=1))
    for text in (str(found), found._repr_html_()):
        assert "sigma" in text
        assert not any(part in text for part in ("Transitions", "dwell time", "share of time"))
    assert found.transition.shape == (1, 1)


def test_coefficients_of_the_first_state_are_contrasts():
    arm = np.arange(300) // 3 % 2
    table = pd.DataFrame({"id": np.arange(300) // 3, "arm": arm, "y": 5 * arm + NOISE})
    idata = quick_fit(table, {"y": "normal"}, individual="id", n_states=2, formula="initial ~ arm")
    found, drawn = ph.summary(idata), az.extract(idata)["initial_arm"].values
    expected = np.quantile(drawn[1] - drawn[0], [0.5, 0.055, 0.945])
    np.testing.assert_allclose(found.states.loc[1, "initial_arm"], expected, atol=0.05)
    assert (found.states.loc[0, "initial_arm"] == 0).all()
    assert "against starting in the first state" in words(found)


@pytest.mark.parametrize(("term", "count"), [("cyclic(time, 12)", 0), ("time", 1)])
@pytest.mark.parametrize(("emission", "columns"), [("normal", ["y"]), ("mvnormal", ["y", "z"])])
def test_an_intercept_is_shown_only_if_it_differs_from_its_parameter(
    emission, columns, term, count
):
    table = pd.DataFrame({"y": Y, "z": NOISE})[columns]
    found = ph.summary(quick_fit(table, emission, n_states=2, formula=f"y ~ {term}", draws=30))
    assert found.states.loc[0].index.str.endswith("mu_Intercept").sum() == count


@pytest.mark.parametrize("initial", ["estimated", "uniform"])
def test_the_law_of_the_first_state_is_shown_if_it_was_learnt(initial):
    sequences = list(NOISE.reshape(30, 10) + 6 * (np.arange(10) == 0))
    idata = quick_fit(sequences, n_states=2, initial=initial)
    state = ph.summary(idata).states.loc[1, "median"]
    if initial == "estimated":
        assert state["share of starts"] == pytest.approx(
            np.median(idata.posterior["initial"][..., 1]), abs=0.01
        )
        assert state["share of starts"] > 0.9
    else:
        assert "share of starts" not in state


def test_shares_of_time_are_said_to_be_of_a_new_sequence():
    found = ph.summary(quick_fit(Y, n_states=2, draws=30))
    assert "expected of a new sequence" in words(found)
    assert "expected of a new sequence" in found._repr_html_()
    assert "new sequence" not in words(ph.summary(quick_fit(Y, n_states=1, draws=30)))
