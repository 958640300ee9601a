"""A number at later dates of the same series: no curve by date, and inputs squashed less."""

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass.attribution.games import playing
from seaglass.models.supervised import Problem
from seaglass.settings import Supervised

ROLES = {"subject": "stock", "time": "date", "label": "y"}


def market(days=200, stocks=6):
    """The label is x, and 1 more in a regime that covers the end of training and the validation."""
    random, dates = np.random.default_rng(0), pd.date_range("2020", periods=days)
    table = pd.DataFrame({"stock": range(stocks)}).merge(dates.to_frame(name="date"), how="cross")
    table["x"] = random.normal(size=len(table))
    regime = table.date.between(dates[days // 2], dates[days * 4 // 5])
    return table.assign(y=table.x + regime + 0.1 * random.normal(size=len(table)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    seaglass.train(market(), **ROLES, embargo=0, epochs=5, hidden=8).save(folder)
    return seaglass.Model.load(folder)


def test_the_last_regime_is_not_carried_into_later_dates(model):
    predicted = model.predict(market().assign(x=0.0)).groupby("step").prediction.mean()
    assert predicted[199] == pytest.approx(predicted[60], abs=0.05)


def test_inputs_stay_nearly_linear_for_three_spreads_and_are_still_bounded(model):
    (x,) = model.schema.features
    cells = pd.Series(x.median + x.scale * np.array([1, 3, 1e9]))
    one, three, wild = x.encode(cells, np.ones(3, bool))[:, 0]
    assert three / one > 2.6
    assert wild == 15


def test_a_forecast_is_explained_from_the_carried_state(model, monkeypatch):
    played, play = [], playing.Replayed.play

    def spy(self, *arguments, **keywords):
        played.append(type(self))
        return play(self, *arguments, **keywords)

    monkeypatch.setattr(playing.Replayed, "play", spy)
    table = market(days=8, stocks=2)
    result = model.explain(table)
    assert playing.Carried in played
    assert np.isfinite(result.attributions.shap).all()
    np.testing.assert_allclose(result.steps.prediction, model.predict(table).prediction, atol=1e-5)


def test_other_subjects_later_stays_and_classes_are_no_forecasts():
    def forecast(table, **settings):
        return Problem.read(table, Supervised(**ROLES, **settings)).schema.label.forecast

    table, stays = market(), market(days=20, stocks=30)
    stays["date"] += pd.to_timedelta(10 * stays.stock, unit="D")
    assert forecast(table)
    assert not forecast(table, split="subject")
    assert not forecast(table.assign(y=table.y > 0))
    assert not forecast(stays, split="time")
