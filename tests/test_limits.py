import tracemalloc

import numpy as np
import pymc as pm
import pytest

import pymc_hmm_overfit as ph

DIST = ph.HiddenMarkov.dist([[1.0]], pm.Normal.dist([0.0]))
LONG = np.broadcast_to(np.float32(1), 150_000_000)


@pytest.mark.parametrize(
    "job",
    [
        lambda: ph.fit(LONG, emission="normal", max_states=2),
        lambda: ph.fit([LONG, LONG], emission="normal", n_states=1),
        lambda: ph.fit(range(10**12), emission="poisson", n_states=2),
        lambda: ph.fit([1, 2], emission="normal", max_states=10**6),
        lambda: ph.fit([1, 2], emission="normal", n_states=100, draws=10**7),
        lambda: ph.HiddenMarkov.dist([[1.0]], pm.Normal.dist([0.0]), shape=10**12),
        lambda: ph.marginal_distance(DIST, DIST, length=10**9),
    ],
)
def test_a_job_past_a_limit_is_refused_before_it_takes_memory(job):
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"limit|from 1 to"):
        job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
