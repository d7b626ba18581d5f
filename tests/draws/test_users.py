"""What is read from a user's model, and what is refused."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import best_order, point_posterior, posterior_mean, quick_fit

Y, STATES = oracles.normal_series(0, [10, 20], 200)


@pytest.fixture(scope="module")
def overfitted():
    """Draws with three states that carry no trace of ``fit``."""
    draws = quick_fit(Y, max_states=3, draws=40).posterior
    names = {"P": "transition", "mu": "mu", "sigma": "sigma"}
    return az.from_dict({"posterior": {new: draws[old].values for new, old in names.items()}})


def model_with(structure=None):
    with pm.Model() as model:
        P, mu = pm.Dirichlet("P", np.ones((3, 3))), pm.Normal("mu", 15, 9, shape=3)
        sigma = 0.1 * abs(mu) if structure == "tied" else pm.HalfNormal("sigma", 3, shape=3)
        if structure == "zero":
            P = pt.triu(P) / pt.triu(P).sum(axis=1, keepdims=True)
        if structure == "fixed":
            P = oracles.sticky(3, 0.9)
        initial = [1.0, 0, 0] if structure == "start" else "uniform"
        ph.HiddenMarkov("y", P, pm.Normal.dist(mu, sigma), initial=initial, observed=Y)
    return model


def test_a_free_model_is_reduced_and_left_untouched(overfitted):
    with model_with() as model:
        reduced = ph.reduce(overfitted, draws=200, random_seed=1, progressbar=False)
        inner = ph.build_model(Y, emission="normal", n_states=2)
    np.testing.assert_allclose(
        posterior_mean(reduced, "mu"), [Y[k == STATES].mean() for k in (0, 1)], atol=0.05
    )
    np.testing.assert_array_equal(ph.viterbi(reduced), STATES)
    assert set(model.named_vars) == {"P", "mu", "sigma", "y"}
    assert not model.coords
    assert inner.parent is None


@pytest.mark.parametrize(
    ("structure", "message"),
    [("zero", "forbidden"), ("fixed", "fixed"), ("start", "first state"), ("tied", "free")],
)
def test_structure_is_never_dropped_in_silence(overfitted, structure, message):
    with model_with(structure):
        with pytest.raises(ValueError, match=message):
            ph.reduce(overfitted)
        if structure != "tied":
            with pytest.raises(ValueError, match=message):
                ph.order_posterior(overfitted)


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.ConvergenceWarning")
def test_the_order_is_that_of_the_tied_model():
    """One free state suits wide noise, but states whose spread is a tenth of their mean do not."""
    rng = np.random.default_rng(0)
    values = {
        "P": rng.dirichlet([9] * 3, (2, 20, 3)),
        "mu": rng.normal([12, 16, 21], 0.2, (2, 20, 3)),
    }
    with pm.Model():
        mu = pm.Normal("mu", 15, 9, shape=3)
        emission, y = pm.Normal.dist(mu, 0.1 * mu), rng.normal(16, 3.3, 400)
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.ones((3, 3))), emission, observed=y)
        with pytest.warns(ph.TooFewStatesWarning):
            assert best_order(az.from_dict({"posterior": values})) == 3


def test_each_of_two_series_is_read_by_its_name():
    counts, P = np.array([0, 7, 9, 1]), oracles.sticky(3, 0.7)
    idata = point_posterior(mu=[10, 20], rate=[1, 4, 9])
    with pm.Model():
        emission = pm.Normal.dist(pm.Normal("mu", shape=2), 4)
        ph.HiddenMarkov("level", oracles.sticky(2, 0.9), emission, observed=Y[:6])
        ph.HiddenMarkov(
            "count", P, pm.Poisson.dist(pm.Gamma("rate", 1, 1, shape=3)), observed=counts
        )
        for wrong in (None, "mu"):
            with pytest.raises(ValueError, match=r"`var_name`.*\['level', 'count'\]"):
                ph.viterbi(idata, var_name=wrong)
        cases = {
            "level": (
                stats.norm([10, 20], 4).logpdf(Y[:6, None]),
                oracles.sticky(2, 0.9),
                [0.5] * 2,
            ),
            "count": (stats.poisson([1, 4, 9]).logpmf(counts[:, None]), P, [1 / 3] * 3),
        }
        for name, case in cases.items():
            found = ph.state_probabilities(idata, var_name=name)
            np.testing.assert_allclose(found, oracles.enumerated_marginals(*case))
            idata = ph.compute_log_likelihood(idata, "ahead", var_name=name)
    for name, case in cases.items():
        total = idata.log_likelihood[name][0, 0].sum(skipna=False)
        assert float(total) == pytest.approx(oracles.enumerated_log_likelihood(*case))


@pytest.mark.parametrize("own_model", [False, True])
def test_selecting_states_changes_nothing_or_is_refused(own_model):
    idata = quick_fit(Y, n_states=2, draws=10)
    model = ph.model_of(idata) if own_model else None
    reordered, subset = idata.copy(), idata.copy()
    reordered["posterior"] = idata.posterior.to_dataset().sel(state=[1, 0])
    subset["posterior"] = idata.posterior.to_dataset().sel(state=[1])
    for function in (ph.dwell_times, ph.state_probabilities):
        xr.testing.assert_allclose(function(reordered, model=model), function(idata, model=model))
        with pytest.raises(ValueError, match=r"state = \[1\]"):
            function(subset, model=model)
    by_mean = [ph.relabel(x, "mu", model=model) for x in (reordered, idata)]
    xr.testing.assert_allclose(*(ph.dwell_times(x, model=model) for x in by_mean))


def test_the_posterior_alone_can_be_thinned():
    idata = quick_fit(Y, max_states=3)
    alone, everywhere = idata.copy(), idata.isel(draw=slice(0, None, 2), missing_dims="ignore")
    alone["posterior"] = everywhere["posterior"]
    xr.testing.assert_equal(*(ph.order_posterior(x, adjust=False) for x in (alone, everywhere)))
    assert str(ph.summary(alone)) == str(ph.summary(everywhere))


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning")
def test_chains_that_disagree_show_in_the_order(overfitted):
    alike = overfitted.isel(chain=[0, 0], draw=np.r_[:20, :20]).copy(deep=True)
    alike["posterior"] = alike.posterior.to_dataset().assign_coords(chain=[0, 1], draw=range(40))
    apart = alike.copy(deep=True)
    apart.posterior["mu"][1] += 0.3
    with model_with():
        assert ph.order_posterior(alike)["probability"].sel(order=2) > 0.9
        with pytest.warns(ph.ConvergenceWarning, match="chains disagree"):
            doubtful = ph.order_posterior(apart)["probability"]
    assert doubtful.idxmax() == 2
    assert doubtful.max() < 0.7
