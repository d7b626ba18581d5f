import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from pymc_hmm_overfit.data.reading import read_data
from tests.data.tables import DAYS, HOURS, INDEXES, N, Y, assert_same_steps

each_index = pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)


def rows_of(index, **options):
    return read_data(pd.Series(Y[: len(index)], index), **options).rows.tolist()


@each_index
def test_any_regular_index_in_any_order_gives_the_same_steps(index):
    series = pd.Series(Y, index)
    shuffled = series.rename_axis("t").sample(frac=1, random_state=0)
    for given in [series, series.iloc[::-1], shuffled]:
        data = read_data(given)
        np.testing.assert_array_equal(data.values[:, 0], Y)
        np.testing.assert_array_equal(data.values[data.rows, 0], given)
        assert data.time.tolist() == given.index.tolist()
        np.testing.assert_allclose(np.diff(data.clock), data.encoder.tick)


@each_index
def test_dropping_rows_equals_blanking_them(index):
    series, lost = pd.Series(Y, index), np.isin(np.arange(N), [3, 17, 18, 19, 30])
    assert_same_steps(read_data(series[~lost]), read_data(series.mask(lost)))


@each_index
def test_later_times_and_new_data_go_on_from_the_training_data(index):
    series = pd.Series(Y, index)
    data, later = read_data(series.iloc[:24]), index[24:]
    if index.inferred_type != "string":
        expected = pytest.approx(later.tolist()) if index.dtype.kind == "f" else later.tolist()
        assert data.later_times(0, N - 24).tolist() == expected
    joined = data.followed_by(data.encoder.read(series.iloc[27:]))
    assert_same_steps(joined, read_data(series.mask(np.isin(np.arange(N), [24, 25, 26]))))
    assert joined.rows.tolist() == list(range(27, N))
    with pytest.raises(ValueError, match=r"position 0.*overlaps"):
        data.followed_by(data.encoder.read(series.iloc[23:]))


def test_unnamed_integers_are_time_only_if_they_plainly_are():
    assert rows_of([2011, 2013, 2015, 2018, 2020]) == [0, 2, 4, 7, 9]
    assert rows_of([1_600_000_000, 1_600_000_060, 1_600_000_180]) == [0, 1, 3]
    for leftover in [[0, 1, 4, 9], [3, 0, 2, 1], [3, 2, 1, 0], [0, 1, 0, 1], [10, 20, 30, 40]]:
        assert rows_of(leftover) == [0, 1, 2, 3]
    assert rows_of(pd.Index([7, 0, 40], name="record_id")) == [0, 1, 2]
    assert rows_of([0, 1, 4, 9], step=1) == [0, 1, 4, 9]
    assert rows_of([2013, 2011, 2012], step="row") == [0, 1, 2]
    assert read_data(Y).later_times(0, 2).tolist() == [N, N + 1]
    assert read_data(pd.Series(Y[:4], [0, 1, 4, 9])).later_times(0, 2) is None


def test_weekends_and_holidays_are_no_gaps_but_a_missed_trading_day_is():
    days = pd.bdate_range("2020-12-07", periods=N + 2).drop(["2020-12-25", "2021-01-01"])
    data = read_data(series := pd.Series(Y, days))
    assert data.lengths.tolist() == [N]
    assert data.later_times(0, 9).equals(pd.bdate_range(days[-1], periods=10)[1:])
    before = read_data(series[:"2020-12-24"])
    assert_same_steps(before.followed_by(before.encoder.read(series["2020-12-28":])), data)
    stocks = read_data(pd.concat({"a": series, "b": series.drop(days[7])}))
    assert stocks.lengths.tolist() == [N, N]
    assert rows_of(days, step="B")[-1] == N + 1
    assert rows_of(days, step="1D") == (days - days[0]).days.tolist()
    assert rows_of(days.delete(range(22, 32)))[-1] == N - 1
    with pytest.raises(ValueError, match="weekend"):
        data.encoder.read(pd.Series(Y, DAYS))


