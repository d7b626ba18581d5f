import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_hmm_overfit as ph

P = np.array([[0.7, 0.3], [0.1, 0.9]])
GAPPY = np.array([0.0, np.nan, 1.0])
COUNTS = pm.Poisson.dist([1, 2])


def driven_by(covariate):
    logits = pm.Normal.dist(shape=(2, 2)) * covariate[:, None, None]
    return {"transition": pt.special.softmax(logits, axis=-1), "time_varying": True}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": P.T}, "columns of `transition` sum to 1"),
        ({"transition": P / 2}, "`transition` must sum to 1"),
        ({"transition": [[1.5, -0.5], [0, 1]]}, r"negative.*\(0, 1\)"),
        ({"transition": np.ones((2, 4)) / 4}, "equal length"),
        ({"transition": np.eye(3)}, "`transition` has 3 states but `emission` has 2"),
        ({"transition": np.eye(200)}, "from 1 to 128"),
        ({"transition": np.eye(2), "initial": "stationary"}, "no unique stationary"),
        ({"transition": [P, P], "time_varying": True}, "`transition` cover 2 steps"),
        ({"transition": [P], "time_varying": True}, "`transition` cover 1 steps"),
        ({"transition": [P, P, P]}, "time_varying=True"),
        ({"transition": [P] * 3, "time_varying": True, "initial": "stationary"}, "undefined"),
        (driven_by(GAPPY), "`transition` depends on a covariate with NaN"),
        ({"emission": pm.Normal.dist(GAPPY[:, None] + [0, 1])}, "`emission` depends on a cov"),
        ({"emission": pm.Normal.dist(np.zeros((4, 2)))}, "`emission` cover 4 steps"),
        ({"emission": [pm.Normal.dist(), pm.Poisson.dist(1)]}, "all discrete or all continuous"),
        ({"initial": "steady"}, "`initial` must be one of"),
        ({"initial": [0.2, 0.3, 0.5]}, "`initial` must have one entry"),
        ({"lengths": [1, 1]}, "`lengths` cover 2 steps"),
        ({"lengths": [3, 0]}, "`lengths` must be positive"),
        ({"known_states": [0, 2, -1]}, "`known_states` must be from 0 to 1.*position 1"),
        ({"observed": []}, "empty"),
        ({"observed": [0, np.inf]}, "infinite.*position 1"),
        ({"observed": [0, "a"]}, "text.*position 1"),
        ({"emission": COUNTS, "observed": [0, 1.5]}, "fractional.*position 1"),
        ({"emission": COUNTS, "observed": [0, -1]}, "negative.*position 1"),
        ({"emission": ph.Channels(COUNTS), "observed": np.ones((3, 2))}, "shape"),
    ],
)
def test_bad_arguments_are_named(change, message):
    valid = {"transition": P, "emission": pm.Normal.dist([0, 1]), "observed": [0.0, 1.0, 2.0]}
    with pm.Model(), pytest.raises(ValueError, match=message):
        ph.HiddenMarkov("y", **valid | change)


def test_a_covariate_whose_gaps_are_filled_is_accepted():
    filled = driven_by(pt.where(pt.isnan(GAPPY), 0, GAPPY))
    assert ph.HiddenMarkov.dist(emission=COUNTS, **filled).type.shape == (3,)


def test_the_emission_must_be_an_unnamed_distribution():
    with pytest.raises(TypeError, match=r"\.dist\(\)"):
        ph.HiddenMarkov.dist(P, [0, 1])
    with pm.Model(), pytest.raises(ValueError, match="already registered"):
        ph.HiddenMarkov.dist(P, pm.Normal("x", [0, 1]))
