import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_hmm_overfit as ph

P = np.array([[0.7, 0.3], [0.2, 0.8]])


def build(emission, y):
    with pm.Model() as model:
        ph.HiddenMarkov("y", P, emission(pm.Beta("u", 2, 2, shape=2)), observed=y)
    return model


@pytest.mark.parametrize(
    ("emission", "y"),
    [
        (lambda u: pm.Gamma.dist(1 / u, 1), [1, np.nan, 0]),
        (lambda u: pm.Gamma.dist(mu=u, sigma=1), [1, 2, 0]),
        (lambda u: pm.Weibull.dist(2, u), [1, 2, 0]),
        (lambda u: pm.LogNormal.dist(u), [1, 2, 0]),
        (lambda u: pm.Exponential.dist(u), [0, 2, -1]),
        (lambda u: pm.Beta.dist(1, u), [0, 0.5, 1]),
        (lambda u: pm.Beta.dist(u, 1), [1, 0.5, 1.5]),
        (lambda u: pm.VonMises.dist(u, 1), [-np.pi, np.pi, 4]),
        (lambda u: pm.Uniform.dist(-u, [1, 2]), [-9, 2, 3]),
        (lambda u: pm.Censored.dist(pm.Normal.dist(u), 0, None), [0, 2, -1]),
        (lambda u: pm.Truncated.dist(pm.Laplace.dist(u, 1), None, 2), [0, 2, 3]),
        (lambda u: pm.Categorical.dist(pt.stack([u, 1 - u], axis=1)), [1, 1, 2]),
        (lambda u: pm.Bernoulli.dist(u), [0, 1, 2]),
        (lambda u: pm.Geometric.dist(u), [1, 2, 0]),
        (lambda u: pm.Binomial.dist([[9], [9], [3]], u), [9, 4, 4]),
        (lambda u: pm.ZeroInflatedPoisson.dist(u, 3), [0, 1, -1]),
        (lambda u: pm.HurdleGamma.dist(u, 2, 1), [0, 1, -1]),
        (lambda u: [pm.Gamma.dist(u[0], 1), pm.Uniform.dist(-1, 0)], [-1, 0, -2]),
    ],
)
def test_the_step_that_no_state_can_emit_is_named(emission, y):
    with pytest.raises(ValueError, match=r"No state can emit the data.* position 2\."):
        build(emission, y)


@pytest.mark.parametrize("last", [-1, 0.5])
def test_the_channel_is_named_too(last):
    with pytest.raises(ValueError, match=r"emit channel 1, since Poisson.* position 1\."):
        build(lambda u: ph.Channels(pm.Normal.dist(u), pm.Poisson.dist(u)), [[-1, 0], [1, last]])


def test_shared_data_are_checked():
    with pm.Model(), pytest.raises(ValueError, match="position 1"):
        ph.HiddenMarkov("y", P, pm.LogNormal.dist([0, 1]), observed=pm.Data("data", [1.0, 0.0]))


@pytest.mark.parametrize(
    ("emission", "y"),
    [
        (lambda u: pm.Gamma.dist(pt.stack([1, 1 / u[0]]), u), [0, 1]),
        (lambda u: [pm.Gamma.dist(u[0], 1), pm.Normal.dist()], [-1, 1]),
        (lambda u: pm.HurdleGamma.dist(u, 2, 1), [0, 1]),
        (lambda u: pm.Mixture.dist(u, [pm.Normal.dist(u), pm.Exponential.dist(u)]), [-1, 1]),
        (lambda u: pm.Uniform.dist(0, 10 * u), [0, 4]),
        (lambda u: pm.Binomial.dist([1, 5], u), [0, 5]),
    ],
)
def test_data_that_some_state_can_emit_are_accepted(emission, y):
    model = build(emission, y)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")({"u_logodds__": np.zeros(2)}))
