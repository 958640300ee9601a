"""No window spans a hole in the panel, and a calendar's regular breaks are no holes."""

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError
from seaglass.data.panel import to_panel
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing

TABLE, INDEX, _ = example_market(200, 3)
DAYS = INDEX.date
HOLE = TABLE.date.between(DAYS[40], DAYS[82])
COLUMNS = {"time": "date", "entity": "ticker", "target_column": "close", "window": 3}


def forecast_of(table, index=INDEX, **windowing):
    panel = to_panel(table, "date", "ticker", ["close"])
    windowing = Windowing(**COLUMNS, known_after=0, **windowing)
    return Forecast.of(panel, index.set_index("date").close, windowing, Splitting())


def scored_days(forecast):
    return list(forecast.last_days(np.concatenate(list(forecast.periods[0].values()))))


@pytest.mark.parametrize("log_returns", [False, True])
@pytest.mark.parametrize("table", [TABLE[~HOLE], TABLE.assign(close=TABLE.close.mask(HOLE))])
def test_no_window_or_target_spans_a_hole(table, log_returns):
    forecast = forecast_of(table, log_returns=log_returns)
    assert scored_days(forecast) == [*DAYS[2 + log_returns : 39], *DAYS[85 + log_returns : -1]]
    assert f"from {DAYS[39]:%F} to {DAYS[83]:%F}" in " ".join(forecast.notes)


def test_the_change_over_a_hole_is_no_return():
    table = TABLE[~HOLE & ((TABLE.date != DAYS[83]) | (TABLE.ticker != "S001"))]
    jumped = table.assign(close=table.close.mask(table.date > DAYS[82], 9 * table.close))
    one, other = (forecast_of(t, log_returns=True).features.values for t in (table, jumped))
    np.testing.assert_allclose(one, other, atol=1e-12)


def trading_hours():
    hours = pd.date_range("2021-01-04", periods=24 * 50, freq="h", tz="America/New_York")
    return hours[(hours.day_of_week < 5) & hours.hour.isin(range(10, 16)) & (hours.day != 18)]


@pytest.mark.parametrize(
    "calendar",
    [
        pd.bdate_range("2019", periods=206).delete(range(150, 156)),
        trading_hours(),
        pd.date_range("2000", periods=200, freq="ME"),
        pd.date_range("2000", periods=201, freq="W").delete(50),
        pd.bdate_range("2019-09", periods=200).strftime("%Y%m%d").astype(int),
        pd.Index([day for day in range(280) if day % 7 < 5]),
    ],
    ids=[
        "a week of holidays",
        "trading hours",
        "months",
        "a missed week",
        "20200131",
        "numbered weekdays",
    ],
)
def test_regular_breaks_are_no_holes_and_a_long_gap_is_one(calendar):
    times = dict(zip(DAYS, calendar, strict=False))
    table, index = (t.assign(date=t.date.map(times)).dropna() for t in (TABLE, INDEX))
    assert scored_days(forecast_of(table, index)) == list(index.date[2:-1])
    missing = index.date[20:110]
    assert index.date[111] not in scored_days(forecast_of(table[~table.date.isin(missing)], index))


def test_a_longer_gap_may_be_declared_usual():
    assert DAYS[83] in scored_days(forecast_of(TABLE[~HOLE], longest_gap=70))


def test_predict_and_explain_leave_out_windows_that_span_a_hole(caplog):
    forecast = forecast_of(TABLE, log_returns=True)
    panel, trial = (
        forecast.features,
        trial_of(forecast.features.values, forecast.y, forecast.periods[0], None),
    )
    weights = trials.run(trial, "TR", Search(ranks=[1]), 0).weights
    model = TensorModel(
        forecast.windowing, panel.entities, panel.fields, forecast.scaling(0), weights
    )
    apart = [model.predict(TABLE[rows]) for rows in (TABLE.date < DAYS[40], TABLE.date > DAYS[82])]
    expected = pd.concat(apart, ignore_index=True)
    pd.testing.assert_frame_equal(model.predict(TABLE[~HOLE]), expected)
    steps = model.explain(TABLE[~HOLE])[1]
    assert list(steps.subject) == list(expected.subject)
    np.testing.assert_allclose(steps.prediction, expected.prediction)
    assert "hole" in caplog.text
    with pytest.raises(InputError, match=r"hole from .* 4 days in a row"):
        model.predict(TABLE[~HOLE & TABLE.date.between(DAYS[38], DAYS[84])])
