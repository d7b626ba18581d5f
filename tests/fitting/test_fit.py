import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import posterior_mean, quick_fit

Y, STATES = oracles.normal_series(0, [0, 4, 8], 300)
COUNTS = np.random.default_rng(0).poisson(2 + 8 * STATES)
DAYS = pd.date_range("2020-01-01", periods=len(COUNTS))


@pytest.mark.parametrize("emission", ["normal", "poisson", "categorical"])
def test_every_container_gives_the_same_draws(emission):
    expected = quick_fit(COUNTS, emission, max_states=3, draws=10, tune=10)
    for y in [
        COUNTS.tolist(),
        COUNTS.astype("uint8"),
        COUNTS.astype("float32"),
        COUNTS[:, None].tolist(),
        np.repeat(COUNTS, 2)[::2],
        [COUNTS],
        pd.Series(COUNTS, DAYS),
        pd.Series(COUNTS, dtype="Int64"),
        pd.Series(COUNTS, dtype="category"),
        pd.DataFrame({"count": COUNTS}),
        xr.DataArray(COUNTS, {"day": DAYS}),
    ]:
        found = quick_fit(y, emission, max_states=3, draws=10, tune=10)
        xr.testing.assert_equal(found.posterior, expected.posterior)


def test_categories_and_channels_keep_their_names():
    letters = np.array(["b", "a", "c"])[STATES].tolist()
    letters[3] = np.nan
    idata = quick_fit(letters, "categorical", n_states=3)
    assert idata.posterior["category"].values.tolist() == ["a", "b", "c"]
    assert set(np.unique(ph.forecast(idata, 2)["y"])) == {"a", "b", "c"}
    frame = pd.DataFrame({"low": Y, "high": Y[::-1] + 100})
    mu = quick_fit([frame, frame[["high", "low"]]], "mvnormal", n_states=1).posterior["mu"]
    assert mu.sel(channel="high").min() > 100 > mu.sel(channel="low").max()


def test_a_string_is_its_letters_and_a_dict_is_refused():
    idata = quick_fit("GATTACA", "categorical", n_states=1)
    assert idata.observed_data["y"].values.tolist() == [2, 0, 3, 3, 0, 1, 0]
    with pytest.raises(TypeError, match="cannot be a dict"):
        quick_fit({"a": Y, "b": Y}, n_states=1)


def test_a_multiindex_tells_sequences_apart():
    animals = pd.concat({"elk": pd.Series(Y, DAYS), "deer": pd.Series(Y[:9], DAYS[:9])})
    idata = quick_fit(animals, n_states=2)
    assert idata.constant_data["lengths"].values.tolist() == [9, 300]
    assert ph.viterbi(idata)["individual"].values.tolist() == ["elk"] * 300 + ["deer"] * 9


