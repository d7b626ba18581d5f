import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
import xarray as xr
from scipy import stats

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.ops.fused import FusedForwardBackward
from tests import oracles
from tests.helpers import point_posterior

P, HALVES = np.array([[0.7, 0.3], [0.2, 0.8]]), np.full(2, 0.5)
MEANS, RATES = np.array([0.0, 2.0]), np.array([20.0, 30.0])
NORMAL = stats.norm(MEANS)
DAYS = pd.date_range("2020-01-01", periods=4)
Y, COUNTS = np.array([0.1, 2.3, 1.1, -0.4]), np.array([21, np.nan, 28])


def exact(y, log_density=NORMAL.logpdf, lengths=None):
    table = np.nan_to_num(log_density(np.reshape(y, (-1, 1))))
    return oracles.enumerated_log_likelihood(table, P, HALVES, lengths or [len(table)])


def logp_of(model):
    return model.logp().eval(mode="FAST_COMPILE")


def observe(y, emission=None, **options):
    with pm.Model() as model:
        emission = pm.Normal.dist(MEANS) if emission is None else emission
        ph.HiddenMarkov("y", P, emission, observed=y, **options)
    return model


@pytest.mark.parametrize(
    "index",
    [DAYS.to_period(), DAYS.date, DAYS.tz_localize("UTC").tz_convert("dateutil/Asia/Tokyo")],
)
def test_any_kind_of_date_is_sampled_and_saved(index, tmp_path):
    with pm.Model():
        emission = pm.Normal.dist(pm.Normal("mu", MEANS))
        ph.HiddenMarkov("y", P, emission, observed=pd.Series(Y, index))
        idata = pm.sample(5, tune=5, chains=1, random_seed=1, progressbar=False, quiet=True)
    idata.to_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(xr.load_datatree(tmp_path / "fit.nc").observed_data["time"], DAYS)


def test_predictions_follow_the_new_length_of_the_dims():
    with pm.Model(coords={"time": range(4)}):
        x = pm.Data("x", np.zeros(4), dims="time")
        emission = pm.Normal.dist(pm.Normal("mu", shape=2) + x[:, None], 1e-3)
        ph.HiddenMarkov("y", P, emission, observed=Y, dims="time")
        pm.set_data({"x": np.arange(6.0)}, coords={"time": range(4, 10)})
        options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        found = pm.sample_posterior_predictive(
            point_posterior(mu=[1, 1]), predictions=True, **options
        )
    np.testing.assert_allclose(found.predictions["y"][0, 0], np.arange(1, 7), atol=0.01)


def test_dims_of_another_length_are_refused():
    with pm.Model(coords={"day": range(5)}), pytest.raises(ValueError, match="'day' has length 5"):
        ph.HiddenMarkov("y", P, pm.Normal.dist(MEANS), observed=Y, dims="day")


def test_a_variable_named_time_leaves_the_index_another_name():
    with pm.Model() as model:
        pm.Data("time", np.arange(4))
        ph.HiddenMarkov("y", P, pm.Normal.dist(MEANS), observed=pd.Series(Y, DAYS))
    assert model.coords["y_time"] == tuple(DAYS)


@pytest.mark.parametrize("shape", [None, 3])
def test_a_missing_count_is_never_cast_to_an_integer(shape):
    dist = ph.HiddenMarkov.dist(
        P, pm.Poisson.dist(RATES), known_states=pytensor.shared(np.full(3, np.nan)), shape=shape
    )
    with np.errstate(invalid="raise"):  # every processor flags that cast, whatever it gives
        found = pm.logp(dist, COUNTS).eval(mode="FAST_COMPILE")
    assert found == pytest.approx(exact(COUNTS, stats.poisson(RATES).logpmf))
    assert pm.logp(dist, [21, 1.5, 28]).eval(mode="FAST_COMPILE") == -np.inf


@pytest.mark.parametrize(("floatX", "count"), [("float32", 40_000), ("float64", 2**31 + 5)])
def test_large_counts_stay_whole_and_fuse(floatX, count):
    y, rates = np.array([count, count + 100]), np.array([count, count + 50.0])
    with pytensor.config.change_flags(floatX=floatX):
        model = observe(y, pm.Poisson.dist(rates))
        function = pm.compile([], model.logp(), mode=pytensor.compile.Mode("py", None))
    assert function() == pytest.approx(exact(y, stats.poisson(rates).logpmf), rel=1e-5)
    ops = [getattr(node.op, "core_op", node.op) for node in function.maker.fgraph.apply_nodes]
    assert any(isinstance(op, FusedForwardBackward) for op in ops)
    kept = pm.backends.arviz.find_observations(model)["y"]
    np.testing.assert_array_equal(kept, y, strict=True)


