"""Checking a later panel for drift, and scoring a tensor model on it."""

from dataclasses import replace

import numpy as np
import pytest

from seaglass import InputError
from seaglass.data.panel import to_panel
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing

TABLE, INDEX, _ = example_market(200, 4)
TABLE["change"] = np.log(TABLE.close).groupby(TABLE.ticker).diff()
LABELLED = TABLE.merge(INDEX.rename(columns={"close": "index"}))
LATEST = LABELLED.tail(4 * 6)


def fitted(log_returns):
    windowing = Windowing(
        time="date", entity="ticker", target_column="close", window=3, log_returns=log_returns
    )
    panel = to_panel(TABLE, "date", "ticker", ["close", "volume", "change"][: 3 - log_returns])
    forecast = Forecast.of(panel, INDEX.set_index("date").close, windowing, Splitting())
    trial = trial_of(forecast.features.values, forecast.y, forecast.periods[0], None)
    weights = trials.run(trial, "TR", Search(ranks=[1], ridges=[0.1]), 0).weights
    scaling = forecast.scaling(0)
    return TensorModel(windowing, panel.entities, panel.fields, scaling, weights, forecast.profile)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted(log_returns=False).save(folder := tmp_path_factory.mktemp("model"))
    return TensorModel.load(folder)


@pytest.mark.parametrize(
    ("field", "factor", "fault"),
    [("volume", 0.001, "far"), ("change", 100, "far"), ("volume", np.nan, "empty")],
)
def test_other_units_and_an_empty_field_are_refused(model, field, factor, fault):
    table = LATEST.assign(**{field: LATEST[field] * factor})
    for use, more in (
        (model.predict, {}),
        (model.explain, {}),
        (model.evaluate, {"label": "index"}),
    ):
        with pytest.raises(InputError, match=f"'{field}' is {fault}.*`allow_drift`"):
            use(table, **more)
        use(table, allow_drift=True, **more)
    unchecked = replace(model, profile=None).predict(table)
    assert unchecked.equals(model.predict(table, allow_drift=True))


def test_dearer_prices_and_one_wild_day_pass(model):
    wild = np.where(LATEST.date == LATEST.date.max(), 30, 1)
    table = LATEST.assign(
        close=LATEST.close * 50, volume=LATEST.volume * wild, change=LATEST.change * wild
    )
    assert len(model.predict(table)) == 4


@pytest.mark.parametrize("log_returns", [False, True])
def test_each_window_is_scored_against_the_next_day(log_returns):
    model, series = fitted(log_returns), INDEX.set_index("date").close
    series = np.log(series).diff() if log_returns else series
    errors = (model.predict(TABLE).set_index("subject").prediction - series.shift(-1)).dropna()
    once_a_day = LABELLED.assign(index=LABELLED["index"].where(LABELLED.ticker == "S002"))
    for table in (LABELLED.sample(frac=1, random_state=0), once_a_day):
        scores = model.evaluate(table, label="index").metrics()
        assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert ("last_value_rmse" in scores) != log_returns


def test_a_level_is_compared_with_its_last_value(model):
    result = model.evaluate(LABELLED, label="index")
    naive = np.sqrt(np.mean(INDEX.close.diff()[3:] ** 2))
    assert result.metrics()["last_value_rmse"] == pytest.approx(naive)
    assert "the last value" in result.html()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "one of the model's fields"),
        ({"label": "nothing"}, "not in the panel"),
        ({"label": "volume"}, "several values"),
        ({"label": "index", "by": "ticker"}, "Leave `by` out"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, settings, message):
    with pytest.raises(InputError, match=message):
        model.evaluate(LABELLED, **settings)
