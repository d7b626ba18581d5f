from itertools import pairwise

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.plots.canvas import GREY, PALE, state_colour
from tests import oracles
from tests.helpers import point_posterior, quick_fit

Y, STATES = oracles.normal_series(0, [0, 9], 120)
RNG = np.random.default_rng(1)
MARKUP = r"<b>cost</b> $$\oops$$"
SERIES = pd.Series(Y, pd.date_range("2020-01-01", periods=120, name="day"), name=MARKUP)
ANIMALS = pd.DataFrame(
    {
        "id": np.repeat(["elk", MARKUP, "doe"], 40),
        "hour": np.tile(np.arange(40), 3),
        "step": RNG.gamma(4, 0.02 + 3 * STATES**2 * RNG.random(120)),
        "turn": RNG.vonmises(np.pi * (1 - STATES), 2),
        "water": RNG.normal(size=120),
        "east": RNG.normal(size=120).cumsum(),
        "north": RNG.normal(size=120).cumsum(),
    }
).drop([10, 11, 50])
SHORT = {"n_states": 2, "draws": 30, "tune": 100}


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def series():
    return quick_fit(SERIES, **SHORT)


@pytest.fixture(scope="module")
def animals():
    options = {"individual": "id", "time": "hour", "formula": "transition ~ water"}
    shuffled = ANIMALS.sample(frac=1, random_state=0)
    return quick_fit(shuffled, {"step": "gamma", "turn": "vonmises"}, **SHORT | options)


def drawn(collection, panel, function, colour=None):
    """Return what the backend that draws nothing was asked to draw."""
    found = [x for x in collection.get_target(panel, {}) if x["function"] == function]
    return [x for x in found if colour in {None, x.get("color"), x.get("facecolor")}]


def texts(collection, panel):
    return " ".join(str(x.get("string", "")) for x in collection.get_target(panel, {}))


def bars(collection, panel, colour):
    (area,) = drawn(collection, panel, "fill_between_y", colour)
    left, right = area["x"][::4], area["x"][2::4]
    return (left + right) / 2, area["y_top"][1::4], right - left


def shares(collection, state):
    (area,) = drawn(collection, "probability", "fill_between_y", state_colour(state))
    return (area["y_top"] - area["y_bottom"])[::2]


def known_model(y, **options):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        ph.HiddenMarkov("y", oracles.sticky(2, 0.8), pm.Normal.dist(mu), observed=y, **options)
    return {"idata": point_posterior(mu=[0, 9]), "model": model, "backend": "none"}


def test_states_colour_new_data_and_stack_their_probabilities(series):
    found = ph.plot_states(series, data=SERIES[50:], backend="none")
    expected = ph.state_probabilities(series, data=SERIES[50:])
    for state in (0, 1):
        (points,) = drawn(found, "data", "scatter", state_colour(state))
        np.testing.assert_array_equal(points["y"], Y[50:][STATES[50:] == state])
        np.testing.assert_array_equal(points["x"], SERIES.index[50:][STATES[50:] == state])
        np.testing.assert_allclose(shares(found, state), expected[:, state], atol=1e-12)
    assert MARKUP in texts(found, "data")
    assert "day" in texts(found, "probability")


def test_the_line_breaks_between_individuals_and_at_gaps(animals):
    (line,) = drawn(ph.plot_states(animals, backend="none"), "data", "line")
    np.testing.assert_array_equal(
        line["y"][~np.isnan(line["y"])], ANIMALS.sort_values("id", kind="stable")["step"]
    )
    assert np.isnan(line["y"]).sum() == 4


def test_a_long_series_of_categories_appears_as_shares():
    letters = np.array(["a", "b"])[
        (np.random.default_rng(0).random(3000) < np.repeat([0.1, 0.9], 1500)).astype(int)
    ]
    idata = quick_fit(letters, "categorical", **SHORT)
    first, _ = drawn(ph.plot_states(idata, backend="none"), "data", "line")
    np.testing.assert_allclose(first["y"], (letters == "a").reshape(100, 30).mean(axis=1))
    (points,) = drawn(
        ph.plot_emissions(idata, backend="none"), "emissions", "scatter", state_colour(0)
    )
    np.testing.assert_allclose(points["y"], [0.9, 0.1], atol=0.03)


def test_fast_switching_is_averaged():
    found = ph.plot_states(**known_model(np.tile([0.0, 9, 9], 450)))
    np.testing.assert_allclose(shares(found, 1), np.full(150, 2 / 3))
    assert "means of 9 steps" in texts(found, "probability")


