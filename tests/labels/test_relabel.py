import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.draws.reading import read_draws
from tests import oracles
from tests.helpers import point_posterior, posterior_mean, quick_fit

Y, STATES = oracles.normal_series(0, [0, 0, 0], 900, stay=0.97, sds=[1, 5, 25])


def scrambled(idata):
    """Give each chain its own labels."""
    chains = []
    for chain, order in enumerate([[0, 1, 2], [1, 2, 0], [2, 1, 0]]):
        draws = idata.posterior.to_dataset().isel(chain=[chain], state=order, next_state=order)
        chains.append(draws.assign_coords(state=range(3), next_state=range(3)))
    result = idata.copy()
    result["posterior"] = xr.concat(chains, "chain")
    return result


def worst_rhat(idata):
    return az.summary(idata, round_to="none")["r_hat"].max()


@pytest.fixture(scope="module")
def spreads():
    return scrambled(quick_fit(Y, n_states=3, chains=3))


@pytest.mark.parametrize("by", [None, "sigma", "mode", lambda y: np.tanh(y**2 / 50)])
def test_equal_means(spreads, by):
    before = spreads.copy(deep=True)
    result = ph.relabel(spreads, by)
    assert worst_rhat(spreads) > 1.5
    assert worst_rhat(result) < 1.03
    draws = read_draws(result)
    values = draws.log_likelihoods()
    np.testing.assert_allclose(values, spreads.sample_stats["loglik"].values.ravel())
    xr.testing.assert_identical(spreads, before)


def test_categorical():
    rng = np.random.default_rng(0)
    idata = scrambled(
        quick_fit(np.where(rng.random(900) < 0.7, STATES, 3), "categorical", n_states=3, chains=3)
    )
    assert worst_rhat(ph.relabel(idata)) < 1.05 < worst_rhat(idata)


def test_persistence_sorts_the_diagonal(spreads):
    stays = np.linalg.diagonal(ph.relabel(spreads, "persistence").posterior["transition"].values)
    assert (np.diff(stays) >= 0).all()


def test_averages_align_the_labels_themselves_and_respect_chosen_ones(spreads):
    assert ph.state_probabilities(spreads).max("state").mean() > 0.95
    with pm.Model():
        emission = pm.Normal.dist(0, [1, 5, 25])
        ph.HiddenMarkov("y", oracles.sticky(3, 0.97), emission, observed=Y)
        by_the_truth = ph.viterbi(point_posterior(unused=0))
    assert (ph.viterbi(ph.relabel(spreads, "sigma")) == by_the_truth).mean() > 0.97


def test_a_users_model_needs_no_dims(spreads):
    draws = {name: values.values for name, values in spreads.posterior.items()}
    unrelated = np.broadcast_to([1.0, 2, 3], draws["mu"].shape)
    values = {"P": draws["transition"], "scale": draws["sigma"], "weights": unrelated}
    idata = az.from_dict({"posterior": values | {"precision": draws["sigma"] ** -2}})
    with pm.Model():
        scale = pm.HalfNormal("scale", 9, shape=3)
        nu = pm.HalfNormal("weights", shape=3) @ [9, 1, 4]
        pm.Deterministic("precision", scale**-2)
        ph.HiddenMarkov(
            "y", pm.Dirichlet("P", np.ones((3, 3))), pm.StudentT.dist(nu, sigma=scale), observed=Y
        )
        result = ph.relabel(idata)
        assert ph.state_probabilities(idata).max("state").mean() > 0.95
    assert worst_rhat(result.posterior.to_dataset()[["P", "scale", "precision"]]) < 1.03
    np.testing.assert_array_equal(result.posterior["weights"], unrelated)


def joint_densities(model, idata):
    """PyMC's own log density of each draw, without Jacobians."""
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    logp, draws = model.compile_logp(mode="FAST_COMPILE"), idata.posterior.isel(chain=0)
    return [
        logp({rv.name: draws[rv.name].values[i] for rv in model.free_RVs})
        for i in range(draws.sizes["draw"])
    ]


