import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.fitting import jobs
from tests import oracles

Y, _ = oracles.normal_series(0, [0, 5], 100)
SERIES = {"good": Y, "bad": [1.0, 1.0], "other": -Y}
OPTIONS = {
    "emission": "normal",
    "n_states": 2,
    "draws": 100,
    "random_seed": 1,
    "progressbar": False,
}
TRUTH = ph.HiddenMarkov.dist([[0.6, 0.4], [0.7, 0.3]], pm.Normal.dist([0, 4]))


def fit_all(series=SERIES, **options):
    with pytest.warns(UserWarning, match="1 of .* failed.*'bad'.*constant"):
        return ph.fit_many(series, **OPTIONS | options)


def kills_its_first_worker(marker):
    """Data whose first reading, anywhere, ends the process that reads them."""

    class Fatal:  # local, so that it is sent by value and a worker need not import the tests
        def __array__(self, *_, **__):
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return Y

    return Fatal()


def test_a_bad_series_costs_no_other_in_threads():
    with ThreadPoolExecutor(2) as pool:
        here, there = fit_all(), fit_all(executor=pool)
    assert isinstance(there["bad"], ValueError)
    xr.testing.assert_identical(here["other"], there["other"])


def test_dask_gives_the_same_results_though_a_worker_is_killed(tmp_path):
    here = fit_all(SERIES | {"fatal": Y}), ph.simulation_study(TRUTH, 50, 2, **OPTIONS)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        series = SERIES | {"fatal": kills_its_first_worker(tmp_path / "killed")}
        fits = fit_all(series, executor=client.get_executor())
        study = ph.simulation_study(TRUTH, 50, 2, executor=client.get_executor(), **OPTIONS)
    assert (tmp_path / "killed").exists()
    for name in ("good", "other", "fatal"):
        xr.testing.assert_identical(here[0][name], fits[name])
    xr.testing.assert_identical(here[1], study)


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    def save_two_and_stop(result, file, save=jobs._save):
        save(result, file)
        if len(list(tmp_path.iterdir())) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(jobs, "_save", save_two_and_stop)
    with pytest.raises(KeyboardInterrupt):
        ph.simulation_study(TRUTH, 50, 3, checkpoint=tmp_path, **OPTIONS)
    saved = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    script = f"""
import pymc as pm, pymc_hmm_overfit as ph
truth = ph.HiddenMarkov.dist([[0.6, 0.4], [0.7, 0.3]], pm.Normal.dist([0, 4]))
ph.simulation_study(truth, 50, 3, checkpoint={str(tmp_path)!r}, **{OPTIONS})"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(file.stat().st_mtime_ns == time for file, time in saved.items())
    assert len(list(tmp_path.iterdir())) == 3
    resumed = ph.simulation_study(TRUTH, 50, 3, checkpoint=tmp_path, **OPTIONS)
    xr.testing.assert_identical(resumed, ph.simulation_study(TRUTH, 50, 3, **OPTIONS))


def test_a_checkpoint_serves_only_the_same_data_and_options(tmp_path):
    first, again = fit_all(checkpoint=tmp_path), fit_all(checkpoint=tmp_path)
    xr.testing.assert_equal(first["good"], again["good"])
    assert len(list(tmp_path.iterdir())) == 2
    fit_all(SERIES | {"other": 2 * Y}, checkpoint=tmp_path)
    fit_all(checkpoint=tmp_path, transition_prior=pm.Dirichlet.dist([2, 2]))
    assert len(list(tmp_path.iterdir())) == 5


def zero_the_numbers(content):
    return content.replace(Y.tobytes(), bytes(Y.nbytes))


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: b"", zero_the_numbers])
def test_only_a_damaged_checkpoint_is_redone(damage, tmp_path):
    result, calls = xr.DataTree(xr.Dataset({"y": ("time", Y)})), []

    def run():
        calls.append(1)
        return result

    both = {key: jobs.Job(run, {"key": key}) for key in "ab"}
    jobs.run_jobs(both, None, tmp_path, False)
    file = next(tmp_path.iterdir())
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        for found in jobs.run_jobs(both, None, tmp_path, False).values():
            xr.testing.assert_identical(found, result)
    assert len(calls) == 3


def varied_inputs(warm=False):
    days = pd.date_range("2020", periods=3, tz="UTC")
    frame = pd.DataFrame({"id": list("aab"), "y": [1.0, np.nan, 3.0], "x": [0.0, 1.0, 2.0]}, days)
    if warm:  # the same table, laid out otherwise in memory and with its caches filled
        frame = frame[["id", "y"]].assign(x=frame["x"].to_numpy()[::-1].copy()[::-1])
        assert frame.index.is_unique
    table, tail = pl.from_pandas(frame), [1.0, 2.0]
    return [
        frame,
        frame.rename(columns={"x": "z"}),
        frame.shift(freq="D"),
        frame.tz_convert("Asia/Tokyo"),
        frame.set_index("id", append=True),
        frame["id"].astype(pd.CategoricalDtype(["a", "b"])),
        frame["id"].astype(pd.CategoricalDtype(["b", "a"])),
        frame["y"].to_xarray(),
        pl.concat([table[:1], table[1:]], rechunk=False) if warm else table,
        table.with_columns(id=pl.lit("a")),
        table["y"],
        np.ma.array([float(warm), *tail], mask=[1, 0, 0]),
        np.ma.array([*tail, 0.0], mask=[0, 0, 1]),
        [np.ma.array(tail), frame["y"]],
        {"y": "gamma", "x": pm.Normal.dist(0, 1)},
        {"y": "gamma", "x": pm.Normal.dist(0, 2)},
        {"x": pm.Normal.dist(0, 2), "y": "gamma"},
    ]


def test_a_checkpoint_is_named_by_content_in_any_process():
    names = [jobs._file_for(jobs.Job(None, {"y": x}), Path()).name for x in varied_inputs()]
    assert len(set(names)) == len(names)
    script = """
