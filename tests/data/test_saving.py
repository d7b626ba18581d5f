import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pymc_hmm_overfit.data.reading import read_data
from pymc_hmm_overfit.data.saving import from_format_1, from_groups, to_groups
from pymc_hmm_overfit.datasets import load_nile
from tests.data.tables import INDEXES, OPTIONS, N, Y, assert_same_steps, panel

SHUFFLED = panel().drop([3, 20]).sample(frac=1, random_state=0)
CASES = {name: (pd.Series(Y, index).iloc[np.r_[:5, 7:N]], {}) for name, index in INDEXES.items()}
CASES |= {
    "array": (Y.reshape(-1, 2), {}),
    "labels": (pd.Series(Y, [f"día {i}" for i in range(N)]), {}),
    "large": ([2**63 + 1, 2**63 + 2], {"categorical": True}),
    "bins": (pd.cut(Y, 3), {"categorical": True}),
    "panel": (SHUFFLED, OPTIONS),
    "two keys": (SHUFFLED, OPTIONS | {"individual": ["sex", "animal"], "time": "date"}),
}


def tree_of(data):
    observed, constant, settings = to_groups(data, whole=False)
    tree = xr.DataTree.from_dict({"observed_data": observed, "constant_data": constant})
    return tree, json.loads(json.dumps(settings))


@pytest.mark.filterwarnings("ignore:::zarr")
@pytest.mark.parametrize(
    ("case", "engine"),
    [(case, "h5netcdf") for case in CASES]
    + [(case, "zarr") for case in ["panel", "labels", "hours", "old days"]],
)
def test_data_come_back_from_a_file_exactly(case, engine, tmp_path):
    y, options = CASES[case]
    data = read_data(y, **options)
    tree, settings = tree_of(data)
    tree.to_zarr(tmp_path / "f") if engine == "zarr" else tree.to_netcdf(tmp_path / "f")
    with xr.open_datatree(tmp_path / "f", engine=engine) as opened:
        found = from_groups(opened["observed_data"], opened["constant_data"], settings)
    assert_same_steps(found, data)
    assert_same_steps(found.encoder.read(y), data)
    np.testing.assert_array_equal(found.rows, data.rows)
    pd.testing.assert_index_equal(found.time, data.time, exact=True, check_freq=False)
    assert repr(found.encoder) == repr(data.encoder)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_results_keep_the_labels_and_can_be_saved(index, tmp_path):
    data = read_data(pd.Series(Y, index))
    result = xr.DataArray(Y, data.row_coords, "time", name="y")
    assert result.indexes["time"].equals(data.time)
    assert result.sel(time=index[7]) == Y[7]
    assert (result - result.to_series().to_xarray()).values.tolist() == [0] * N
    (2 * result[5:]).to_netcdf(tmp_path / "f")
    opened = xr.load_dataarray(tmp_path / "f")
    np.testing.assert_array_equal(opened, 2 * Y[5:])
    assert opened.indexes["time"].is_unique


def test_complete_counts_are_stored_as_integers():
    assert to_groups(read_data([1, 2]), whole=True)[0]["y"].dtype == np.int64
    assert to_groups(read_data([1, np.nan]), whole=True)[0]["y"].dtype == float


@pytest.mark.parametrize(
    "subset", [{"time": slice(5)}, {"time": slice(None, None, -1)}, {"channel": [1, 0]}]
)
def test_a_subset_is_refused(subset):
    observed, constant, settings = to_groups(read_data(SHUFFLED, **OPTIONS), whole=False)
    with pytest.raises(ValueError, match="Only `chain` and `draw` can be subset"):
        from_groups(observed.isel(subset), constant, settings)


def test_format_one_is_read_as_it_was_fitted():
    with xr.open_datatree(Path(__file__).parents[1] / "draws" / "format_1.nc") as idata:
        data = from_format_1(idata, json.loads(idata["posterior"].attrs["pymc_hmm_overfit"]))
    np.testing.assert_array_equal(data.values[:, 0], load_nile())
    assert data.time.equals(load_nile().index)
    assert data.later_times(0, 1).tolist() == [1971]


@pytest.mark.parametrize("decode", [False, xr.coders.CFDatetimeCoder(time_unit="s")])
def test_format_one_keeps_early_dates_and_closed_gaps(decode, tmp_path):
    time = INDEXES["old years"].delete(3)
    groups = {
        "posterior": xr.Dataset(coords={"state": [0, 1]}),
        "observed_data": xr.Dataset({"y": ("time", Y[1:])}, {"time": time}),
        "constant_data": xr.Dataset({"lengths": ("sequence", [N - 1])}),
    }
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "f")
    with xr.open_datatree(tmp_path / "f", decode_times=decode) as idata:
        data = from_format_1(idata, {"time_zone": None, "period": None})
    assert data.time.tolist() == time.tolist()
    np.testing.assert_array_equal(data.values[:, 0], Y[1:])
