import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.distributions.shape_utils import change_dist_size

import pymc_hmm_overfit as ph

P = np.array([[0.7, 0.3], [0.1, 0.9]])
REVEALING = pm.Categorical.dist(np.eye(2))


def draw(dist, draws=1):
    return pm.draw(dist, draws, random_seed=1, mode="FAST_COMPILE")


def test_moves_have_the_right_frequencies_and_restart_with_each_sequence():
    dist = ph.HiddenMarkov.dist(P, REVEALING, initial=[1, 0], lengths=[50] * 400)
    states = pm.draw(dist, random_seed=1).reshape(400, 50)
    assert (states[:, 0] == 0).all()
    moves = pd.crosstab(states[:, :-1].ravel(), states[:, 1:].ravel(), normalize="index")
    np.testing.assert_allclose(moves, P, atol=0.02)


def test_matrix_t_drives_the_step_into_t():
    matrices = np.array([P, np.eye(2), 1 - np.eye(2)])
    dist = ph.HiddenMarkov.dist(matrices, REVEALING, initial=[1, 0], time_varying=True)
    assert (draw(dist, 20) == [0, 0, 1]).all()


def test_draws_are_conditional_on_known_states():
    states = draw(ph.HiddenMarkov.dist(P, REVEALING, known_states=[-1, 0], size=4000))
    assert (states[:, 1] == 0).all()
    assert (states[:, 0] == 0).mean() == pytest.approx(0.7 / 0.8, abs=0.02)


@pytest.mark.parametrize(
    ("emission", "event"),
    [
        (pm.Normal.dist([0, 1]), ()),
        ([pm.Normal.dist(), pm.StudentT.dist(4)], ()),
        (pm.MvNormal.dist(np.zeros((2, 3)), np.eye(3)), (3,)),
        (ph.Channels(pm.Normal.dist([0, 1]), pm.Poisson.dist([1, 2])), (2,)),
        (pm.NormalMixture.dist(np.full((2, 3), 1 / 3), np.zeros((2, 3))), ()),
    ],
)
@pytest.mark.parametrize("shape", [(1,), (2,), (3, 5)])
def test_shapes_and_independence_of_steps(emission, event, shape):
    dist = ph.HiddenMarkov.dist(P, emission, shape=shape + event)
    assert dist.type.shape == shape + event
    values = draw(change_dist_size(dist, (4,), expand=True), 2)
    assert values.shape == (2, 4, *shape, *event)
    first_channel = values[..., 0] if event else values
    assert len(np.unique(first_channel)) == first_channel.size


def test_the_support_point_is_possible():
    with pm.Model() as model:
        ph.HiddenMarkov("x", 1 - np.eye(2), REVEALING, initial=[1, 0], shape=4)
    np.testing.assert_array_equal(model.initial_point()["x"], [0, 1, 0, 1])


def test_predictive_draws_keep_the_time_index_and_fill_the_gaps():
    y = pd.Series([1, np.nan, 4], index=pd.date_range("2020-01-01", periods=3))
    with pm.Model():
        rate = pm.Gamma("rate", [10, 50], 10)
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.ones((2, 2))), pm.Poisson.dist(rate), observed=y)
        idata = pm.sample_prior_predictive(500, random_seed=1)
        idata["posterior"] = idata["prior"]
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
    np.testing.assert_array_equal(idata.observed_data["y"], y)
    for group in ("prior_predictive", "posterior_predictive"):
        assert idata[group]["y"].indexes["time"].equals(y.index)
        assert float(idata[group]["y"].mean(skipna=False)) == pytest.approx(3, abs=0.4)


def test_dims_give_the_length_and_the_number_of_states():
    with pm.Model(coords={"state": [0, 1], "next_state": [0, 1], "day": range(7)}):
        matrix = pm.Dirichlet("P", np.ones(2), dims=("state", "next_state"))
        emission = pm.Normal.dist(pm.Normal("mu", dims="state"))
        assert draw(ph.HiddenMarkov("y", matrix, emission, dims="day")).shape == (7,)