def test_a_seed_fixes_the_draws_whatever_the_cores():
    one, two, other = (
        quick_fit(Y, max_states=3, cores=c, random_seed=s) for c, s in [(1, 1), (2, 1), (2, 2)]
    )
    xr.testing.assert_identical(one, two)
    assert not np.isin(other.posterior["mu"], one.posterior["mu"]).any()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([], {}, "empty"),
        ([2.0] * 9, {}, "constant"),
        ([np.nan] * 9, {}, "Every observation is missing"),
        ([1, np.inf, 2], {}, "infinite.*position 1"),
        ([1, 2, "three"], {}, "text.*position 2"),
        (DAYS, {}, "real numbers"),
        (Y[:180].reshape(3, 60), {"emission": "mvnormal"}, "ranspose"),
        ([1, -2, 3], {"emission": "poisson"}, "negative.*position 1"),
        ([1, 2, 3.5], {"emission": "discrete"}, "fractional.*position 2"),
        (Y, {"emission": "categorical"}, "fractional"),
        (Y, {"emission": "gaussian"}, "`emission` must be one of"),
        (Y, {"lengths": [100, 100]}, "add up to 200"),
        (pd.Series(Y, DAYS[:150].repeat(2)), {}, "individual"),
        ([Y, Y], {"lengths": [300, 300]}, "not both"),
        (Y, {"n_states": 2}, "either `max_states`"),
        (Y, {"max_states": 2.5}, "`max_states` must be an integer"),
        (Y, {"max_states": 500}, "from 1 to 128"),
        (Y, {"draws": 0}, "`draws`"),
        (Y, {"sampler": "slice"}, "`sampler`"),
        (Y, {"emission": "mixture", "sampler": "tempering"}, "parametric"),
        (Y, {"priors": {"tau": 1}}, "`priors` must be one of"),
        (Y, {"priors": {"mu_sd": -1}}, "out of range"),
        (Y, {"priors": {"mu_sd": pm.HalfNormal.dist()}}, "must be a number"),
        (Y, {"transition_prior": np.ones((2, 2))}, "for 3 states"),
        (Y, {"transition_prior": 0}, "positive"),
        (Y, {"transition_prior": pm.Normal.dist()}, "Dirichlet"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        ph.fit(y, **{"emission": "normal", "max_states": 3} | options)


def test_unconverged_chains_are_reported():
    with pytest.warns(ph.ConvergenceWarning, match="not converged|mix slowly"):
        ph.fit(
            Y, emission="normal", max_states=6, draws=10, tune=0, random_seed=1, progressbar=False
        )


def test_too_short_a_truncation_is_reported():
    with pytest.warns(ph.ConvergenceWarning, match="too few components"):
        ph.fit(Y, emission="mixture", n_states=1, priors={"n_components": 2}, random_seed=1)


def test_empty_states_follow_the_prior_and_every_summary_is_finite():
    y, _ = oracles.normal_series(1, [0, 10], 200)
    idata = quick_fit(y, max_states=6, transition_prior=1e-3, draws=2000)
    unused = idata.posterior["mu"].isel(chain=0).std("draw").idxmax()
    prior = ph.default_priors(y, emission="normal")
    assert float(idata.posterior["mu"].sel(chain=0, state=unused).std()) == pytest.approx(
        prior["mu_sd"], rel=0.1
    )
    assert np.isfinite(ph.state_probabilities(idata)).all()
    assert np.isfinite(ph.marginal_risk(idata)).all()
    assert np.isfinite(ph.summary(quick_fit(y, max_states=6)).states).all(axis=None)


@pytest.mark.parametrize(("y", "n_states"), [([0.0, 1.0, 5.0], 3), (Y, 1)])
def test_degenerate_sizes_work_throughout(y, n_states):
    idata = quick_fit(y, n_states=n_states, draws=20)
    assert ph.state_probabilities(idata).shape == (len(y), n_states)
    assert ph.forecast(idata, 1)["y"].shape == (2, 20, 1)
    assert np.isfinite(ph.marginal_risk(idata)).all()
    assert len(ph.summary(idata).transition) == n_states
    predicted = pm.sample_posterior_predictive(idata, ph.model_of(idata), progressbar=False)
    assert predicted.posterior_predictive["y"].shape == (2, 20, len(y))


def test_reduce_gives_a_converged_posterior_of_the_right_order():
    reduced = ph.reduce(quick_fit(Y, max_states=6), random_seed=1, progressbar=False)
    assert az.summary(reduced, round_to="none")["r_hat"].max() < 1.01
    np.testing.assert_allclose(posterior_mean(reduced, "mu"), [0, 4, 8], atol=0.3)
    assert ph.summary(reduced).order.idxmax() == 3


def test_reduce_keeps_the_priors_and_takes_an_order():
    prior = ph.TruncatedDirichlet.dist(np.ones(5), 0.15)
    idata = quick_fit(Y, max_states=5, transition_prior=prior, priors={"sigma": 1.5})
    reduced = ph.reduce(idata, 3, random_seed=1, progressbar=False).posterior
    assert reduced["transition"].min() >= 0.15
    assert (reduced["sigma"] == 1.5).all()
    with pytest.raises(ValueError, match="only 5 states"):
        ph.reduce(idata, 6)


def test_the_translated_model_finds_the_known_gain_and_loss():
    clones = oracles.reference_data("coriell")
    lengths = clones.groupby("chromosome").size()
    idata = quick_fit(
        clones["gm05296"], "translated", n_states=3, lengths=lengths, chains=4, thin=1
    )
    clones = clones.assign(call=ph.state_probabilities(idata).argmax("state").values - 1)
    clones = clones.dropna(subset="gm05296").query("chromosome < 23")
    gain = clones.query("chromosome == 10 and 65000 <= position_kb <= 110000")
    loss = clones.query("chromosome == 11 and 35416 <= position_kb <= 39623")
    assert (gain["call"] == 1).mean() > 0.95
    assert (loss["call"] == -1).all()
    assert (clones.drop(gain.index.union(loss.index))["call"] != 0).mean() < 0.01