def test_emissions_are_weighted_and_add_up_over_the_histogram():
    found = ph.plot_emissions(**known_model(Y))
    *curves, total = drawn(found, "emissions", "line")
    expected = stats.norm.pdf(total["x"][:, None], [0, 9]) * np.bincount(STATES) / len(Y)
    np.testing.assert_allclose(np.transpose([x["y"] for x in curves]), expected, atol=1e-5)
    np.testing.assert_allclose(total["y"], expected.sum(axis=1), atol=1e-5)
    _, heights, _ = bars(found, "emissions", PALE)
    np.testing.assert_allclose(heights, np.histogram(Y, len(heights), density=True)[0])


def test_emissions_with_covariates_are_averaged_over_the_data():
    table = pd.DataFrame({"y": Y + 4 * (x := np.random.default_rng(2).normal(size=120)), "x": x})
    idata = quick_fit(table, formula="y ~ x", shared=["x", "sigma"], **SHORT)
    found = ph.plot_emissions(idata, backend="none")
    (places, _, widths), total = (
        bars(found, "emissions", PALE),
        drawn(found, "emissions", "line")[-1],
    )
    at = idata.posterior.dataset.mean(["chain", "draw"])
    law = stats.norm(at["mu_Intercept"].values[STATES] + at["mu_x"].item() * x, at["sigma"].item())
    cdfs = [law.cdf((places + side * widths)[:, None]) for side in (-0.5, 0.5)]
    np.testing.assert_allclose(total["y"], (cdfs[1] - cdfs[0]).mean(axis=1) / widths, atol=0.001)


@pytest.mark.parametrize("channel", ["step", "turn"])
def test_skewed_lengths_get_a_log_axis_and_angles_stay_on_the_circle(animals, channel):
    found = ph.plot_emissions(animals, channel=channel, backend="none")
    total, lengths = drawn(found, "emissions", "line")[-1], np.log10(ANIMALS["step"])
    ends = [lengths.min(), lengths.max()] if channel == "step" else [-np.pi, np.pi]
    assert ends[0] < total["x"][0] < total["x"][-1] < ends[1]
    assert np.trapezoid(total["y"], total["x"]) == pytest.approx(1, abs=0.03)


def test_the_autocorrelation_of_a_panel_stays_within_its_sequences():
    options = known_model(Y, lengths=[4] * 30)
    found = ph.plot_residuals(**options)
    residuals = ph.pseudo_residuals(options["idata"], model=options["model"]).values
    np.testing.assert_allclose(drawn(found, "course", "scatter")[0]["y"], residuals)
    np.testing.assert_allclose(drawn(found, "quantiles", "scatter")[0]["y"], np.sort(residuals))
    lags, heights, _ = bars(found, "autocorrelation", GREY)
    z = stats.zscore(residuals).reshape(30, 4)
    np.testing.assert_allclose(lags, [1, 2, 3])
    np.testing.assert_allclose(heights, [(z[:, k:] * z[:, :-k]).mean() for k in (1, 2, 3)])


def test_the_forecast_has_its_bands_and_the_states_of_the_past(series):
    found = ph.plot_forecast(series, 4, data=SERIES[:90], random_seed=0, backend="none")
    ahead = ph.forecast(series, 4, data=SERIES[:90], random_seed=0)
    for band, mass in zip(drawn(found, "data", "fill_between_y"), (0.89, 0.5), strict=True):
        upper = ahead["y"].quantile((1 + mass) / 2, ["chain", "draw"], method="nearest")
        np.testing.assert_allclose(band["y_top"], [Y[89], *upper])
        np.testing.assert_array_equal(band["x"], SERIES.index[89:94])
    np.testing.assert_allclose(
        shares(found, 1), [*STATES[30:90], *ahead["probability"][:, 1]], atol=1e-4
    )
    legend = ph.plot_forecast(series, backend="matplotlib").viz["figure"].item().legends[0]
    assert [x.get_text() for x in legend.texts][2:] == ["median", "89% interval", "50% interval"]


def test_stays_that_a_sequence_cuts_short_are_censored():
    # State 0 has whole stays of 1, 2 and 3 steps, and one that is cut short at 2.
    y = 9.0 * np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0])
    found = ph.plot_dwell(**known_model(y), random_seed=0)
    np.testing.assert_allclose(bars(found, "state_0", PALE)[1], [1 / 4, 3 / 8, 3 / 8])
    assert "state 0: about 4 stays" in texts(found, "state_0")
    (fitted,) = drawn(found, "state_0", "scatter")
    np.testing.assert_allclose(fitted["y"], stats.geom.pmf([1, 2, 3], 0.2))


