"""From a panel to a saved model, its predictions and its attributions."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError
from seaglass.attribution.table.request import Request
from seaglass.data.panel import read_panel, read_target, to_panel
from seaglass.settings import ReadOptions
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import model, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing
from seaglass.tensor.regression import graphs

WINDOWING = Windowing(
    time="date", entity="ticker", target_column="close", window=3, log_returns=True
)
SEARCH = Search(ranks=[1], ridges=[0.01], smoothnesses=[1, 0.1])
TABLE, INDEX, SECTORS = example_market(120, 6)
DAYS = INDEX.date


def forecast_of(table=TABLE, index=INDEX, windowing=WINDOWING, **splitting):
    panel = to_panel(table, "date", "ticker", ["close", "volume"])
    return Forecast.of(panel, index.set_index("date").close, windowing, Splitting(**splitting))


def trial(forecast, period=0):
    panel = forecast.features
    graph = graphs.from_groups(SECTORS.set_index("ticker").sector[panel.entities])
    return trial_of(panel.values, forecast.y, forecast.periods[period], graph)


def fitted(forecast, period=0, windowing=WINDOWING):
    panel, outcome = forecast.features, trials.run(trial(forecast, period), "GRTR", SEARCH, 0)
    scaling = forecast.scaling(period)
    return TensorModel(windowing, panel.entities, panel.fields, scaling, outcome.weights), outcome


def test_a_window_holds_the_returns_before_its_target():
    forecast = forecast_of()
    returns = np.log(TABLE.pivot(index="date", columns="ticker", values="close")).diff()
    last_training_day = forecast.last_days(forecast.periods[0]["train"])[-1]
    training = returns[:last_training_day]
    scaled = (returns - training.mean()) / training.std(ddof=0)
    x = trial(forecast).x
    np.testing.assert_allclose(x[100, :, :, 0], scaled[101:104])
    assert forecast.y[100] == pytest.approx(np.log(INDEX.close[104] / INDEX.close[103]))
    assert np.isnan(forecast.y[-1])
    assert np.shares_memory(x[0], x[1])


@pytest.mark.parametrize("period", [0, 1])
def test_later_data_changes_no_earlier_feature_or_prediction(period):
    before = forecast_of(walk_forward=2)
    cut = before.periods[period]["test"][3]
    (day,) = before.last_days(np.array([cut]))
    table, index = TABLE.copy(), INDEX.copy()
    table.loc[table.date > day, ["close", "volume"]] *= [50, 0]
    index.loc[index.date > day, "close"] **= 2
    table = table[(table.date <= day) | (table.ticker != "S002")]  # it is delisted
    after = forecast_of(table, index, walk_forward=2)
    x, changed = (trial(forecast, period).x for forecast in (before, after))
    np.testing.assert_array_equal(x[: cut + 1], changed[: cut + 1])
    one = fitted(before, period)[0].predict(TABLE).prediction
    other = fitted(after, period)[0].predict(table).prediction
    np.testing.assert_array_equal(one[: cut + 1], other[: cut + 1])
    assert one[cut + 1] != other[cut + 1]


def test_walking_forward_tests_each_late_day_once_on_earlier_days():
    forecast = forecast_of(walk_forward=3)
    np.testing.assert_array_equal(forecast.test_windows, forecast_of().test_windows)
    for period in forecast.periods:
        windows = np.concatenate(list(period.values()))
        np.testing.assert_array_equal(windows, np.arange(len(windows)))


def test_gaps_are_bridged_and_reported():
    table = TABLE[(TABLE.ticker != "S001") | (TABLE.date > DAYS[9])].copy()
    table = table[(table.ticker != "S002") | (table.date != DAYS[20])]
    table.loc[(table.ticker == "S000") & (table.date == DAYS[30]), "volume"] = 0
    forecast = forecast_of(table, INDEX.drop(50))
    volumes = TABLE[TABLE.ticker == "S000"].volume.to_numpy()
    expected = [0, np.log(volumes[31] / volumes[29])]
    np.testing.assert_allclose(forecast.features.values[29:31, 0, 1], expected)
    left_out, empty, zero, unlabelled = forecast.notes
    assert "1 of 6 entities" in left_out and "S001" in left_out
    assert "close: 1, volume: 1" in empty and "(volume: 1)" in zero
    assert unlabelled.startswith("2 windows")
    saved, outcome = fitted(forecast)
    predicted = saved.predict(table).prediction[forecast.periods[0]["train"]]
    np.testing.assert_allclose(predicted, outcome.predictions["train"][1])
    cells = saved.explain(table)[0].query("feature == 'S000: volume'")
    assert set(cells.time[cells.status == "carried forward"]) == {DAYS[30]}


@pytest.mark.parametrize(
    ("table", "index", "message"),
    [
        (TABLE, INDEX.assign(date=DAYS - pd.DateOffset(years=5)), "does not overlap"),
        (TABLE, INDEX.assign(date=INDEX.index), "does not overlap"),
        (TABLE, INDEX.assign(date=DAYS.dt.tz_localize("UTC")), "does not overlap"),
        (TABLE[: 6 * 20], INDEX, "too few days"),
        (TABLE[: 6 * 2], INDEX, "too few days"),
        (TABLE, INDEX.assign(close=1.0), "constant"),
        (TABLE, INDEX.assign(close=INDEX.close.diff()), "`target_as_is`"),
        (TABLE.assign(volume=TABLE.volume - 5_000), INDEX, "'volume' is often negative"),
    ],
)
def test_bad_input_names_its_cause(table, index, message):
    with pytest.raises(InputError, match=message):
        forecast_of(table, index)


def test_the_market_is_split_as_in_the_protocol(shared):
    market = shared / "data" / "market"
    panel = read_panel(market / "sp500_prices.parquet", "date", "ticker")
    target = read_target(market / "sp500_index.parquet", "date", "adj_close")
    forecast = Forecast.of(panel, target, WINDOWING.model_copy(update={"window": 5}), Splitting())
    assert forecast.features.values.shape == (2768, 450, 6)
    assert [len(part) for part in forecast.periods[0].values()] == [1381, 829, 553]
    assert (forecast.y[forecast.test_windows] > 0).mean() == pytest.approx(0.571, abs=5e-4)


@pytest.fixture(scope="module")
def saved():
    fitted(forecast_of())[0].save("memory://tensor/model")
    return TensorModel.load("memory://tensor/model")


def test_a_saved_model_predicts_tomorrow_from_the_last_days_alone(saved):
    latest = TABLE[TABLE.date >= DAYS.iloc[-4]].sample(frac=1, random_state=0).astype({"date": str})
    (row,) = saved.predict(latest.rename(columns=str.upper)).itertuples()
    assert (row.subject, row.step, row.time, row.output) == (DAYS.max(), 2, DAYS.max(), "close")
    assert row.prediction == pytest.approx(
        fitted(forecast_of())[0].predict(TABLE).prediction.iloc[-1]
    )
    with pytest.raises(InputError, match="too few days"):
        saved.predict(TABLE[-6 * 3 :])


def test_absent_entities_are_reported_or_refused(saved, caplog):
    attributions, _ = saved.explain(TABLE[TABLE.ticker != "S003"])
    absent = attributions[attributions.feature.str.startswith("S003")]
    assert set(zip(absent.shap, absent.status, strict=True)) == {(0, "never measured")}
    assert "S003" in caplog.text
    with pytest.raises(InputError, match="lacks 5 of the model's 6"):
        saved.predict(TABLE[TABLE.ticker == "S003"])


@pytest.mark.parametrize("players", ["cells", "features", "steps"])
def test_attributions_are_the_shapley_values_of_predict(players):
    windowing = WINDOWING.model_copy(update={"window": 2, "log_returns": False})
    table = TABLE[TABLE.ticker.isin(["S000", "S003"])].assign(volume=1.0)
    forecast = forecast_of(table, windowing=windowing)
    saved = fitted(forecast, windowing=windowing)[0]
    rows = table[-4:].reset_index(drop=True)
    means = table[table.date <= forecast.last_days(forecast.periods[0]["train"])[-1]]
    means = rows.ticker.map(means.groupby("ticker").close.mean())
    owners = {"cells": rows.index, "features": rows.ticker, "steps": rows.date}[players]
    everyone = list(owners.unique())

    def worth(present):
        closes = rows.close.where(owners.isin(present), means)
        return saved.predict(rows.assign(close=closes)).prediction[0]

    expected = [
        sum(
            (worth([*others, player]) - worth(others))
            / len(everyone)
            / comb(len(everyone) - 1, size)
            for size in range(len(everyone))
            for others in combinations([p for p in everyone if p != player], size)
        )
        for player in everyone
    ]
    attributions, steps = saved.explain(rows, players)
    volumes = attributions.feature.str.endswith("volume")
    np.testing.assert_allclose(attributions.shap[~volumes], expected)
    assert not attributions.shap[volumes].any()
    assert (steps.base[0], steps.prediction[0]) == pytest.approx((worth([]), worth(everyone)))
    if players != "steps":
        assert list(attributions.value[~volumes]) == list(rows.close[-len(everyone) :])


def test_parts_make_up_the_whole(saved, monkeypatch):
    whole = saved.explain(TABLE)
    monkeypatch.setattr(model, "PART_CELLS", 36 * 50)
    features = saved.read(TABLE, ReadOptions())
    asked = saved.requested(features, Request(), ReadOptions())
    assert len(list(saved.explain_parts(features, *asked))) == 3
    for expected, found in zip(whole, saved.explain(TABLE), strict=True):
        pd.testing.assert_frame_equal(expected, found)
    steps = saved.explain(TABLE, subjects=[DAYS[7], DAYS[90]]).steps
    pd.testing.assert_frame_equal(steps, whole[1].loc[[4, 87]].reset_index(drop=True))
