"""States, checks and forecasts of a user's model, against enumeration."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import point_posterior, quick_fit

P, START, MEANS = np.array([[0.7, 0.3], [0.2, 0.8]]), np.array([0.9, 0.1]), np.array([0.0, 2.0])
Y = pd.Series([0.1, 2.5, np.nan, 1.0, 1.9], pd.date_range("2020-01-01", periods=5, freq="MS"))
KNOWN = [-1, -1, -1, 1, -1]
MATRICES = np.random.default_rng(0).dirichlet([1, 1], size=(5, 2))


@pytest.fixture(params=["plain", "rich"])
def case(request):
    """A model, and the arguments of the oracles. The rich one uses every option at once."""
    rich = request.param == "rich"
    trend = np.arange(5.0)[:, None] / 4 if rich else 0
    options = {"time_varying": True, "lengths": [2, 3], "known_states": KNOWN} if rich else {}
    with pm.Model() as model:
        emission = pm.Normal.dist(pm.Normal("mu", shape=2) + trend)
        ph.HiddenMarkov(
            "y", MATRICES if rich else P, emission, initial=START, observed=Y, **options
        )
    law = stats.norm(MEANS + trend + np.zeros((5, 1)))
    return model, law, (MATRICES if rich else P, START, [2, 3] if rich else None), rich


def table_with(case, seen, known=range(5)):
    _, law, _, rich = case
    table = np.nan_to_num(law.logpdf(Y.to_numpy()[:, None])) * np.isin(range(5), seen)[:, None]
    table[3, 0] = -np.inf if rich and 3 in known else table[3, 0]
    return table


@pytest.mark.parametrize(("kind", "ahead"), [("smoothed", 5), ("filtered", 1), ("predicted", 0)])
def test_state_probabilities(case, kind, ahead):
    found = ph.state_probabilities(point_posterior(mu=MEANS), kind, model=case[0])
    for t in range(5):
        table = table_with(case, range(t + ahead), range(t + ahead))
        np.testing.assert_allclose(
            found[t], oracles.enumerated_marginals(table, *case[2])[t], atol=1e-12
        )
    assert found.indexes["time"].equals(Y.index)


def test_paths(case):
    paths, joint = oracles.enumerate_paths(table_with(case, range(5)), *case[2])
    idata = point_posterior(3000, mu=MEANS)
    with case[0]:
        np.testing.assert_array_equal(ph.viterbi(idata), paths[joint.argmax()])
        assert (ph.viterbi(idata.isel(draw=[0, 1]), per_draw=True) == paths[joint.argmax()]).all()
        drawn = ph.sample_states(idata, random_seed=1).values[0]
    shares = np.bincount(np.ravel_multi_index(drawn.T, [2] * 5), minlength=32) / len(drawn)
    np.testing.assert_allclose(shares, softmax(joint), atol=0.025)


def test_each_loo_term_is_the_whole_less_the_rest(case):
    whole = oracles.enumerated_log_likelihood(table_with(case, range(5)), *case[2])
    rests = [
        oracles.enumerated_log_likelihood(table_with(case, np.delete(range(5), t)), *case[2])
        for t in (0, 1, 3, 4)
    ]
    with case[0]:
        steps, sequences = (
            ph.compute_log_likelihood(point_posterior(mu=MEANS), by).log_likelihood["y"]
            for by in ("step", "sequence")
        )
    np.testing.assert_allclose(steps[0, 0], whole - np.array(rests))
    assert float(sequences.sum()) == pytest.approx(whole)


@pytest.mark.parametrize("kind", ["forecast", "ordinary"])
def test_pseudo_residuals(case, kind):
    found = ph.pseudo_residuals(point_posterior(mu=MEANS), kind, model=case[0])
    for t, y in enumerate(Y):
        table = (
            table_with(case, range(t), range(t))
            if kind == "forecast"
            else table_with(case, np.delete(range(5), t))
        )
        place = oracles.enumerated_marginals(table, *case[2])[t] @ case[1].cdf(y)[t]
        np.testing.assert_allclose(found[t], stats.norm.ppf(place))


@pytest.mark.parametrize("emission", ["poisson", "categorical", "discrete"])
def test_residuals_of_counts_are_standard_normal(emission):
    _, states = oracles.normal_series(0, [0, 1], 2000)
    y = np.random.default_rng(0).poisson(0.5 + 3 * states)
    residuals = ph.pseudo_residuals(quick_fit(y, emission, n_states=2), random_seed=1)
    assert stats.kstest(residuals, "norm").pvalue > 0.05


def test_a_batch_of_individuals_with_their_own_parameters():
    y, shifts = np.random.default_rng(0).normal(1, size=(3, 4)), np.array([-1.0, 0, 1])
    with pm.Model(coords={"animal": list("abc"), "day": range(4)}):
        mu = MEANS + pm.Normal("shift", dims="animal")[:, None, None]
        ph.HiddenMarkov("y", MATRICES[:3], pm.Normal.dist(mu), observed=y, dims=("animal", "day"))
        found = ph.state_probabilities(point_posterior(shift=shifts))
        ahead = ph.forecast(point_posterior(shift=shifts), 1, sequence=1)["probability"]
    for i, animal in enumerate("abc"):
        table = stats.norm(MEANS + shifts[i]).logpdf(y[i, :, None])
        np.testing.assert_allclose(
            found.sel(animal=animal), oracles.enumerated_marginals(table, MATRICES[i], [0.5, 0.5])
        )
    np.testing.assert_allclose(ahead[0], found.sel(animal="b")[-1].values @ MATRICES[1])


def test_a_forecast_is_the_last_filtered_law_moved_on():
    with pm.Model():
        ph.HiddenMarkov("y", P, pm.Normal.dist(pm.Normal("mu", shape=2)), observed=Y)
        idata = point_posterior(4000, mu=MEANS)
        last = ph.state_probabilities(idata, "filtered").values[-1]
        ahead = ph.forecast(idata, 3, random_seed=1)
        np.testing.assert_allclose(ph.dwell_times(idata)[0, 0], [1 / 0.3, 1 / 0.2])
    expected = np.array([last @ np.linalg.matrix_power(P, h) for h in (1, 2, 3)])
    np.testing.assert_allclose(ahead["probability"], expected)
    np.testing.assert_allclose(ahead["state"].mean(["chain", "draw"]), expected[:, 1], atol=0.025)
    assert float((ahead["y"] - 2 * ahead["state"]).std()) == pytest.approx(1, abs=0.03)
    assert ahead["time"][-1] == pd.Timestamp("2020-08-01")


def test_a_forecast_asks_for_covariates_and_feeds_back_its_lags():
    y = np.array([1.0, 2, 4, 8])
    with pm.Model():
        swap = pm.Data("swap", np.zeros(3))[:, None, None]
        mu = pm.Data("previous", y[:-1])[:, None] * pm.Normal("slope", shape=2)
        matrices = swap * (1 - np.eye(2)) + (1 - swap) * np.eye(2)
        ph.HiddenMarkov("y", matrices, pm.Normal.dist(mu, 1e-6), time_varying=True, observed=y[1:])
        idata = point_posterior(2, slope=[2, -1])
        with pytest.raises(ValueError, match=r"future of \['previous', 'swap'\]"):
            ph.forecast(idata, 3)
        ahead = ph.forecast(idata, 3, future={"swap": [0, 1, 1]}, lags={"previous": 1})
        for undefined in (
            ph.dwell_times,
            ph.order_posterior,
            ph.marginal_risk,
            ph.emission_density,
        ):
            with pytest.raises(ValueError, match="changes with time"):
                undefined(idata)
        assert len(ph.summary(idata).transition) == 2
    np.testing.assert_allclose(ahead["y"][0, 0], [16, -16, -32], atol=1e-3)


def test_a_forecast_refuses_covariates_that_it_cannot_extend(case):
    if case[3]:
        with pytest.raises(ValueError, match=r"pm\.Data"):
            ph.forecast(point_posterior(mu=MEANS), 2, model=case[0])
    else:
        assert ph.forecast(point_posterior(mu=MEANS), 2, model=case[0]).sizes["step"] == 2


def test_emission_density_of_one_channel():
    with pm.Model():
        emission = ph.Channels(pm.Normal.dist(pm.Normal("mu", shape=2)), pm.Poisson.dist([1, 4]))
        ph.HiddenMarkov(
            "y", P, emission, observed=pd.DataFrame({"size": [0.1, 2.0], "count": [1, 5]})
        )
        found = ph.emission_density(point_posterior(mu=MEANS), [0, 3], channel="count")
    np.testing.assert_allclose(found["mean"], stats.poisson([[1], [4]]).pmf([0, 3]))


def test_angles_have_residuals_and_states_keep_their_names():
    angles, law = np.array([-3.0, 0.4, 0.6, 3.1]), stats.vonmises([0.5, 200], [3, 0.5])
    with pm.Model(coords={"state": ["resting", "moving"]}):
        emission = pm.VonMises.dist([3, 0.5], [0.5, 200])
        ph.HiddenMarkov("y", np.full((2, 2), 0.5), emission, observed=angles)
        idata = point_posterior(unused=0)
        found = ph.pseudo_residuals(idata)
        assert ph.state_probabilities(idata).idxmax("state")[1] == "moving"
        assert str(ph.summary(idata)).index("resting") < str(ph.summary(idata)).index("moving")
    farthest = (-3.0 + 0.4) / 2
    places = (law.cdf(angles[:, None]) - law.cdf(farthest)).mean(axis=1) % 1
    np.testing.assert_allclose(found, stats.norm.ppf(places), atol=1e-3)


def test_arviz_prefers_the_true_order():
    y, _ = oracles.normal_series(0, [0, 3], 300)
    y[5] = np.nan
    fits = {
        str(k): ph.compute_log_likelihood(quick_fit([y[:100], y[100:]], n_states=k, draws=500))
        for k in (1, 2)
    }
    assert az.compare(fits).index[0] == "2"
    assert az.loo(fits["2"]).n_data_points == 299
