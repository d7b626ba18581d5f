"""The sampler keeps the posterior of every family and part. The benchmarks look much closer."""

import pytest

from tests.calibration import drifts
from tests.parts.cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_chains_that_start_at_the_truth_move_and_do_not_drift(name):
    scores, moved = drifts(CASES[name], count=100, sweeps=6)
    assert {key: score for key, score in scores.items() if not abs(score) < 4} == {}
    assert min(moved.values()) > 0.6
