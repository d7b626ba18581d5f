import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.posterior.draws import read_draws
from tests import oracles
from tests.helpers import point_posterior, quick_fit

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
