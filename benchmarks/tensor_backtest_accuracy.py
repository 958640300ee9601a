"""Backtests of the tensor flow: no skill on noise, and next week's volatility beside HAR."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.commands import SEAGLASS, as_a_user, cost
from seaglass.data.panel import to_panel, to_target
from seaglass.evaluation.resampling import Resamples, date_blocks
from seaglass.settings import ReadOptions
from seaglass.tensor.example import example_market, example_noise
from seaglass.tensor.forecasting import findings, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.graph_files import Graph
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing
from seaglass.tensor.regression import graphs

MARKET = harness.SHARED / "data" / "market"
SEEDS, STOCKS = range(20), 6
WEEK, PERIODS, EVERY = 5, 4, 5
HAR = {"day": 1, "week": WEEK, "month": 22}


def reports_skill(seed: int, per_entity: bool) -> bool:
    """What the flow does by default, with the label as a column of the panel."""
    table, sectors = example_noise(600, STOCKS, WEEK, seed), example_market(2, STOCKS)[2].sector
    panel = to_panel(table, "date", "ticker", ["close", "volume", "label"])
    target = to_target(table, "date", "label", ReadOptions(), "ticker" * per_entity)
    windowing = Windowing(
        time="date", entity="ticker", target_column="label", per_entity=per_entity
    )
    forecast = Forecast.of(panel, target, windowing, Splitting())
    graph = Graph(graphs.from_groups(sectors), "sectors", list(sectors))
    trial = trial_of(forecast.features.values, forecast.y, forecast.periods[0], graph.adjacency)
    tuned = {model: trials.run(trial, model, Search(), 0) for model in trials.models(True)}
    verdict = findings.of_forecast(forecast, graph, [tuned], 0).summary[0]
    return not verdict.startswith("No model beats")


def volatilities() -> pd.DataFrame:
    """Each day's return, and the log volatility of the day, week and month that end on it."""
    prices = pd.read_parquet(MARKET / "sp500_prices.parquet").pivot(index="date", columns="ticker")
    stocks = prices["adj_close"].dropna(axis="columns").columns[::EVERY]
    high, low, opened, close, adjusted = (
        np.log(prices[field][stocks]) for field in ("high", "low", "open", "close", "adj_close")
    )
    overnight = adjusted.diff() - (close - opened)
    variance = (overnight**2 + (high - low) ** 2 / (4 * np.log(2))).clip(lower=1e-6)
    fields = {name: np.log(variance.rolling(days).mean()) / 2 for name, days in HAR.items()}
    fields["return"] = adjusted.diff()
    return pd.DataFrame({name: field.stack() for name, field in fields.items()}).dropna()


def har(table: pd.DataFrame, tested: pd.DataFrame, pooled: bool) -> pd.Series:
    """Least squares before each period, on every day whose week is over by then."""
    table = table.assign(one=1.0, y=table["week"].groupby("ticker").shift(-WEEK))
    days, inputs, forecasts = table.index.unique("date"), ["one", *HAR], []
    for period in np.array_split(tested.index.unique("date").sort_values(), PERIODS):
        known = days[days.get_loc(period[0]) - WEEK]
        for _, rows in [("", table)] if pooled else table.groupby("ticker"):
            dates = rows.index.get_level_values("date")
            past = rows[dates <= known].dropna()
            weights = np.linalg.lstsq(past[inputs], past["y"])[0]
            forecasts.append(rows.loc[dates.isin(period), inputs] @ weights)
    return pd.concat(forecasts).reindex(tested.index)


def backtest(table: pd.DataFrame) -> tuple[pd.DataFrame, list[dict[str, object]]]:
    """The flow's test predictions, and their scores beside HAR's."""
    with tempfile.TemporaryDirectory() as folder:
        table.reset_index().to_parquet(panel := Path(folder, "panel.parquet"))
        command = [
            *["tensor", panel, "--time", "date", "--entity", "ticker", "--target-column", "week"],
            *["--per-entity", "--ahead", str(WEEK), "--walk-forward", str(PERIODS)],
            *["--graph", MARKET / "sp500_sectors.csv", "--workers", "1", "--out", f"{folder}/run"],
        ]
        cost([*SEAGLASS, *command], as_a_user(folder))
        tested = pd.read_parquet(f"{folder}/run/predictions.parquet").query("split == 'test'")
    tested = tested.set_index(["time", "subject"]).rename_axis(["date", "ticker"])
    forecasts = {
        "`tensor` (GRTR)": tested["prediction"],
        "HAR, one for each stock": har(table, tested, pooled=False),
        "HAR, one for all stocks": har(table, tested, pooled=True),
        "last week's volatility": table["week"].reindex(tested.index),
    }
    draws = Resamples.of(date_blocks(tested.reset_index()["date"], WEEK))
    errors = {n: draws.mean((f - tested["actual"]).to_numpy() ** 2) for n, f in forecasts.items()}
    ours, *_ = errors.values()
    return tested, [
        {
            "forecast": name,
            "mean squared error": "{:.4f} [{:.4f}, {:.4f}]".format(*draws.interval(error)),
            "share of it that `tensor` removes": "–"
            if error is ours
            else "{:.1%} [{:.1%}, {:.1%}]".format(*draws.interval(1 - ours / error)),
        }
        for name, error in errors.items()
    ]


def main() -> None:
    noise = []
    for name, per_entity in ("one series", False), ("`--per-entity`", True):
        claims = sum(reports_skill(seed, per_entity) for seed in SEEDS)
        noise.append({"target": name, "seeds that report skill": f"{claims} of {len(SEEDS)}"})
    tested, rows = backtest(volatilities())
    days, stocks = (tested.index.unique(level) for level in ("date", "ticker"))
    harness.publish(
        "tensor_backtest_accuracy",
        "Tensor regression: backtests",
        f"**Noise.** A panel of {STOCKS} stocks and 600 days holds a label that all stocks share: "
        f"the sum of the next {WEEK} days' pure noise. Every setting is the default. A seed counts "
        "if the report says that any of the six models beats the naive ones, in error or in "
        "direction.",
        harness.table(noise),
        f"**Next week's volatility.** `seaglass tensor --per-entity --ahead {WEEK} --walk-forward "
        f"{PERIODS}` with the sector graph, on every fifth of the stocks with a full history "
        f"({len(stocks)}). A day's variance is the squared overnight return plus Parkinson's "
        "estimate from the range, and the target is the log volatility of the next five days. HAR "
        "is least squares on the last day's, week's and month's, refitted before each period on "
        "all earlier days. `tensor` has five days of those three and of the return, and is fitted "
        f"without the validation days. Scores on the {len(days)} days from {days.min():%Y-%m-%d} "
        f"to {days.max():%Y-%m-%d}, with 95% intervals from blocks of dates.",
        harness.table(rows),
    )
