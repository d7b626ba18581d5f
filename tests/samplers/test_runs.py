"""How chains are run: interrupts, stragglers, longer runs and seeds."""

import itertools

import numpy as np
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.fitting.request import read_request
from pymc_hmm_overfit.samplers.gibbs import Batch, Runner, Settings
from pymc_hmm_overfit.samplers.tempering import Ladder
from tests import oracles
from tests.helpers import quick_fit

Y, STATES = oracles.normal_series(0, [0, 30, 60], 150)
OPTIONS = {"emission": "normal", "n_states": 3, "draws": 300, "tune": 100, "chains": 2, "thin": 1}
OPTIONS |= {"random_seed": 1, "progressbar": False}


@pytest.fixture
def interrupt_at(monkeypatch):
    """Press Ctrl-C once, at the sweep with this number."""

    def arrange(last, sweep=Batch.sweep):
        numbers = itertools.count()

        def interrupted(batch):
            if next(numbers) == last:
                raise KeyboardInterrupt
            return sweep(batch)

        monkeypatch.setattr(Batch, "sweep", interrupted)

    return arrange


def test_an_interrupted_fit_keeps_its_draws_and_says_so(interrupt_at):
    whole = ph.fit(Y, **OPTIONS).posterior.to_dataset()
    interrupt_at(250)
    with pytest.warns(ph.ConvergenceWarning, match="interrupted"):
        part = ph.fit(Y, **OPTIONS).posterior.to_dataset()
    assert 150 <= part.sizes["draw"] < 250
    xr.testing.assert_equal(part, whole.isel(draw=slice(part.sizes["draw"])))
    interrupt_at(30)
    with pytest.raises(KeyboardInterrupt):
        ph.fit(Y, **OPTIONS)


def test_an_interrupted_batch_of_fits_stops_and_resumes_to_the_full_result(interrupt_at, tmp_path):
    series = [Y, -Y, 2 * Y]
    whole = ph.fit_many(series, **OPTIONS)
    interrupt_at(650)
    with pytest.raises(KeyboardInterrupt):
        ph.fit_many(series, checkpoint=tmp_path, **OPTIONS)
    assert len(list(tmp_path.iterdir())) == 1
    for resumed, expected in zip(
        ph.fit_many(series, checkpoint=tmp_path, **OPTIONS), whole, strict=True
    ):
        xr.testing.assert_equal(resumed, expected)


def runner(tune=20, thin=1):
    hmm = read_request(Y, 3, emission="normal")[1]
    return Runner(hmm, Settings(10, tune, thin, 3, 1, False), np.random.default_rng(1))


@pytest.mark.parametrize("kind", [Batch, Ladder])
def test_a_straggler_is_restarted_and_recorded(kind):
    stuck = np.where(STATES > 0, 2, np.arange(len(Y)) % 2)  # two states share one level
    parameters, stats = runner().sample(bool, lambda _, i: stuck if i == 1 else STATES, kind)
    assert stats["restarts"].values.tolist() == [0, 1, 0]
    assert abs(np.sort(parameters.emission[:, 0]) - [0, 30, 60]).max() < 1
    assert np.ptp(stats["loglik"].values) < 20


def test_chains_go_on_until_they_agree_and_an_interrupt_keeps_the_last_run():
    assert (
        runner(thin=None).sample(lambda found: found.stats.attrs["thin"] > 3).stats.attrs["thin"]
        == 9
    )
    assert runner(thin=None).sample(lambda _: False).stats.attrs["thin"] == 27
    assert runner(thin=2).sample(lambda _: False).stats.attrs["thin"] == 2

    def impatient(found):
        if found.stats.attrs["thin"] > 1:
            raise KeyboardInterrupt

    stats = runner(thin=None).sample(impatient).stats
    assert stats.attrs == {"thin": 3, "interrupted": 1}
    assert stats["loglik"].shape == (3, 10)


def test_a_random_state_serves_as_a_seed():
    def results(seed):
        idata = quick_fit(Y, n_states=3, draws=5, random_seed=np.random.RandomState(seed))
        many = ph.fit_many([Y], **OPTIONS | {"random_seed": np.random.RandomState(seed)})
        return [
            idata.posterior["mu"],
            many[0].posterior["mu"],
            ph.forecast(idata, 2, random_seed=np.random.RandomState(seed))["y"],
        ]

    for first, again, other in zip(results(1), results(1), results(2), strict=True):
        assert first.equals(again)
        assert not first.equals(other)
