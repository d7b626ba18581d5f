import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline
from statsmodels.formula.api import ols

from pymc_hmm_overfit.data.formulas import Design, split_formula, variables_in
from pymc_hmm_overfit.data.reading import read_data
from pymc_hmm_overfit.data.saving import from_groups, to_groups
from tests.data.tables import OPTIONS, N, panel

PANEL = panel().assign(z=np.random.default_rng(1).normal(size=N), dose=np.arange(N) % 3)
EVERYTHING = (
    "s(x, k=5) + food * z + C(dose) + poly(time, 2) + lag(y, 2) + lag(call) + cyclic(wave, 7)"
    " + offset(log(x)) + (scale(z) | animal) + (1 | sex)"
)


def build(right, table=PANEL, **options):
    data = read_data(table, **OPTIONS | {"covariates": variables_in(right)} | options)
    return Design(right, data), data


def raw(design, matrix):
    pairs = zip(design.columns, matrix, strict=True)
    return pd.DataFrame({c.name: row * c.scale + c.centre for c, row in pairs})


def test_a_formula_is_understood_before_the_data_are_read():
    assert split_formula("`my y`.sigma ~ x + 1") == ("my y.sigma", "x + 1")
    assert variables_in("np.log(`a b`):c + lag(y, n=2) + (d | g)") == {"a b", "c", "y", "d", "g"}
    with pytest.raises(ValueError, match="left side"):
        split_formula("x + z")


@pytest.mark.parametrize(
    "right",
    [
        "x + np.log(x) + I(z**2) + I(x > 3)",
        "I((x + z) * x) + I(x + z * x) + np.exp(-z**2) + np.exp(np.sin(x)) + np.exp(z)",
        "(x + I(x**2)) * (z + sex)",
        "food * sex * x",
        "food:sex",
        "x:food",
        "sex / food",
        "C(dose) + center(z):x",
        "animal + bs(x, df=4)",
    ],
)
def test_columns_span_what_statsmodels_builds(right):
    design, data = build(right)
    matrix = np.vstack([np.ones(N), design.matrix(data)]).T
    expected = ols(f"y ~ {right}", PANEL).fit()
    assert matrix.shape[1] == expected.df_model + 1
    fitted = matrix @ np.linalg.lstsq(matrix, PANEL["y"])[0]
    np.testing.assert_allclose(fitted, expected.fittedvalues, atol=1e-8)


def test_columns_are_named_and_scaled_free_of_units():
    design, data = build("x + food + (x | animal) + (0 + z | sex)")
    names = ["x", "food[hay]", "food[oats]", "1|animal", "x|animal", "z|sex"]
    assert [column.name for column in design.columns] == names
    assert [column.term for column in design.columns[1:4]] == ["food", "food", "1|animal"]
    x, hay, z = PANEL["x"], PANEL["food"] == "hay", PANEL["z"]
    x = (x - x.mean()) / x.std(ddof=0)
    expected = [x, hay - hay.mean(), np.ones(N), x, z / z.std(ddof=0)]
    np.testing.assert_allclose(design.matrix(data)[[0, 1, 3, 4, 5]], expected)
    assert build("1")[0].matrix(data).shape == (0, N)


def test_lags_stay_within_a_sequence_and_count_gaps():
    design, data = build("lag(y) + lag(log(x), 2) + lag(call) + I(lag(y) > 0)", PANEL.drop(5))
    found, by_animal = raw(design, design.matrix(data)), PANEL.groupby("animal")
    before = PANEL.assign(y=PANEL["y"].drop(5)).groupby("animal")["y"].shift()
    np.testing.assert_allclose(found["lag(y)"], before)
    np.testing.assert_allclose(found.iloc[:, 3], (before > 0).where(before.notna()).astype(float))
    np.testing.assert_allclose(found.iloc[12:, 1], np.log(by_animal["x"].shift(2))[12:])
    howled = (by_animal["call"].shift() == "howl").astype(float).where(before.notna())
    np.testing.assert_allclose(found["lag(call)[howl]"], howled, atol=1e-12)
    assert design.memory == 2


def test_cycles_follow_the_clock_and_offsets_add_up():
    design, data = build("cyclic(date, 4, 2) + offset(log(x)) + offset(2)", time="date")
    angle = np.pi / 2 * PANEL["wave"]
    expected = np.column_stack([np.sin(angle), np.cos(angle), np.cos(2 * angle)])
    np.testing.assert_allclose(raw(design, design.matrix(data)), expected, atol=1e-12)
    np.testing.assert_allclose(design.offset(data), np.log(PANEL["x"]) + 2)
    with pytest.raises(ValueError, match="need times"):
        design.matrix(data.encoder.read(PANEL.drop(columns="date").iloc[:1]))


