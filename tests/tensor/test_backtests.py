"""Several days ahead, each entity's own target, targets that overlap, and what matters."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from seaglass import InputError
from seaglass.data.panel import read_target, to_panel, to_target
from seaglass.evaluation.past_means import SPANS
from seaglass.report import tensor, tensor_figures
from seaglass.settings import ReadOptions
from seaglass.tensor.example import example_market, example_noise
from seaglass.tensor.forecasting import backtest, baselines, findings, scores, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.graph_files import Graph
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing
from seaglass.tensor.regression import graphs

SEARCH = Search(ranks=[1], ridges=[0.02], smoothnesses=[1])
TABLE, _, SECTORS = example_market(400, 9)
GRAPH = Graph(graphs.from_groups(SECTORS.sector), "sectors", list(SECTORS.sector))
DAYS = TABLE.date.unique()


def forecast_of(table, column, fields=("close", "volume"), splitting=None, **settings):
    windowing = Windowing(time="date", entity="ticker", target_column=column, **settings)
    target = to_target(table, "date", column, ReadOptions(), "ticker" * windowing.per_entity)
    panel = to_panel(table, "date", "ticker", fields)
    return Forecast.of(panel, target, windowing, Splitting(**splitting or {}))


def compared(forecast):
    each = [
        trial_of(forecast.features.values, forecast.y, p, GRAPH.adjacency) for p in forecast.periods
    ]
    periods = [{m: trials.run(trial, m, SEARCH, 0) for m in ("L2LR", "GRTR")} for trial in each]
    models = [backtest.model_of(forecast, n, tuned["GRTR"]) for n, tuned in enumerate(periods)]
    return findings.of_forecast(forecast, GRAPH, periods, 0), models


def planted(sector, field, lag, per_entity, ahead=1):
    """The target follows one field of one sector, `lag` days before day t."""
    rng = np.random.default_rng(0)
    table = TABLE.assign(**{name: rng.standard_normal(len(TABLE)) for name in ("a", "b", "c")})
    cause = table.groupby("ticker")[field].shift(lag + ahead - 1)
    cause *= table.ticker.isin(SECTORS.ticker[SECTORS.sector == sector])
    y = cause + 0.5 * rng.standard_normal(len(table))
    own = y + table.ticker.str[1:].astype(int) / 10
    return table.assign(y=own if per_entity else y.groupby(table.date).transform("mean"))


@pytest.mark.parametrize("per_entity", [False, True])
@pytest.mark.parametrize(("sector", "field", "lag"), [("health", "b", 3), ("energy", "c", 1)])
def test_the_report_names_the_planted_group_lag_and_field(sector, field, lag, per_entity):
    table = planted(sector, field, lag, per_entity)
    found, _ = compared(forecast_of(table, "y", list("abc"), per_entity=per_entity))
    for words in (f"the group {sector} (", f"the lag t − {lag} (", f"the field {field} ("):
        assert words in found.summary[2]
    assert "may be chance" not in found.summary[2]


def test_returns_ahead_add_up_and_keep_the_parts_apart():
    forecast = forecast_of(TABLE, "close", per_entity=True, log_returns=True, ahead=4, window=3)
    logs = np.log(TABLE.pivot(index="date", columns="ticker", values="close"))[3:]
    np.testing.assert_allclose(forecast.y, logs.shift(-4) - logs)
    np.testing.assert_allclose(forecast.latest[4:], logs.diff(4)[4:])
    train, validation, test = forecast.periods[0].values()
    assert validation[0] - train[-1] == test[0] - validation[-1] == 4
    assert not forecast.is_level and forecast.features.fields == ["close", "volume"]


def test_cut_dates_and_an_embargo_are_kept():
    cuts = {"split_at": ["2020-10-01", "2021-03-01"], "embargo": "14d"}
    forecast = forecast_of(TABLE, "close", splitting=cuts, per_entity=True, log_returns=True)
    ends = [forecast.last_days(rows[[0, -1]]).astype(str) for rows in forecast.periods[0].values()]
    assert (ends[0][1], *ends[1], ends[2][0]) == (
        "2020-09-17",
        "2020-10-01",
        "2021-02-15",
        "2021-03-01",
    )


@pytest.mark.parametrize("ahead", [0, 1])
@pytest.mark.parametrize("per_entity", [False, True])
def test_a_target_that_looks_ahead_reaches_no_field_baseline_or_later_part(per_entity, ahead):
    table, fields = example_noise(400, 9), ["close", "volume", "label"]
    forecast = forecast_of(table, "label", fields, per_entity=per_entity, ahead=ahead)
    assert forecast.windowing.known_after == 5 and forecast.features.fields == fields[:2]
    np.testing.assert_array_equal(forecast.latest[5 + ahead :], forecast.y[: -5 - ahead])
    assert forecast.periods[0]["test"][0] - forecast.periods[0]["validation"][-1] == 5 + ahead
    found, _ = compared(forecast)
    assert found.summary[0].startswith("No model beats") and "may be chance" in found.summary[2]


def test_a_target_that_is_known_on_its_day_stays_a_field():
    table = example_noise(400, 9)
    for column, settings in ("close", {}), ("label", {"known_after": 0}), ("label", {"ahead": 5}):
        forecast = forecast_of(table, column, ["close", "label"], per_entity=True, **settings)
        assert column in forecast.features.fields
        np.testing.assert_array_equal(forecast.latest[:, 0], table[column][::9][4:])


def test_the_autoregression_is_least_squares_on_past_means():
    series = pd.Series(np.random.default_rng(0).standard_normal(200).cumsum())
    y, rows = series.shift(-1).to_numpy(), np.arange(70, 150)
    x = np.c_[np.ones(200), series, *(series.rolling(n).mean() for n in SPANS[1:])]
    fitted = baselines.fit_autoregression(series.to_numpy(), y, rows)
    expected = x @ np.linalg.lstsq(x[rows], y[rows])[0]
    np.testing.assert_allclose(baselines.autoregress(series.to_numpy(), fitted)[65:], expected[65:])


def test_entities_targets_may_come_from_a_file_of_their_own(tmp_path):
    given = TABLE[TABLE.ticker != "S001"].assign(ticker=TABLE.ticker.str.lower())
    given.sample(frac=1, random_state=0).to_csv(file := tmp_path / "target.csv", index=False)
    target = read_target(file, "date", "volume", entity="ticker")
    windowing = Windowing(time="date", entity="ticker", target_column="volume", per_entity=True)
    panel = to_panel(TABLE, "date", "ticker", ["close"])
    forecast = Forecast.of(panel, target, windowing, Splitting())
    expected = given.pivot(index="date", columns="ticker", values="volume")
    np.testing.assert_array_equal(forecast.y[:-1], expected[5:])
    assert "S001" in forecast.notes[0]
    with pytest.raises(InputError, match="shares no entity"):
        Forecast.of(panel, target.add_prefix("other"), windowing, Splitting())


OWN = planted("health", "b", 2, per_entity=True, ahead=3)
OWN = OWN[(OWN.ticker != "S005") | (OWN.date < DAYS[350])]  # it is delisted


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    forecast = forecast_of(OWN, "y", list("abc"), {"walk_forward": 2}, per_entity=True, ahead=3)
    found, models = compared(forecast)
    models[-1].save(folder := tmp_path_factory.mktemp("model"))
    return found, backtest.predictions(forecast, models), TensorModel.load(folder), folder


def test_the_report_shows_each_period_beside_the_baselines(own):
    found, predictions, _, _ = own
    test = predictions.query("split == 'test'")
    actual = OWN.assign(y=OWN.groupby("ticker").y.shift(-3)).set_index(["ticker", "date"]).y
    np.testing.assert_array_equal(
        test.actual, actual[list(zip(test.subject, test.time, strict=True))]
    )
    for name, dates in zip(["period 1", "period 2"], found.dates, strict=True):
        rows = test[test.time.between(*dates["test"].split(" to "))]
        errors = scores.lookup(found.comparison, name, "mse")
        assert errors.value["GRTR"] == pytest.approx(np.mean((rows.actual - rows.prediction) ** 2))
        assert errors.high["GRTR"] < errors.value[scores.NAIVE].min()
    tensor.write_report(page := io.BytesIO(), "Report", found, tensor_figures.figures(found))
    for words in (found.dates[1]["test"], "autoregression", "the group health"):
        assert words in page.getvalue().decode()


def test_an_entity_is_forecast_from_its_own_rows_alone(own):
    _, predictions, model, folder = own
    assert json.loads((folder / "model.json").read_text())["format"] == 2
    alone = model.predict(OWN[OWN.ticker == "S004"].tail(6))
    during = predictions[predictions.subject == "S004"].tail(2).reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, during[alone.columns])
    assert model.predict(OWN).query("subject == 'S005'").time.max() < DAYS[355]


@pytest.mark.parametrize("players", ["cells", "features", "steps"])
def test_each_entitys_forecast_is_explained_by_its_own_fields(own, players, tmp_path):
    model = own[2]
    result = model.explain(OWN, players, at=DAYS[300], subjects=["S001", "S002"])
    predicted = model.predict(OWN).set_index(["time", "subject"]).prediction[DAYS[300]]
    sums = result.attributions.groupby("subject").shap.sum()
    np.testing.assert_allclose(sums + result.steps.base.to_numpy(), predicted[["S001", "S002"]])
    result.report(tmp_path / "report.html")
    if players == "cells":
        cell = (OWN.ticker == "S001") & (OWN.date == DAYS[299])
        absent = model.predict(OWN.assign(b=OWN.b.mask(cell, model.scaling.mean[1, 1])))
        change = (
            predicted["S001"] - absent.set_index(["time", "subject"]).prediction[DAYS[300], "S001"]
        )
        row = result.attributions.set_index(["subject", "time", "feature"]).loc[
            "S001", DAYS[299], "b"
        ]
        assert (row.shap, row.value) == pytest.approx((change, OWN.b[cell].item()))
        assert len(model.explain(OWN).steps) == 9


def test_evaluate_gives_the_last_periods_score(own):
    found, _, model, _ = own
    first = DAYS.tolist().index(pd.Timestamp(found.dates[1]["test"][:10]))
    metrics = model.evaluate(OWN[OWN.date >= DAYS[first - 4]]).metrics()
    errors = scores.lookup(found.comparison, "period 2", "mse").value
    assert metrics["rmse"] ** 2 == pytest.approx(errors["GRTR"])
    assert metrics["last_value_rmse"] ** 2 == pytest.approx(errors[scores.LAST])
    assert metrics["rmse"] < metrics["autoregressive_rmse"]


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        ("close", {}, "several values.*`per_entity`"),
        ("label", {"fields": ["label"]}, "only field.*`known_after`"),
        ("label", {"ahead": 150}, "too few days.*`ahead`"),
        ("label", {"ahead": 999}, "too few days"),
        ("label", {"splitting": {"embargo": "1y"}}, "too few days.*`embargo`"),
        ("label", {"ahead": 0, "known_after": 0}, "`ahead` may be 0 only"),
    ],
)
def test_bad_input_names_its_cause(column, settings, message):
    with pytest.raises((InputError, ValidationError), match=message):
        forecast_of(example_noise(400, 3), column, **settings)
