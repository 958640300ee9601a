"""A column that was worked out from later days is no field, and an honest one stays."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from seaglass import InputError
from seaglass.data.panel import to_panel, to_target
from seaglass.settings import ReadOptions
from seaglass.tensor.example import example_market, example_noise
from seaglass.tensor.forecasting import findings, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing

RANDOM = np.random.default_rng(0)
DAYS = pd.bdate_range("2020-01-01", periods=800, name="date")


def noise(persistence=0.0):
    values = lfilter([1], [1, -persistence], RANDOM.standard_normal((len(DAYS), 4)), axis=0)
    return pd.DataFrame(values, DAYS).rename_axis(columns="ticker")


RETURNS = 0.01 * noise() * np.exp(0.1 * noise(0.97))
CLOSE, WEEK = 100 * np.exp(RETURNS.cumsum()), RETURNS.rolling(5).std()
WEEKDAY = 0 * CLOSE + DAYS.day_of_week.to_numpy()[:, None]
HONEST = {
    "close": CLOSE,
    "return": RETURNS,
    "week": WEEK,
    "month": RETURNS.rolling(22).std(),
    "average": CLOSE.rolling(10).mean(),
    "momentum": CLOSE.pct_change(5),
    "previous close": CLOSE.shift(),
    "return a week ago": RETURNS.shift(5),
    "up": (RETURNS > 0) * 1.0,
    "weekday": WEEKDAY,
    "sales": WEEKDAY**2 + 0.1 * noise(),
    "constant": 0 * CLOSE,
}
LEAKS = {
    "next close": CLOSE.shift(-1),
    "next return": RETURNS.shift(-1),
    "next week's return": CLOSE.pct_change(5).shift(-5),
    "up tomorrow": (RETURNS.shift(-1) > 0) * 1.0,
    "up next month": (CLOSE.shift(-22) > CLOSE) * 1.0,
    "next week's volatility": WEEK.shift(-5),
    "next week's mean": CLOSE.rolling(5).mean().shift(-5),
}


def table_of(columns):
    return pd.DataFrame({name: column.stack() for name, column in columns.items()}).reset_index()


def forecast_of(table, target, per_entity=True, **settings):
    windowing = Windowing(
        time="date", entity="ticker", target_column=target, per_entity=per_entity, **settings
    )
    panel = to_panel(table, "date", "ticker", list(table.columns[2:]))
    series = to_target(table, "date", target, ReadOptions(), "ticker" * per_entity)
    return Forecast.of(panel, series, windowing, Splitting())


@pytest.mark.parametrize(
    "transform", [np.positive, np.negative, np.exp, np.sign, abs, lambda y: y.shift(-9 * 3)]
)
@pytest.mark.parametrize("per_entity", [False, True])
def test_a_copy_of_the_label_gives_no_skill(per_entity, transform):
    table = example_noise(400, 9)
    forecast = forecast_of(table.assign(copy=transform(table.label)), "label", per_entity)
    assert forecast.features.fields == ["close", "volume"]
    trial = trial_of(forecast.features.values, forecast.y, forecast.periods[0], None)
    tuned = {"L2TR": trials.run(trial, "L2TR", Search(ranks=[1], ridges=[0.02]), 0)}
    found = findings.of_forecast(forecast, None, [tuned], 0)
    assert found.summary[0].startswith("No model beats")
    assert any("'copy' seems to look ahead" in note for note in found.notes)


@pytest.mark.parametrize(
    ("target", "leak"), [*product(["close"], LEAKS), *product(["week"], list(LEAKS)[1:])]
)
def test_a_label_made_from_later_prices_is_left_out(target, leak):
    table = table_of({"close": CLOSE, "week": WEEK, "leak": LEAKS[leak]})
    assert forecast_of(table, target, ahead=5).features.fields == ["close", "week"]


def test_the_number_behind_a_flag_is_left_out():
    table = example_noise(400, 3)
    forecast = forecast_of(table.assign(up=(table.label > 0) * 1.0), "up", known_after=5)
    assert forecast.features.fields == ["close", "volume"]


def test_several_labels_do_not_clear_each_other():
    forecast = forecast_of(table_of({"close": CLOSE, "week": WEEK} | LEAKS), "close")
    assert forecast.features.fields == ["close", "week"]


def test_a_target_is_known_once_the_days_that_it_sums_up_are_over():
    table = table_of({"close": CLOSE, "week": WEEK, "next week": WEEK.shift(-5)})
    forecast = forecast_of(table, "next week", ahead=5)
    assert forecast.windowing.known_after == 5 and forecast.features.fields == ["close", "week"]
    forecast = forecast_of(table, "week", ahead=5)
    assert forecast.windowing.known_after is None and forecast.features.fields == ["close", "week"]


@pytest.mark.parametrize(
    ("target", "ahead"),
    [("close", 1), ("return", 1), ("week", 5), ("average", 10), ("sales", 1), ("up", 1)],
)
def test_persistent_seasonal_and_lagged_fields_stay(target, ahead):
    assert forecast_of(table_of(HONEST), target, ahead=ahead).features.fields == list(HONEST)


def test_a_leading_indicator_stays_and_a_perfect_one_may_be_declared():
    cause = noise()
    strong = table_of({"cause": cause, "y": cause.shift(2) + 0.5 * noise()})
    assert "cause" in forecast_of(strong, "y").features.fields
    perfect = table_of({"cause": cause, "y": cause.shift(2)})
    assert "known 2 days later" in forecast_of(perfect, "y").notes[0]
    assert "cause" in forecast_of(perfect, "y", known_fields=["cause"]).features.fields


def test_later_days_have_no_say():
    late = CLOSE.shift(-1).where(CLOSE.index.to_series() > DAYS[400], noise(), axis=0)
    assert "late" in forecast_of(table_of({"close": CLOSE, "late": late}), "close").features.fields


def test_a_panel_of_nothing_but_labels_is_refused():
    table = example_noise(400, 3)[["date", "ticker", "label"]]
    with pytest.raises(InputError, match=r"No field is left\. 'copy'.*`known_fields`"):
        forecast_of(table.assign(copy=table.label), "label")
    with pytest.raises(InputError, match="volum"):
        forecast_of(example_market()[0], "close", known_fields=["volum"])