def test_chosen_labels_stay_in_later_results_and_in_files(tmp_path):
    y, states = oracles.normal_series(0, [0, 9], 200, sds=[2, 0.5])
    chosen = ph.relabel(quick_fit(y, n_states=2, draws=20), "sigma")
    chosen.to_netcdf(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as reopened:
        for idata in (chosen, reopened):
            np.testing.assert_array_equal(ph.state_probabilities(idata).argmax("state"), 1 - states)
            np.testing.assert_array_equal(ph.viterbi(idata, data=y[:9]), 1 - states[:9])
            np.testing.assert_allclose(
                np.diag(ph.summary(idata).transition),
                np.diag(posterior_mean(chosen, "transition")),
            )
    np.testing.assert_array_equal(ph.viterbi(ph.relabel(chosen)), states)


@pytest.mark.parametrize("own_model", [False, True])
def test_known_states_keep_their_labels(own_model):
    y, states = oracles.normal_series(0, [12, 6, 0], 200)
    known = np.where((states == 0) & (np.arange(200) % 3 == 0), 0, -1)
    idata = quick_fit(y, n_states=3, known_states=known, draws=20)
    model = ph.model_of(idata) if own_model else None
    result = ph.relabel(idata, "mu", model=model)
    np.testing.assert_allclose(posterior_mean(result, "mu"), [12, 0, 6], atol=0.5)
    assert (ph.viterbi(result, model=model) == np.array([0, 2, 1])[states]).mean() > 0.98


@pytest.mark.parametrize(
    "options",
    [
        {"formula": ["y ~ x + (1 | id)", "transition ~ x", "initial ~ x"], "shared": "sigma"},
        {"autoregression": 1, "initial": "estimated"},
        {"dwell": "negative_binomial"},
    ],
    ids=["formulas", "autoregression", "dwell"],
)
def test_relabelling_a_fit_keeps_the_joint_density(options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": Y[:60], "x": rng.normal(size=60), "id": np.arange(60) // 20})
    table = table if "formula" in options else table[["y", "id"]]
    idata = quick_fit(table, max_states=3, individual="id", draws=6, tune=20, chains=1, **options)
    idata.posterior["noise"] = xr.DataArray(
        rng.normal(size=(1, 6, 3)), dims=("chain", "draw", "state")
    )
    idata.posterior["note"] = xr.DataArray(7)
    result, model = ph.relabel(idata, "noise"), ph.model_of(idata)
    assert (result.posterior["noise"].diff("state") > 0).all()
    assert result.posterior["note"] == 7
    np.testing.assert_allclose(joint_densities(model, result), joint_densities(model, idata))


@pytest.mark.parametrize("second_prior", [0, [0, 5, 9]])
def test_two_series_that_share_a_chain_are_relabelled_together_or_refused(second_prior):
    rng = np.random.default_rng(0)
    mu1, mu2 = rng.normal(size=(2, 1, 9, 3))
    P = rng.dirichlet(np.ones(3), size=(1, 9, 3))
    idata = az.from_dict({"posterior": {"P": P, "mu1": mu1, "mu2": mu2}})
    with pm.Model() as model:
        matrix = pm.Dirichlet("P", np.ones((3, 3)))
        for name, centre, y in [("1", 0, Y[:20]), ("2", second_prior, Y[20:40])]:
            emission = pm.Normal.dist(pm.Normal(f"mu{name}", centre, shape=3), 3)
            ph.HiddenMarkov(f"y{name}", matrix, emission, observed=y)
    if second_prior:
        with pytest.raises(ValueError, match="keeps its joint density"):
            ph.relabel(idata, "mu1", model=model, var_name="y1")
        return
    result = ph.relabel(idata, "mu1", model=model, var_name="y1")
    np.testing.assert_array_equal(
        result.posterior["mu2"], np.take_along_axis(mu2, mu1.argsort(), 2)
    )
    np.testing.assert_allclose(joint_densities(model, result), joint_densities(model, idata))


@pytest.mark.parametrize("options", [{"allowed": "left_to_right"}, {"transition_prior": [1, 5]}])
def test_labels_that_the_prior_fixes_are_not_changed(options):
    idata = quick_fit(np.sort(Y[:50]), n_states=2, draws=10, **options)
    idata.posterior["reverse"] = -idata.posterior["state"] + 0 * idata.posterior["mu"]
    with pytest.raises(ValueError, match="labels of this model are fixed"):
        ph.relabel(idata, "reverse")