def test_fitted_stays_of_a_semi_markov_chain_are_negative_binomial():
    idata = quick_fit(Y, dwell="negative_binomial", **SHORT).isel(chain=[0], draw=[0])
    found, at = ph.plot_dwell(idata, backend="none"), idata.posterior.dataset.squeeze()
    (fitted,) = drawn(found, "state_1", "scatter")
    width, phases = round(fitted["x"][1] - fitted["x"][0]), np.arange(1, 6)
    steps = np.arange(1, width * len(fitted["x"]) + 1)[:, None]
    masses = stats.nbinom.pmf(steps - phases, phases, at["phase_transition"].values[1, 0])
    expected = (masses @ at["phases"].values[1]).reshape(-1, width).sum(axis=1)
    np.testing.assert_allclose(fitted["y"], expected)


def test_each_leg_of_a_track_has_the_state_of_its_start(animals):
    found = ph.plot_track(animals, "east", "north", data=ANIMALS, sequence=-1, backend="none")
    elk = ANIMALS.assign(state=ph.viterbi(animals, data=ANIMALS)).query("id == 'elk'")
    goes_on = elk["hour"].diff(-1) == -1
    for state in (0, 1):
        (line,) = drawn(found, "track", "line", state_colour(state))
        own = goes_on & (elk["state"] == state)
        np.testing.assert_array_equal(line["x"][::3], elk["east"][own])
        np.testing.assert_array_equal(line["y"][1::3], elk["north"].shift(-1)[own])
    with pytest.raises(ValueError, match="keeps only the columns"):
        ph.plot_track(animals, "east", "north")


def test_a_panel_of_one_move_says_where_it_leads(animals):
    figure = ph.plot_effects(animals, "water", backend="matplotlib").viz["figure"].item()
    assert figure.axes[0].get_ylabel().endswith("from state 0 to state 1")


def test_effects_show_what_changes_with_the_covariate(animals):
    found = ph.plot_effects(animals, "water", backend="none")
    assert list(found.data) == ["transition_0", "transition_1", "stationary"]
    (line,), at = drawn(found, "transition_0", "line"), az.extract(animals)
    logits = at["transition_Intercept"].values[0, 1] + np.outer(
        line["x"], at["transition_water"][0, 1]
    )
    np.testing.assert_allclose(line["y"], np.quantile(expit(logits), 0.5, axis=1, method="nearest"))


def test_the_matrix_and_the_risk_show_their_numbers(series):
    cells = drawn(ph.plot_transition(series, backend="none"), "transition", "text")[::2]
    mean = series.posterior["transition"].mean(["chain", "draw"]).values.ravel()
    np.testing.assert_allclose([float(cell["string"]) for cell in cells], mean, atol=5e-4)
    (line,) = drawn(ph.plot_risk(series, backend="none"), "risk", "vline")
    assert line["x"] == pytest.approx(ph.marginal_risk(series).mean())


ORDERS = xr.Dataset(
    {"probability": ("order", [0.7, 0.3, 0]), "unadjusted": ("order", [0, 0.1, 0.9])},
    {"order": [1, 2, 3]},
    {"findings": "The data also show a linear trend.", "fit_call": "ph.fit(data, n_states=1)"},
)


def test_the_order_is_drawn_beside_the_unadjusted_one_and_told_in_words():
    found = ph.plot_order(ORDERS, backend="none")
    np.testing.assert_array_equal(bars(found, "order", GREY)[1], ORDERS["probability"])
    np.testing.assert_array_equal(bars(found, "order", PALE)[1], ORDERS["unadjusted"])
    for text in ["The answer is 1 state (probability 0.70)", *ORDERS.attrs.values()]:
        assert text in texts(found, "order")


def test_a_reduced_result_shows_the_order_that_it_was_reduced_by():
    idata = quick_fit(Y, max_states=4)
    best = ph.reduce(idata, adjust=False, draws=200, random_seed=0, progressbar=False)
    heights = bars(ph.plot_order(best, backend="none"), "order", GREY)[1]
    np.testing.assert_allclose(heights, ph.order_posterior(idata, adjust=False)["probability"])


