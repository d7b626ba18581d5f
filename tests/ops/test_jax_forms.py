import os
import subprocess
import sys

import jax
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.sampling.jax import get_jaxified_logp
from pytensor.tensor.blockwise import Blockwise

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.ops.likelihood import ForwardBackward
from tests import oracles
from tests.helpers import posterior_mean

Y, _ = oracles.normal_series(0, [0, 4], 200)


@pytest.mark.parametrize("n_matrices", [1, 6])
def test_a_batch_of_harsh_and_mild_series_matches_the_kernel(n_matrices):
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(40, 6, 3)) * rng.choice([2, 300, 3000], size=(40, 1, 1))
    laws = rng.dirichlet(np.ones(3), size=(40, n_matrices + 1, 3))
    laws[20:][laws[20:] < 0.25] = 0
    tables[-1, 2] = -np.inf
    values = tables, laws[:, 1:], laws[:, 0, 0], np.array([0, 1, 4, 6])
    inputs = [pt.tensor(shape=x.shape, dtype=x.dtype.name) for x in values]
    outputs = Blockwise(ForwardBackward(3))(*inputs)
    found, expected = (
        pytensor.function(inputs, outputs, m)(*values) for m in ("JAX", "FAST_COMPILE")
    )
    for ours, theirs, scale in zip(found, expected, (1, 1, *values[1:3]), strict=True):
        np.testing.assert_allclose(ours * scale, theirs * scale, atol=1e-9)
    assert found[0][-1] == -np.inf


@pytest.mark.parametrize("emission", [pm.Normal, pm.Laplace])
def test_jax_differentiates_a_model_as_numba_does(emission):
    with pm.Model() as model:
        P = ph.TruncatedDirichlet("P", np.ones((2, 2)), 0.01)
        dist = emission.dist(pm.Normal("mu", [0, 3]), 1.5)
        y = np.where(np.arange(200) == 7, np.nan, Y)
        ph.HiddenMarkov("y", P, dist, initial="stationary", lengths=[50, 150], observed=y)
    point = {"P_simplex__": np.array([[0.3], [-1.0]]), "mu": np.array([0.2, 3.5])}
    value, gradients = jax.value_and_grad(get_jaxified_logp(model))(list(point.values()))
    expected = model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")(point)
    assert value == pytest.approx(expected[0])
    np.testing.assert_allclose(np.concatenate([*map(np.ravel, gradients)]), expected[1])


@pytest.mark.parametrize("sampler", ["numpyro", "blackjax"])
def test_the_jax_samplers_find_the_means(sampler):
    with pm.Model():
        emission = pm.Normal.dist(pm.Normal("mu", [-1, 5]))
        ph.HiddenMarkov("y", pm.Dirichlet("P", np.ones((2, 2))), emission, observed=Y)
        options = {"tune": 200, "chains": 1, "random_seed": 1, "progressbar": False, "quiet": True}
        idata = pm.sample(200, nuts_sampler=sampler, compute_convergence_checks=False, **options)
    np.testing.assert_allclose(posterior_mean(idata, "mu"), [0, 4], atol=0.3)


@pytest.mark.parametrize("floatX", ["float64", "float32"])
def test_random_draws_run_under_jax_in_a_fresh_process(floatX):
    script = """
import numpy as np, pymc as pm, pymc_hmm_overfit as ph
dist = ph.HiddenMarkov.dist([[0, 1], [1, 0]], pm.Normal.dist([0, 99]), initial=[1, 0], shape=4)
np.testing.assert_allclose(pm.draw(dist, mode="JAX", random_seed=1), [0, 99, 0, 99], atol=6)
rows = pm.draw(ph.TruncatedDirichlet.dist(np.ones((2, 3)), 0.2), mode="JAX", random_seed=1)
assert rows.min() >= 0.2 and np.allclose(rows.sum(1), 1) and rows[0, 0] != rows[1, 0]"""
    flags = {"PYTENSOR_FLAGS": f"{os.environ.get('PYTENSOR_FLAGS', '')},floatX={floatX}"}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | flags)
