import tracemalloc
from importlib.resources import files

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from pymc_hmm_overfit import datasets
from pymc_hmm_overfit.data.reading import read_data
from tests import oracles
from tests.data.tables import DAYS, OPTIONS, N, Y, assert_same_steps, panel

COUNTS = np.random.default_rng(0).poisson(3, N)
PANEL = panel()


@pytest.mark.parametrize("categorical", [False, True])
def test_every_container_gives_the_same_values(categorical):
    expected = np.unique(COUNTS, return_inverse=True)[1] if categorical else COUNTS
    for y in [
        COUNTS.tolist(),
        COUNTS.astype("uint8"),
        COUNTS.astype("float32"),
        COUNTS[:, None].tolist(),
        np.repeat(COUNTS, 2)[::2],
        np.ma.array(COUNTS),
        [COUNTS],
        pd.Series(COUNTS, DAYS),
        pd.Series(COUNTS, [f"day {i}" for i in range(N)]),
        pd.Series(COUNTS, dtype="Int64"),
        pd.Series(COUNTS, dtype="category"),
        pd.DataFrame(COUNTS),
        pd.DataFrame({"count": COUNTS}),
        xr.DataArray(COUNTS),
        xr.DataArray(COUNTS, {"day": DAYS}),
        pl.Series(COUNTS),
        pl.LazyFrame({"count": COUNTS}),
        pa.array(COUNTS),
        pa.table({"count": COUNTS}),
    ]:
        data = read_data(y, categorical=categorical)
        np.testing.assert_array_equal(data.values, expected[:, None].astype(float), strict=True)
        np.testing.assert_array_equal(data.encoder.read(y).values, data.values)
        assert data.encoder.channels is None


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_order_of_rows_nor_the_library_matters(seed):
    expected = read_data(PANEL, **OPTIONS)
    np.testing.assert_array_equal(expected.values[:, 0], PANEL["y"])
    shuffled = PANEL.sample(frac=1, random_state=seed)
    indexed = shuffled.set_index(["wave", "animal"])
    for table in [shuffled, indexed, pl.from_pandas(shuffled), pa.table(shuffled)]:
        for data in [read_data(table, **OPTIONS), expected.encoder.read(table)]:
            assert_same_steps(data, expected)
            np.testing.assert_array_equal(data.rows, shuffled.index)
            assert data.row_coords["individual"][1].tolist() == shuffled["animal"].tolist()


@pytest.mark.parametrize("time", ["wave", "date"])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_multiindex_is_read_in_either_order(time, numbered):
    table = PANEL.assign(animal=PANEL["animal"].map(ord)) if numbered else PANEL
    series = table.sample(frac=1, random_state=0).set_index(["animal", time])["y"]
    for y in [series, series.swaplevel(), series.rename_axis([None, None])]:
        data = read_data(y)
        assert data.lengths.tolist() == [12, 20, 8]
        np.testing.assert_array_equal(data.values[:, 0], PANEL["y"])


def test_lengths_lists_and_several_keys_tell_sequences_apart():
    dated = PANEL.set_index("date")["y"]
    parts = [part for _, part in dated.groupby(PANEL["animal"].to_numpy())]
    assert_same_steps(read_data(dated, lengths=[12, 20, 8]), read_data(parts))
    data = read_data(PANEL[["sex", "animal", "y"]], individual=["sex", "animal"])
    assert data.individuals.tolist() == ["f:a", "f:c", "m:b"]
    assert data.lengths.tolist() == [12, 8, 20]
    months = pd.MultiIndex.from_product([range(2000, 2004), range(1, 11)])
    np.testing.assert_array_equal(read_data(pd.Series(Y, months), step="row").values[:, 0], Y)


def test_dropping_a_row_equals_blanking_it():
    blanked = PANEL.copy()
    blanked.loc[[3, 4, 20], ["y", "call", "x", "food", "sex", "state"]] = None
    data = read_data(PANEL.drop([3, 4, 20]), **OPTIONS)
    assert_same_steps(data, read_data(blanked, **OPTIONS))
    assert data.covariates["x"][3] == PANEL["x"][5]
    assert data.covariates["wave"].tolist() == PANEL["wave"].tolist()
    assert data.describe_row(5) == "position 3 (time 7, individual 'a')"
    assert data.describe_row(4).startswith("a step before position 3")


