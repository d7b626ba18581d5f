import json
import subprocess
import sys
import warnings
from datetime import timedelta, timezone
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import logsumexp

import pymc_hmm_overfit as ph
from tests import oracles
from tests.helpers import best_order, quick_fit, repeated

Y, STATES = oracles.normal_series(0, [0, 5], 80)
Y[3] = np.nan
FORMAT_1 = Path(__file__).parent / "format_1"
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
        ph.check_assumptions(idata).astype({"holds": float}).to_xarray(),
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
        with pytest.warns(ph.ConvergenceWarning, match="R-hat"):  # the file holds few draws
            assert best_order(idata) == 2
        assert ph.state_probabilities(idata).indexes["time"].equals(ph.datasets.load_nile().index)
        assert ph.model_of(idata).coords["state"] == (0, 1, 2)


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning")
@pytest.mark.parametrize("name", [*CASES, "reduced"])
def test_format_one_gives_the_answers_of_the_version_that_wrote_it(name, tmp_path):
    """Version 0.1.0 fitted ``CASES``, and decoded every ninth step under the first draw."""
    expected = json.loads((FORMAT_1 / "answers.json").read_text())[name]
    with az.from_netcdf(FORMAT_1 / f"{name}.nc") as idata:
        terms = ph.compute_log_likelihood(idata, "ahead").log_likelihood["y"]
        np.testing.assert_allclose(terms[0].sum("time"), expected["log_likelihoods"], atol=1e-8)
        found = ph.state_probabilities(repeated(idata, 1))
        np.testing.assert_allclose(found[::9], expected["smoothed"], atol=1e-8)
        if isinstance(y := CASES.get(name, CASES["normal"]), pd.Series):
            assert found.indexes["time"].equals(y.index)
        assert ph.score(idata, y) == pytest.approx(logsumexp(expected["log_likelihoods"], b=1 / 3))
        with warnings.catch_warnings(action="ignore", category=ph.ConvergenceWarning):
            smaller = ph.reduce(idata, 2, False, draws=3, tune=5, chains=1, progressbar=False)
        for number, result in enumerate([*answers(idata), smaller]):
            result.to_netcdf(tmp_path / f"{number}.nc")
        if name == "reduced":
            assert ph.summary(idata).order.idxmax() == 2
            assert len(ph.summary(idata).order) == 3


PANEL = pd.DataFrame({"id": np.repeat(["b", "a"], 40), "y": Y, "n": np.round(Y**2)})
PANEL = PANEL.assign(
    day=np.tile(pd.date_range("2020", periods=41).delete(9), 2),
    x=np.sin(np.arange(80)),
    kind=np.array(["wet", "dry"])[STATES],
    seen=np.where(np.arange(80) % 9 == 0, np.array(["low", "high"])[STATES], None),
)
STRUCTURES = {
    "formulas": {
        "emission": {"y": "normal", "n": "poisson"},
        "formula": ["y ~ x + kind + (1 | id)", "transition ~ x"],
        "shared": ["kind"],
    },
    "labels": {"emission": {"y": "normal", "kind": "categorical"}, "known_states": "seen"},
    "autoregression": {"emission": {"y": "normal"}, "autoregression": 2, "carry_over": False},
    "dwell": {"emission": {"y": "normal"}, "dwell": "negative_binomial"},
    "allowed": {"emission": {"y": "normal"}, "allowed": ~np.eye(3, k=2, dtype=bool)},
}


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning")
@pytest.mark.parametrize("name", STRUCTURES)
def test_a_reopened_result_keeps_its_structure(name, tmp_path):
    layout = {"individual": "id", "time": "day", "n_states": 3, "draws": 5, "tune": 30}
    idata = quick_fit(PANEL, **layout, **STRUCTURES[name])
    idata.to_netcdf(tmp_path / "fit.nc")
    future = PANEL[["x", "kind"]] if name == "formulas" else None
    functions = [
        ph.state_probabilities,
        ph.dwell_times,
        ph.emission_density,
        lambda x: ph.segments(x).to_xarray(),
        lambda x: ph.viterbi(x, data=PANEL[::-2][:9].assign(id="c")),
        lambda x: ph.pseudo_residuals(x, random_seed=1),
        lambda x: ph.forecast(x, 2, future=future, sequence=None, random_seed=1),
        lambda x: ph.compute_log_likelihood(x).log_likelihood["y"],
        *[lambda x: ph.order_posterior(x, adjust=False)] * (name != "allowed"),
    ]
    with az.from_netcdf(tmp_path / "fit.nc") as reopened:
        for function in functions:
            xr.testing.assert_equal(result := function(reopened), function(idata))
            result.to_netcdf(tmp_path / "result.nc")
        assert str(ph.summary(reopened)) == str(ph.summary(idata))
        if name == "labels":
            assert {"low", "high"} < set(ph.state_probabilities(reopened)["state"].values)


def test_opening_runs_no_code_from_the_file(tmp_path):
    idata = quick_fit(PANEL[["y", "x"]], formula="y ~ x", n_states=2, draws=3, tune=3)
    settings = json.loads(idata.posterior.attrs["pymc_hmm_overfit"])
    for term in ("open({!r}, 'w')", "I(x + open({!r}, 'w').write(''))", "np.savetxt({!r}, x)"):
        formula = ["y ~ " + term.format(str(tmp_path / "written"))]
        idata.posterior.attrs["pymc_hmm_overfit"] = json.dumps(settings | {"formula": formula})
        idata.to_netcdf(tmp_path / "fit.nc")
        with pytest.raises(ValueError, match="formula"):
            ph.viterbi(xr.load_datatree(tmp_path / "fit.nc"))
    assert not (tmp_path / "written").exists()


@pytest.mark.filterwarnings("ignore::pymc_hmm_overfit.TooFewStatesWarning")
@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-20", periods=80, tz="dateutil/Europe/Paris"),
        pd.date_range("2020-06", periods=80, tz=timezone(timedelta(hours=2), "CEST")),
        pd.date_range("1500", periods=80, freq="YS", unit="s"),
        pd.period_range("1600Q1", periods=80, freq="Q"),
        pd.Index(pd.date_range("2020", periods=80).date),
    ],
    ids=["dateutil", "offset", "early", "periods", "dates"],
)
def test_any_time_survives_a_file_and_every_result_can_be_saved(index, tmp_path):
    quick_fit(pd.Series(Y, index)[:78], n_states=2, draws=5, tune=30).to_netcdf(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        assert ph.viterbi(idata).indexes["time"].equals(index[:78])
        ahead = ph.forecast(idata, 2)
        assert ahead["time"].to_index().tolist() == index[78:].tolist()
        everyone = ph.forecast(idata, 2, sequence=None)
        for result in [*answers(idata), everyone, ph.compute_log_likelihood(idata)]:
            result.to_netcdf(tmp_path / "result.nc")


def test_a_newer_format_is_refused():
    idata = quick_fit(Y, n_states=2, draws=10)
    settings = json.loads(idata.posterior.attrs["pymc_hmm_overfit"])
    idata.posterior.attrs["pymc_hmm_overfit"] = json.dumps(settings | {"format_version": 99})
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        ph.viterbi(idata)
