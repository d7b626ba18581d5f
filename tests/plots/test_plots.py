import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_plots import PlotCollection
from matplotlib.colors import to_hex

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import quick_fit

Y, STATES = oracles.normal_series(0, [0, 5], 100)
NOISE = np.random.default_rng(1).normal(size=100)
MARKUP = r"cost $\oops$"
DATA = {
    "poisson": pd.Series(
        np.random.default_rng(0).poisson(1 + 9 * STATES),
        pd.period_range("2000", periods=100, freq="M"),
    ),
    "categorical": np.array([MARKUP, "b"])[STATES],
    "mvnormal": [
        pd.DataFrame({MARKUP: Y, "b": NOISE})[half] for half in (slice(50), slice(50, 100))
    ],
}
PLOTS = [getattr(ph, name) for name in ph.__all__ if name.startswith("plot_")]


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("emission", DATA)
def test_every_picture_renders_with_the_users_own_labels(emission):
    idata = quick_fit(DATA[emission], emission, max_states=4, draws=30)
    for plot in PLOTS:
        collection = plot(idata, backend="matplotlib")
        assert isinstance(collection, PlotCollection)
        collection.viz["figure"].item().draw_without_rendering()


def test_points_have_the_colour_of_their_state_and_of_its_density():
    idata = quick_fit(Y, n_states=2)
    points = ph.plot_states(idata).get_target("data", {}).collections
    curves = ph.plot_emissions(idata).get_target("emissions", {}).lines
    for state in (0, 1):
        np.testing.assert_array_equal(points[state].get_offsets()[:, 1], Y[state == STATES])
        assert to_hex(points[state].get_facecolor()[0]) == to_hex(curves[state].get_color())


def test_arviz_draws_our_results():
    idata = quick_fit(DATA["poisson"], "poisson", n_states=2, draws=30)
    pm.sample_posterior_predictive(
        idata, ph.model_of(idata), extend_inferencedata=True, progressbar=False
    )
    assert "mu" in az.plot_trace(idata).data
    assert "y" in az.plot_ppc_rootogram(idata).data