def test_channels_are_found_and_matched_by_name():
    table = PANEL[["y", "x", "wave"]].iloc[:12]
    assert read_data(table, time="wave").encoder.channels == ("y", "x")
    assert read_data(table, covariates=["y", "wave"]).encoder.column_names == ("y", "x")
    assert read_data(table, response=["x.sigma", "transition"]).encoder.name == "x"
    assert read_data(pd.DataFrame({0: Y, "y": -Y}), covariates=["y"]).values[0, 0] == Y[0]
    assert read_data(Y, vector=True).encoder.channels == (0,)
    assert read_data(Y, columns=["a"]).encoder.channels == ("a",)
    data = read_data([table, table[["x", "wave", "y"]]], vector=True)
    np.testing.assert_array_equal(data.values, np.tile(table, (2, 1)))
    np.testing.assert_array_equal(data.encoder.read(PANEL.iloc[:12, ::-1]).values, table)
    np.testing.assert_array_equal(data.encoder.read([[1, 2, 3]]).values, [[1, 2, 3]])


def test_masked_rows_are_missing():
    masked = np.ma.masked_greater(Y.reshape(-1, 2), 1)
    for y in [masked, list(masked)]:
        np.testing.assert_array_equal(read_data(y, vector=True).values, masked.filled(np.nan))
    assert read_data(list(masked)).lengths.tolist() == [2] * 20
    np.testing.assert_array_equal(read_data(list(masked[:, 0])).observed, ~masked.mask[:, 0])


def test_categories_keep_their_labels():
    def labels(y):
        return read_data(y, categorical=True).encoder.categories[0].tolist()

    big = [2**60 + 1, None, 2**60]
    for y in [big, [big[0], np.nan, big[2]], pd.Series(big, dtype="Int64"), pl.Series(big)]:
        assert labels(y) == [2**60, 2**60 + 1]
    assert labels(["b", np.nan, "a", 1]) == ["1", "a", "b"]
    assert labels([True, False]) == [0, 1]
    declared = pd.Categorical(["low", "high"], ["low", "mid", "high"])
    assert labels(declared) == labels(pl.Series(list(declared), dtype=pl.Enum(labels(declared))))
    encoder = read_data(declared, categorical=True).encoder
    assert encoder.read(["high", "mid"]).values[:, 0].tolist() == [2, 1]
    with pytest.raises(ValueError, match="'top' at position 1"):
        encoder.read(["low", "top"])


def test_strings_of_letters_are_sequences():
    assert read_data("GATTACA", categorical=True).values[:, 0].tolist() == [2, 0, 3, 3, 0, 1, 0]
    data = read_data(["ACGT" * 50] * 3, categorical=True)
    assert data.lengths.tolist() == [200] * 3
    assert data.encoder.read(["TT", "GCA"]).values[:, 0].tolist() == [3, 3, 2, 1, 0]
    assert read_data(["wet", "dry", "wet"], categorical=True).lengths.tolist() == [3]


