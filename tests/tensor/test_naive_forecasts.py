"""No model is praised for what a naive forecast does as well."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from seaglass.data.panel import to_panel
from seaglass.report import tensor, tensor_figures
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import findings, scores, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing

TABLE = example_market(400, 4)[0]
PRICES = TABLE.groupby("date").close.mean()
NOISE = pd.Series(np.random.default_rng(1).standard_normal(400), PRICES.index)


def compared(target, walk_forward=1, **windowing):
    panel = to_panel(TABLE, "date", "ticker", ["close"])
    windowing = Windowing(time="date", entity="ticker", target_column="y", **windowing)
    forecast = Forecast.of(panel, target, windowing, Splitting(walk_forward=walk_forward))
    search = Search(ranks=[1], ridges=[0.02])
    periods = [
        {
            "L2TR": trials.run(
                trial_of(forecast.features.values, forecast.y, p, None), "L2TR", search, 0
            )
        }
        for p in forecast.periods
    ]
    found = findings.of_forecast(forecast, None, periods, 0)
    return found, found.comparison.query("split == 'test'").set_index(scores.KEYS[::2]).value


def test_prices_are_judged_against_their_last_value():
    found, test = compared(PRICES, walk_forward=2)
    y, predicted, _ = np.hstack([period["L2TR"].predictions["test"] for period in found.trials])
    last = PRICES.shift().to_numpy()[-len(y) :]
    assert test["last value", "mse"] == pytest.approx(np.mean((y - last) ** 2))
    best = min(test["last value", "mse"], test["autoregression", "mse"])
    assert test["L2TR", "skill"] == pytest.approx(1 - test["L2TR", "mse"] / best)
    right = np.mean((predicted > last) == (y > last))
    assert test["L2TR", "directional_accuracy"] == pytest.approx(right)
    assert test["always up", "directional_accuracy"] == pytest.approx(np.mean(y > last))
    page, figures = io.BytesIO(), tensor_figures.figures(found)
    tensor.write_report(page, "Report", found, figures)
    text = page.getvalue().decode()
    assert "No model beats" in text and f"direction of the change right {right:.1%}" in text
    assert "of the variance" not in text
    assert "training mean" not in figures["comparison"].axes[0].get_xlabel()


@pytest.mark.parametrize(
    "target",
    [
        -4 + 0.3 * NOISE,
        pd.Series(-4 + 0.1 * lfilter([1], [1, -0.9], NOISE), NOISE.index),
        NOISE - 0.6,
        (NOISE - 0.1).where(NOISE.abs() > 0.8, 0),
    ],
    ids=["log volatility", "persistent log volatility", "a falling market", "days with no move"],
)
def test_noise_gives_no_claim_about_direction(target):
    found, test = compared(target, log_returns=True, target_as_is=True)
    assert found.summary[0].startswith("No model beats")
    assert "100.0%" not in found.summary[1]
    assert test["L2TR", "accuracy_gain"] < 0.05


def test_a_target_that_stops_moving_has_no_direction_to_score():
    found, test = compared(PRICES.mask(PRICES.index > PRICES.index[300], 100))
    assert np.isnan(test["L2TR", "directional_accuracy"])
    page = io.BytesIO()
    tensor.write_report(page, "Report", found, tensor_figures.figures(found))
    assert "so it is no test" in page.getvalue().decode()
    assert "nan%" not in page.getvalue().decode()


def test_a_few_test_days_give_no_interval_and_no_claim():
    lagged = np.log(PRICES).diff().shift()
    found, test = compared(lagged[:50], log_returns=True, target_as_is=True)
    assert test["L2TR", "skill"] > 0
    assert scores.lookup(found.comparison, "test", "skill").low.isna().all()
    assert found.summary[0].startswith("No model beats")
