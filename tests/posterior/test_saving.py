import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import best_order, quick_fit

Y, STATES = oracles.normal_series(0, [0, 5], 80)
Y[3] = np.nan
CASES = {
    "normal": pd.Series(Y, pd.date_range("2020-03-20", periods=80, tz="Europe/Paris")),
    "poisson": pd.Series(np.round(Y**2), pd.period_range("2000Q1", periods=80, freq="Q")),
    "categorical": pd.Series(np.array(["wet", "dry"])[STATES], [f"day {i}" for i in range(80)]),
    "mvnormal": [pd.DataFrame({"a": Y, "b": Y[::-1]})] * 2,
    "mixture": Y,
    "translated": Y,
    "discrete": np.round(Y**2),
}


def answers(idata):
    seeded = [ph.sample_states, ph.pseudo_residuals, lambda *a, **k: ph.forecast(*a, 2, **k)]
    plain = [
        ph.order_posterior,
        ph.state_probabilities,
        ph.viterbi,
        ph.dwell_times,
        ph.emission_density,
        ph.marginal_risk,
        ph.mixing_rate,
    ]
    found = [function(idata) for function in plain] + [f(idata, random_seed=1) for f in seeded]
    groups = [ph.relabel(idata)["posterior"], ph.compute_log_likelihood(idata)["log_likelihood"]]
    return [
        *found,
        *(group.to_dataset().load() for group in groups),
        ph.check_assumptions(idata).to_xarray(),
    ]


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning", "ignore:::zarr")
@pytest.mark.parametrize("emission", CASES)
@pytest.mark.parametrize("kind", ["netcdf", "zarr"])
def test_a_reopened_result_gives_the_same_answers(emission, kind, tmp_path):
    idata = quick_fit(CASES[emission], emission, max_states=3, draws=10, tune=50)
    getattr(idata, f"to_{kind}")(
        tmp_path / "fit", **({"consolidated": False} if kind == "zarr" else {})
    )
    options = {"consolidated": False} if kind == "zarr" else {}
    with getattr(az, f"from_{kind}")(tmp_path / "fit", **options) as reopened:
        for before, after in zip(answers(idata), answers(reopened), strict=True):
            xr.testing.assert_equal(before, after)
        if isinstance(CASES[emission], pd.Series):
            assert ph.viterbi(reopened).indexes["time"].equals(CASES[emission].index)


def test_a_new_process_needs_only_the_file_and_compiles_nothing(tmp_path):
    idata = quick_fit(CASES["normal"], max_states=3)
    idata.to_netcdf(tmp_path / "fit.nc")
    expected = ph.order_posterior(idata)["probability"].values.tolist()
    script = """
import sys, arviz as az, numba.core.event, pymc_hmm_overfit as ph
with numba.core.event.install_recorder("numba:compile") as compiles:
    print(ph.order_posterior(az.from_netcdf(sys.argv[1]))["probability"].values.tolist())
sys.exit(len(compiles.buffer))"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "fit.nc"])
    assert json.loads(output) == expected


def test_format_one_still_opens():
    with az.from_netcdf(Path(__file__).parent / "format_1.nc") as idata:
        assert best_order(idata) == 2
        assert ph.state_probabilities(idata).indexes["time"].equals(ph.datasets.load_nile().index)
        assert ph.model_of(idata).coords["state"] == (0, 1, 2)


def test_a_newer_format_is_refused():
    idata = quick_fit(Y, n_states=2, draws=10)
    settings = json.loads(idata.posterior.attrs["pymc_hmm_overfit"])
    idata.posterior.attrs["pymc_hmm_overfit"] = json.dumps(settings | {"format_version": 99})
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        ph.viterbi(idata)