def test_gaps_can_be_set_later():
    with pm.Model() as model:
        floats, integers = pm.Data("floats", [1.0, 2.0]), pm.Data("integers", np.array([1, 2]))
        series = ph.HiddenMarkov("y", P, pm.Poisson.dist(RATES), observed=floats)
        ph.HiddenMarkov("z", P, pm.Poisson.dist(RATES), observed=integers)
        pm.set_data({"floats": COUNTS})
        with pytest.raises(ValueError, match="Create it as floats"):
            pm.set_data({"integers": COUNTS})
    found = model.compile_logp([series])({})
    assert found == pytest.approx(exact(COUNTS, stats.poisson(RATES).logpmf))


@pytest.mark.parametrize(
    "y", [COUNTS, np.ma.array([21, 5, 28.0], mask=[0, 1, 0]), pd.Series(COUNTS)]
)
def test_gaps_can_be_observed_later(y):
    with pm.Model() as model:
        ph.HiddenMarkov("y", P, pm.Normal.dist(MEANS), shape=3)
        ph.HiddenMarkov("z", P, pm.Poisson.dist(RATES), shape=3, dtype="float64")
    expected = exact(COUNTS) + exact(COUNTS, stats.poisson(RATES).logpmf)
    assert logp_of(pm.observe(model, {"y": y, "z": y})) == pytest.approx(expected)


def test_minibatches_hold_whole_series():
    with pytest.raises(ValueError, match="whole series"):
        observe(pm.Minibatch(Y, batch_size=2), total_size=4)
    model = observe(pm.Minibatch(np.tile(Y, (10, 1)), batch_size=2), total_size=10)
    assert model.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(10 * exact(Y))


def test_priors_with_named_axes_are_passed_by_their_values():
    with pm.Model(coords={"state": [0, 1], "next_state": [0, 1]}) as model:
        a = pmd.as_xtensor(np.ones((2, 2)), dims=("state", "next_state"))
        matrix = pmd.Dirichlet("P", a, core_dims="next_state")
        mu = pmd.Normal("mu", dims="state")
        with pytest.raises(TypeError, match=r"`transition` has the named axes.*\.values"):
            ph.HiddenMarkov("y", matrix, pm.Normal.dist(mu.values), observed=Y)
        with pytest.raises(TypeError, match=r"`emission` has the named axes.*\.values"):
            ph.HiddenMarkov("y", matrix.values, pmd.Normal.dist(mu), observed=Y)
        series = ph.HiddenMarkov("y", matrix.values, pm.Normal.dist(mu.values), observed=Y)
    point = {"P_simplex__": np.log(P[:, :1] / P[:, 1:]) / 2, "mu": MEANS}
    assert model.compile_logp([series], mode="FAST_COMPILE")(point) == pytest.approx(exact(Y))


def panel(animals, days):
    return pd.Series(
        Y, pd.MultiIndex.from_arrays([[*animals], DAYS[days]], names=["animal", "time"])
    )


@pytest.mark.parametrize("swap", [False, True])
def test_the_individuals_of_an_index_give_the_lengths(swap):
    y = panel("bbba", [0, 1, 2, 0])
    model = observe(y.swaplevel() if swap else y)
    assert logp_of(model) == pytest.approx(exact(Y, lengths=[3, 1]))
    assert model.coords["time"] == tuple(DAYS[[0, 1, 2, 0]])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.Series(Y, DAYS).drop(DAYS[2]), "position 2.*follows a gap.*reindex"),
        (pd.Series(Y, DAYS[::-1]), "position 0.*out of order.*Sort"),
        (pd.Series(Y, DAYS[[0, 2, 1, 3]].date), "position 1.*out of order"),
        (pd.Series(Y, DAYS[[0, 1, 0, 1]]), "(?s)repeats the time.*lengths="),
        (panel("abab", [0, 0, 1, 1]), "position 2.*out of order"),
        ([pd.Series(Y, DAYS), pd.Series(Y, DAYS[::-1])], "out of order"),
        (xr.DataArray([Y, Y], {"time": DAYS[::-1]}, ("animal", "time")), "out of order"),
        (xr.DataArray([Y, Y], {"day": DAYS}, ("animal", "day")).T, "along 'animal', not 'day'"),
        (pd.DataFrame({"a": Y, "b": Y, "c": Y}, DAYS), "3 columns.*Channels"),
    ],
)
def test_a_table_whose_rows_are_not_the_steps_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        observe(y)


@pytest.mark.parametrize(
    ("y", "lengths"),
    [
        (pd.Series(Y, [7, 2, 40, 3]), None),
        (pd.Series(Y, pd.bdate_range("2021-01-07", periods=4)), None),
        (pd.Series(Y, DAYS[[0, 1, 0, 1]]), [2, 2]),
        (xr.DataArray([Y], {"time": DAYS}, ("animal", "time")), None),
    ],
)
def test_a_table_whose_rows_are_the_steps_is_taken_as_it_is(y, lengths):
    assert logp_of(observe(y, lengths=lengths)) == pytest.approx(exact(Y, lengths=lengths))