def test_known_states_are_numbers_or_names():
    def read(states):
        data = read_data(Y[:3], known_states=states, n_states=3)
        return data.known_states.tolist(), data.encoder.state_names

    assert read([2, np.nan, -1]) == ([2, -1, -1], None)
    assert read(["z", -1, "a"]) == ([1, -1, 0], ("a", "z"))
    assert read(pd.Categorical(["z", None, "a"], ["z", "m", "a"])) == ([0, -1, 2], ("z", "m", "a"))
    encoder = read_data(PANEL, **OPTIONS).encoder
    assert encoder.read(PANEL.drop(columns="state")).known_states is None


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([], {}, "empty"),
        ([1, np.inf, 2], {}, "infinite.*position 1"),
        ([1, 2, "three"], {}, "text.*position 2"),
        (DAYS, {}, "real numbers"),
        (np.ones((9, 2)), {"vector": False}, "mvnormal"),
        (np.ones((3, 60)), {"vector": True}, "Transpose"),
        (np.ones((3, 3, 3)), {}, r"shape \(3, 3, 3\)"),
        (Y, {"categorical": True}, "fractional"),
        (Y, {"lengths": [10, 10]}, "add up to 20"),
        ([Y, Y], {"lengths": [N, N]}, "not both"),
        (PANEL[["y", "y"]], {}, "Two columns are named 'y'"),
        (PANEL[["y", "call"]], {}, "'call' must be numbers"),
        (PANEL, OPTIONS | {"covariates": ["fod"]}, "'fod'.*Did you mean 'food'"),
        (PANEL, OPTIONS | {"columns": ["cal"]}, "Did you mean 'call'"),
        (PANEL, OPTIONS | {"covariates": ["date"]}, "holds times"),
        (PANEL, OPTIONS | {"time": "food"}, "cannot be put in order"),
        (PANEL, OPTIONS | {"individual": "state"}, "individual cannot be missing"),
        (PANEL, OPTIONS | {"n_states": 1}, "names 2 states"),
        (PANEL.assign(x=PANEL["x"].drop(13)), OPTIONS, r"'x'.*position 13 \(time 1, .*'b'\)"),
        (Y, {"known_states": [0, 1]}, "2 entries"),
        (Y, {"known_states": COUNTS, "n_states": 2}, "from 0 to 1"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        read_data(y, **options)


def test_data_past_a_limit_are_refused_before_they_take_memory():
    long = np.broadcast_to(np.float32(1), 150_000_000)
    sparse = pd.Series(Y[:4], pd.Index([0, 1, 2, 10**15], name="t"))
    tracemalloc.start()
    for y in [long, [long, long], range(10**12), sparse]:
        with pytest.raises(ValueError, match="limit"):
            read_data(y, n_states=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


def test_new_rows_join_their_own_individuals():
    early, late = PANEL.query("wave < 8 and animal < 'c'"), PANEL.query("wave > 9 or animal == 'c'")
    data, late = read_data(early, **OPTIONS), late.sample(frac=1, random_state=0)
    joined = data.followed_by(data.encoder.read(late))
    assert_same_steps(joined, read_data(pd.concat([early, late]), **OPTIONS))
    np.testing.assert_array_equal(joined.values[joined.rows, 0], late["y"])
    with pytest.raises(ValueError, match="no column 'animal'"):
        data.encoder.read(late.drop(columns="animal"))
    plain = read_data([Y, Y[:5]])
    joined = plain.followed_by(plain.encoder.read(Y[5:]))
    assert_same_steps(joined, read_data([Y, Y]))


def test_a_continuation_takes_covariates_from_the_data_and_then_the_future():
    data = read_data(PANEL, **OPTIONS)
    past = np.arange(60.0).reshape(3, 10, 2)
    future = pd.DataFrame({"x": [10.0, 20.0], "food": ["oats", "hay"]})
    window = data.continued(-1, past, 1, future)
    assert window.individuals.tolist() == ["c"] * 3
    assert window.clock.tolist() == window.covariates["wave"].tolist() == list(range(4, 14)) * 3
    assert window.covariates["x"].tolist() == [*PANEL["x"][[32, *range(32, N)]], 10.0] * 3
    np.testing.assert_array_equal(window.values, past.reshape(30, 2))
    last = data.continued(1, past[:1, :1], 2, future).covariates
    assert last.values.tolist() == [[20.0, "hay", "m", 21.0]]
    with pytest.raises(ValueError, match=r"future of \['food'\]"):
        data.continued(0, past, 1, future[["x"]])


def test_real_quarters_given_as_text():
    table = pd.read_csv(files(datasets) / "fedfunds.csv", comment="#")
    funds = read_data(table, response=["fedfunds"], time="quarter")
    assert funds.clock.tolist() == list(range(226))


def test_real_tables():
    elk = oracles.reference_data("elk")
    data = read_data(
        elk, columns=["step_km", "angle"], individual="id", covariates=["dist_water_m"]
    )
    assert data.lengths.tolist() == elk.groupby("id").size().tolist()
    clones = oracles.reference_data("coriell")
    with pytest.raises(ValueError, match='step="row"'):
        read_data(clones, columns=["gm05296"], individual="chromosome", time="position_kb")