def test_fixes_a_few_seconds_off_the_hour_are_regular():
    hours = np.r_[:20, 500:520]
    jitter = np.random.default_rng(1).uniform(-20, 20, N)
    times = pd.Timestamp("2020") + pd.to_timedelta(3600 * hours + jitter, unit="s")
    assert rows_of(times) == hours.tolist()


def test_a_declared_step_takes_the_nearest():
    times = pd.Index([0.0, 1.2, 1.9, 5.3], name="t")
    assert rows_of(times, step=1) == [0, 1, 2, 5]
    assert rows_of(times[::-1], step="row") == [3, 2, 1, 0]
    assert rows_of(HOURS[:3], step="30min") == rows_of(HOURS[:3], step=pd.Timedelta("30min"))
    assert rows_of(INDEXES["years"][:3], step="3 months") == [0, 4, 8]
    assert rows_of(INDEXES["periods"][:5:2], step=1) == [0, 2, 4]
    assert rows_of(DAYS[[0, 0, 1]], step="row") == [0, 1, 2]


def test_an_ordered_categorical_is_time():
    visit = pd.Categorical(["end", "start", "early"], ["start", "early", "late", "end"], True)
    assert read_data(pd.DataFrame({"y": Y[:3], "v": visit}), time="v").rows.tolist() == [3, 0, 1]


@pytest.mark.parametrize(
    ("index", "options", "message"),
    [
        (np.cumsum(np.random.default_rng(0).exponential(size=N)), {}, "no common step.*`step=`"),
        (pd.Index([0, 28, 61, 85, 125], name="day"), {}, "no common step"),
        (HOURS[:-1].insert(5, HOURS[4] + pd.Timedelta("30min")), {}, "no common step.*position 5"),
        (HOURS, {"step": "3h"}, "position 1.*same step"),
        (HOURS, {"step": "1us"}, "gaps.*limit"),
        (HOURS, {"step": 2}, "positive duration"),
        (HOURS, {"step": "soon"}, "positive duration"),
        (INDEXES["waves"], {"step": "1h"}, "positive number"),
        (pd.RangeIndex(N), {"step": "1h"}, "needs times"),
        (DAYS[:20].append(DAYS[:20]), {}, "position 20.*repeats.*`individual=` or `lengths=`"),
        (DAYS[:20].append(DAYS[:20]), {"step": "row"}, "repeats"),
        (DAYS[:5].insert(2, pd.NaT), {}, "missing.*position 2"),
        ([2013, 2011, 2012], {}, "times or leftover"),
        ([30, 20, 10], {}, "times or leftover"),
        (pd.Index([202011, 202012, 202101], name="month"), {}, "dates written as numbers"),
        (DAYS.strftime("%d/%m/%Y"), {}, "pd.to_datetime"),
        (HOURS.tz_convert(tz.tzstr("EST5EDT")), {}, "named zone"),
        (pd.MultiIndex.from_product([range(2000, 2003), range(1, 13)]), {}, "`time=`"),
        (pd.MultiIndex.from_product([[1, 2], [1, 2]], names=["year", "month"]), {}, "`time=`"),
        (pd.MultiIndex.from_product([DAYS[:2], range(9)], names=["date", "hour"]), {}, "`time=`"),
        (pd.MultiIndex.from_product([DAYS[:2], range(9)]), {}, "`individual=`"),
    ],
)
def test_unclear_times_are_refused_with_the_way_out(index, options, message):
    with pytest.raises(ValueError, match=message):
        rows_of(index, **options)


def test_new_times_must_keep_to_the_training_step():
    encoder = read_data(pd.Series(Y, HOURS)).encoder
    assert encoder.read(pd.Series(Y[:3], HOURS[4:13:3])).clock.tolist() == list(range(4, 11))
    with pytest.raises(ValueError, match="between the steps"):
        encoder.read(pd.Series(Y, pd.date_range(HOURS[0], periods=N, freq="90min")))
    with pytest.raises(ValueError, match="were dates"):
        encoder.read(pd.Series(Y, INDEXES["waves"]))
