import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.kernels.passes import SMOOTHED
from pymc_hmm_overfit.labels.alignment import align
from tests import oracles
from tests.helpers import quick_fit


def series(kind):
    """Data and options. In the last three, emissions are close and stays are long."""
    rng = np.random.default_rng(0)
    short, long = (
        oracles.simulate_states(rng, oracles.sticky(*chain), n_steps)
        for *chain, n_steps in ((3, 0.9, 600), (2, 0.999, 8000))
    )
    letters = np.array([[0.27, 0.21, 0.2, 0.32], [0.24, 0.25, 0.3, 0.21]]).cumsum(axis=1)
    return {
        "levels": (rng.normal(3.0 * short), "normal", 3),
        "spreads": (rng.normal(0, 4.0**short), "normal", 3),
        "vectors": (rng.normal(2.5 * np.eye(3)[short]), "mvnormal", 3),
        "shapes": (rng.normal(6.0 * short), "mixture", 3),
        "angles": (rng.vonmises(np.pi - 2.1 * short, 6), "vonmises", 3),
        "close levels": (rng.normal(0.3 * long), "normal", 2),
        "close rates": (rng.poisson(4 + 0.6 * long), "poisson", 2),
        "close letters": ((rng.random((8000, 1)) > letters[long]).sum(axis=1), "categorical", 2),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    ["levels", "spreads", "vectors", "shapes", "angles"]
    + [f"close {name}" for name in ("levels", "rates", "letters")],
)
def test_labels_permuted_on_purpose_are_recovered_and_others_left_alone(kind):
    y, emission, size = series(kind)
    draws = read_draws(quick_fit(y, emission, n_states=size, draws=60, chains=3, thin=1))
    smoothed = draws.passes(np.arange(len(draws))).probabilities(SMOOTHED)
    overlap = smoothed.mT @ (smoothed[0] - smoothed[0].mean(axis=0))
    assert (overlap.argmax(axis=2) == np.arange(size)).all()  # each state keeps its steps
    assert (align(draws) == np.arange(size)).all()

    by_draw = np.random.default_rng(1).permuted(np.tile(np.arange(size), (180, 1)), axis=1)
    by_chain = np.repeat([np.roll(np.arange(size), chain) for chain in range(3)], 60, axis=0)
    for scrambling in (by_draw, by_chain):
        combined = np.take_along_axis(scrambling, align(draws.permuted(scrambling)), axis=1)
        assert (combined == combined[0]).all()


def test_the_halves_of_the_lambda_phage_stay_apart():
    bases = oracles.reference_data("lambda_phage")["base"]
    idata = quick_fit(bases, "categorical", n_states=2, draws=150, tune=300)
    rich = idata.posterior["p"].sel(category="G")
    rich = rich.sel(state=rich.mean(["chain", "draw"]).idxmax())
    np.testing.assert_allclose(rich.quantile([0.055, 0.5, 0.945]), [0.294, 0.298, 0.303], atol=2e-3)
    assert (ph.state_probabilities(idata).max("time") > 0.99).all()


def test_states_that_differ_only_in_persistence_are_told_apart():
    rng = np.random.default_rng(0)
    stays = rng.normal([0.95, 0.3], 0.01, size=(2, 40, 2))
    mu, swapped = rng.normal(0, 0.1, size=stays.shape), rng.random((2, 40, 1)) < 0.3
    stays = np.where(swapped, stays[..., ::-1], stays)[..., None]
    matrices = np.where(np.eye(2), stays, 1 - stays)
    with pm.Model():
        emission = pm.Normal.dist(pm.Normal("mu", shape=2))
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.ones((2, 2))), emission, observed=mu[0, :, 0])
        dwell = ph.dwell_times(az.from_dict({"posterior": {"P": matrices, "mu": mu}}))
    assert dwell.sel(state=1).max() < 2 < 9 < dwell.sel(state=0).min()