def test_a_ridge_on_the_spline_is_a_smoothing_spline():
    table = PANEL.assign(x=np.random.default_rng(0).permutation(np.linspace(2, 5, N) ** 2))
    design, data = build(f"s(x, k={N})", table)
    matrix = np.vstack([np.ones(N), design.matrix(data)])
    assert [column.penalised for column in design.columns] == [False] + [True] * (N - 2)
    assert matrix[2:].var(axis=1).sum() == pytest.approx(1)
    ridge = np.diag(np.r_[0, 0, np.ones(N - 2)])
    fitted = np.linalg.solve(matrix @ matrix.T + 0.1 * ridge, matrix @ table["y"]) @ matrix
    weight = 0.1 * design.columns[-1].scale ** 2 * np.ptp(table["x"]) ** 3
    ordered = table.sort_values("x")
    expected = make_smoothing_spline(ordered["x"], ordered["y"], lam=weight)(table["x"])
    np.testing.assert_allclose(fitted, expected, atol=1e-7)
    beyond = design.at(pd.DataFrame({"x": [25.0, 30, 35, 40]}))
    np.testing.assert_allclose(np.diff(beyond, 2), 0, atol=1e-10)


def test_the_design_survives_shuffling_saving_pickling_and_new_data():
    design, data = build(EVERYTHING)
    matrix = design.matrix(data)
    assert matrix.flags.c_contiguous
    observed, constant, settings = to_groups(data, whole=False)
    reopened = from_groups(observed, constant, json.loads(json.dumps(settings)))
    for other, its_data in [
        build(EVERYTHING, PANEL.sample(frac=1, random_state=0)),
        (Design(EVERYTHING, reopened), reopened),
        pickle.loads(pickle.dumps((design, data))),
    ]:
        np.testing.assert_array_equal(other.matrix(its_data), matrix)
    np.testing.assert_allclose(design.matrix(data.encoder.read(PANEL[32:])), matrix[:, 32:])


def test_a_continuation_has_the_columns_of_the_true_future():
    design, data = build(EVERYTHING, PANEL.drop([30, 31]))
    whole = data.encoder.read(PANEL)
    window = data.continued(1, np.stack([whole.values[29:32]] * 2), 2, PANEL[30:32])
    np.testing.assert_allclose(design.matrix(window)[:, 2::3], design.matrix(whole)[:, [31, 31]])
    assert design.levels(window, "animal").tolist() == [1, 1]


def test_a_new_group_is_unknown_and_a_new_level_is_refused_unless_declared():
    design, data = build("food + (1 | individual) + (1 | sex)")
    assert design.groups["sex"].tolist() == ["f", "m"]
    new = data.encoder.read(PANEL.replace({"animal": {"a": "z"}, "sex": {"m": "?"}}))
    assert design.levels(new, "individual").tolist() == [1, 2, -1]
    assert design.levels(new, "sex").tolist() == [-1, 0, 0]
    beans = PANEL.assign(food="beans")
    with pytest.raises(ValueError, match=r"no level 'beans'.*position 0"):
        design.matrix(data.encoder.read(beans))
    declared = pd.Categorical(PANEL["food"], ["beans", "oats", "hay", "grass"])
    design, data = build("food", PANEL.assign(food=declared))
    first = raw(design, design.matrix(data.encoder.read(beans))).iloc[0]
    assert first.to_dict() == pytest.approx({"food[beans]": 1, "food[hay]": 0, "food[grass]": 0})


def test_effects_are_read_at_typical_values():
    design, _ = build("x:food + lag(y) + C(dose) + offset(log(x))")
    typical = {"x": PANEL["x"].mean(), "food": PANEL["food"].mode()[0], "y": PANEL["y"].mean()}
    assert design.typical().iloc[0].to_dict() == pytest.approx(typical | {"dose": 0})
    frame = pd.DataFrame({"x": [2.0], "food": "hay", "dose": 2})
    found = raw(design, design.at(frame)).iloc[0]
    np.testing.assert_allclose(found, [0, 2, 0, typical["y"], 0, 1], atol=1e-12)
    assert design.offset_at(frame) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("0 + x", "intercept"),
        ("x - 1", "intercept"),
        ("x z", "missing before 'z'"),
        ("x + (", "cannot be read"),
        ("x + 2", "cannot be read"),
        ("print(x)", "cannot call 'print'.*add a column"),
        ("I(np.tanh(x))", "cannot call 'np.tanh'"),
        ("I(np.pi * x)", "no column 'np.pi'"),
        ("y", r"lag\(y, 1\)"),
        ("lag(y, 0)", "at least 1"),
        ("lag(y, 30)", "no value"),
        ("log(z)", r"'log\(z\)' is not finite at position \d+ \(time"),
        ("log(food)", "needs numbers"),
        ("I(0 * x)", "constant"),
        ("x + z + I(x - z)", r"'I\(x - z\)' is collinear"),
        ("animal + sex", "collinear"),
        ("(1 | food)", "changes within a sequence, at position"),
        ("x:offset(z)", "of its own"),
        ("s(I(x > 3))", "three different values"),
        ("cyclic(time)", "period"),
    ],
)
def test_a_bad_formula_is_named(right, message):
    with pytest.raises(ValueError, match=message):
        build(right)