def heights_in(collection, backend):
    """Return the y values of all the lines and points that a real backend holds."""
    panels = [collection.get_target(name, {}) for name in collection.data]
    if backend == "matplotlib":
        panels[0].figure.draw_without_rendering()
        found = [line.get_ydata() for panel in panels for line in panel.lines]
        found += [dots.get_offsets()[:, 1] for panel in panels for dots in panel.collections]
    elif backend == "bokeh":
        pytest.importorskip("bokeh.embed").json_item(collection.viz["figure"].item() or panels[0])
        found = [x.data_source.data.get("y", []) for panel in panels for x in panel.renderers]
    else:
        found = [trace.y for trace in panels[0].figure.data]
    return np.concatenate([np.asarray(y, float) for y in found])


@pytest.mark.parametrize("backend", ["matplotlib", "bokeh", "plotly"])
def test_every_backend_draws_the_same_numbers(animals, series, backend):
    pytest.importorskip(f"arviz_plots.backend.{backend}")
    seeded = {"random_seed": 0}
    for plot, arguments, options in [
        (ph.plot_order, [ORDERS], {}),
        (ph.plot_states, [animals], {"channel": "turn"}),
        (ph.plot_emissions, [animals], {"data": ANIMALS[:60]}),
        (ph.plot_residuals, [series], seeded | {"data": SERIES[:60]}),
        (ph.plot_forecast, [series], seeded),
        (ph.plot_forecast, [animals, 1], seeded | {"channel": "turn", "future": {"water": [0]}}),
        (ph.plot_dwell, [animals], seeded | {"data": ANIMALS[:60]}),
        (ph.plot_track, [animals, "east", "north"], {"data": ANIMALS}),
        (ph.plot_effects, [animals, "water", [0, 1]], {}),
    ]:
        asked, found = (plot(*arguments, **options, backend=name) for name in ("none", backend))
        marks = [
            x for p in asked.data for kind in ("line", "scatter") for x in drawn(asked, p, kind)
        ]
        wanted = np.concatenate([[], *(mark["y"] for mark in marks)])
        assert np.isin(wanted[~np.isnan(wanted)], heights_in(found, backend)).all(), plot


@pytest.mark.parametrize("backend", ["matplotlib", "bokeh", "plotly"])
def test_dates_get_a_date_axis_and_the_users_text_stays_text(series, backend):
    pytest.importorskip(f"arviz_plots.backend.{backend}")
    panel = ph.plot_states(series, backend=backend).get_target("data", {})
    if backend == "matplotlib":
        panel.figure.draw_without_rendering()  # fails on broken mathematics
        assert panel.get_ylabel().replace(r"\$", "$") == MARKUP
        assert "Date" in type(panel.xaxis.get_major_formatter()).__name__
    elif backend == "bokeh":
        assert "$$" not in (label := panel.yaxis.axis_label)
        assert label.replace("\u200b", "") == MARKUP
        assert type(panel.xaxis[0]).__name__ == "DatetimeAxis"
    else:
        assert not {*"<$"} & {*panel.figure.layout.yaxis.title.text}
        assert '"2020-01-01T' in panel.figure.to_json()


def test_arviz_draws_our_results():
    idata = quick_fit(
        np.random.default_rng(0).poisson(1 + 9 * STATES), "poisson", n_states=2, draws=30
    )
    pm.sample_posterior_predictive(
        idata, ph.model_of(idata), extend_inferencedata=True, progressbar=False
    )
    assert "mu" in az.plot_trace(idata).data
    assert "y" in az.plot_ppc_rootogram(idata).data


def test_the_autocorrelation_stops_at_the_last_lag_that_has_pairs():
    idata = quick_fit(list(Y.reshape(20, 6)), autoregression=1, **SHORT)
    lags, *_ = bars(ph.plot_residuals(idata, backend="none"), "autocorrelation", GREY)
    np.testing.assert_allclose(lags, [1, 2, 3, 4])


@pytest.mark.parametrize("step", ["1s", "1min", "7min", "1h", "1D", "2D", "7D", "MS", "QS", "YS"])
def test_dates_do_not_collide_in_a_narrow_panel(step):
    data = SERIES.set_axis(pd.date_range("2000-01-01 09:30", periods=120, freq=step))
    idata = quick_fit(data, **SHORT)
    panel = ph.plot_residuals(idata, backend="matplotlib").get_target("course", {})
    panel.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in panel.get_xticklabels()]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_name_in_place_of_a_position_is_told_its_position(animals):
    position = sorted(set(ANIMALS["id"])).index("elk")
    with pytest.raises(TypeError, match=f"not 'elk'. That individual is at position {position}"):
        ph.plot_states(animals, sequence="elk")
    assert "individual elk" in texts(
        ph.plot_forecast(
            animals, 1, sequence=position, future=ANIMALS[["water"]][:1], backend="none"
        ),
        "data",
    )