import pathlib, pickle, sys
from pymc_hmm_overfit.fitting import jobs
for x in pickle.load(sys.stdin.buffer):
    print(jobs._file_for(jobs.Job(None, {"y": x}), pathlib.Path()))"""
    sent = cloudpickle.dumps(varied_inputs(warm=True))
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=sent).decode().split()
        == names
    )


def test_a_masked_array_is_checkpointed(tmp_path):
    masked = np.ma.array(Y, mask=np.arange(100) == 7)
    first, again = (ph.fit_many([masked], checkpoint=tmp_path, **OPTIONS)[0] for _ in range(2))
    xr.testing.assert_equal(first, again)
    assert len(list(tmp_path.iterdir())) == 1


def test_unconverged_fits_and_wrong_options_are_said_once():
    with pytest.warns(ph.ConvergenceWarning, match="2 of 2 fits have not converged"):
        ph.fit_many([Y, -Y], **OPTIONS | {"draws": 3})
    with pytest.raises(TypeError, match="states"):
        ph.fit_many([Y], emission="normal", states=2)


def test_a_study_sees_the_risk_fall():
    study = ph.simulation_study(TRUTH, [100, 1600], 4, chains=2, **OPTIONS)
    small, large = study["risk"].mean("replicate")
    assert 3 < small / large < 5


def test_the_risk_of_categories_is_measured_by_their_labels():
    truth = ph.HiddenMarkov.dist([[1.0]], pm.Categorical.dist([[0.5, 0, 0.5]]))
    options = OPTIONS | {"emission": "categorical", "n_states": 1}
    assert ph.marginal_risk(ph.fit([0, 2] * 50, **options), truth, 1).mean() < 0.1
    assert ph.simulation_study(truth, 400, 2, length=1, **options)["risk"].max() < 0.1


def test_a_study_on_threads_leaves_pytensors_flags_alone():
    def flags():
        names = pytensor.config._config_var_dict.keys() - {"blas__ldflags"}  # asking for it warns
        return {name: getattr(pytensor.config, name) for name in names}

    before, truth = flags(), ph.HiddenMarkov.dist(np.full((2, 2), 0.5), pm.Laplace.dist([0, 4], 1))
    with ThreadPoolExecutor(4) as pool:
        study = ph.simulation_study(truth, 40, 8, executor=pool, **OPTIONS | {"draws": 5})
    assert flags() == before
    assert np.isfinite(study["risk"]).all()


def test_two_series_of_one_name_are_refused():
    with pytest.raises(ValueError, match="named 'a'"):
        ph.fit_many(pd.DataFrame(np.c_[Y, -Y], columns=["a", "a"]), **OPTIONS)
