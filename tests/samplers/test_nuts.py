from types import SimpleNamespace

import numpy as np
import pymc as pm

from pymc_hmm_overfit.samplers.nuts import run_nuts


def test_each_chain_stays_in_the_mode_that_it_starts_in_whatever_the_labels():
    modes = 100.0 * np.arange(4)
    with pm.Model(coords={"time": np.array([7], "int32")}) as model:
        pm.NormalMixture("x", np.full(4, 0.25), modes, 1, dims="time")
    starts = [{"x": np.array([mode + 0.5])} for mode in modes]
    settings = SimpleNamespace(draws=20, tune=50, cores=2, progressbar=False)
    for seed in range(3):
        x = run_nuts(model, starts, np.random.default_rng(seed), settings).posterior["x"]
        np.testing.assert_allclose(x.sel(time=7).mean("draw"), modes, atol=3)
