"""`train` in time: no skill on noise, and a HAR model's on next week's volatility."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks import harness
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.evaluation.folds import fold_parts, pooled, run_fold
from seaglass.evaluation.held_out import held_out_evaluation
from seaglass.evaluation.resampling import Resamples
from seaglass.models.supervised import Problem, train_model
from seaglass.report.evaluation_wording import BASELINES
from seaglass.settings import Supervised

ROLES = {"subject": "ticker", "time": "date", "label": "ahead"}
SEEDS, AHEAD, PERIODS = 20, 5, 3
SPANS = {"day": 1, "week": 5, "month": 22}


def noise(seed: int, stocks: int = 8, days: int = 500) -> pd.DataFrame:
    """Three slow market-wide features, which give the date away, and one of each stock's own."""
    random = np.random.default_rng(seed)
    daily = pd.DataFrame(random.normal(size=(days, 3))).ewm(span=20).mean().add_prefix("market")
    daily["date"] = pd.bdate_range("2020", periods=days)
    daily["ahead"] = np.convolve(random.normal(size=days + AHEAD - 1), np.ones(AHEAD), "valid")
    table = pd.DataFrame({"ticker": range(stocks)}).merge(daily, how="cross")
    return table.assign(own=random.normal(size=len(table)))


def on_noise(seed: int) -> dict[str, bool]:
    """Whether the report calls the model better than a constant, and what else it found."""
    settings = Supervised(**ROLES, seed=seed)
    problem = Problem.read(noise(seed), settings)
    model = train_model(problem.schema, problem.train, problem.validation, settings, seed)
    gaps = held_out_evaluation(problem, model, seed).differences
    gap = gaps.set_index(["baseline", "score"]).loc["constant", "rmse"]
    return {
        "reports skill": gap["high"] < 0,
        "has an interval": not np.isnan(gap["high"]),
        "finds the five days": problem.backtest.timeline.overlap == AHEAD,
    }


def volatility(every: int = 15) -> pd.DataFrame:
    """Logs of the root mean square of daily log returns and of log ranges, past and ahead."""
    prices = pd.read_parquet(harness.SHARED / "data" / "market" / "sp500_prices.parquet")
    wide = prices.pivot(index="date", columns="ticker")
    tickers = wide["adj_close"].dropna(axis="columns").columns.sort_values()[::every]
    returns = np.log(wide["adj_close"][tickers].astype(float)).diff()
    ranges = np.log(wide["high"][tickers] / wide["low"][tickers]).astype(float)

    def size(moves: pd.DataFrame, days: int) -> pd.DataFrame:
        return np.log((moves**2).rolling(days).mean() + 1e-6) / 2

    columns = {"ahead": size(returns, AHEAD).shift(-AHEAD), "return": returns}
    for name, days in SPANS.items():
        columns |= {name: size(returns, days), f"range_{name}": size(ranges, days)}
    return pd.DataFrame({k: v.stack() for k, v in columns.items()}).dropna().reset_index()


def walk_forward(table: pd.DataFrame) -> list[dict[str, object]]:
    """Each model's RMSE by period, and `train`'s less that over all of them."""
    settings = Supervised(**ROLES, walk_forward=PERIODS)
    problem = Problem.read(table, settings)
    periods, rows = fold_parts(problem, settings), problem.cohort.rows
    outcomes = [run_fold(problem.schema, problem.table, parts, settings, 0) for parts in periods]
    result = pooled(problem, settings, outcomes)
    predicted = {BASELINES.get(name, "`train`"): p[:, 0] for name, p in result.predicted.items()}

    def least_squares(columns: list[str], parts: np.ndarray) -> np.ndarray:
        known = rows[np.isin(parts, [TRAIN, VALIDATION])]
        fitted = LinearRegression().fit(known[columns], known["ahead"])
        return fitted.predict(rows.loc[parts == TEST, columns])

    features = [feature.name for feature in problem.schema.features]
    for name, columns in {"HAR": list(SPANS), "HAR with ranges and the return": features}.items():
        predicted[name] = np.concatenate([least_squares(columns, parts) for parts in periods])
    assert np.array_equal(result.y, np.concatenate([rows["ahead"][p == TEST] for p in periods]))
    errors = {name: (values - result.y) ** 2 for name, values in predicted.items()}
    return [_row(name, errors, result.outcomes, result.draws) for name in errors]


def _row(name: str, errors: dict, outcomes: pd.DataFrame, draws: Resamples) -> dict[str, object]:
    row: dict[str, object] = {"model": name}
    for _, dates in outcomes.groupby("period")["date"]:
        row[f"from {dates.min():%Y-%m-%d}"] = f"{errors[name][dates.index].mean() ** 0.5:.4f}"
    ours, theirs = (draws.mean(errors[each]) ** 0.5 for each in ("`train`", name))
    gap = "{:+.4f} [{:+.4f}, {:+.4f}]".format(*draws.interval(ours - theirs))
    return row | {"all": f"{theirs[0]:.4f}", "`train` less this": gap * (name != "`train`")}


def main() -> None:
    counts = pd.DataFrame(map(on_noise, range(SEEDS))).sum()
    table = volatility()
    harness.publish(
        "backtest_accuracy",
        "Backtests with `train`",
        "**Noise.** Eight stocks on 500 days share one label, the sum of the next five days' "
        "noise, and three slow features. With default settings, which are not told the horizon, "
        "skill is reported if the 95% interval puts the model's RMSE below a constant's.",
        harness.table([{name: f"{count} of {SEEDS} seeds" for name, count in counts.items()}]),
        f"**Next week's volatility** of {table['ticker'].nunique()} stocks, every 15th by name of "
        "those with a full history from 2010 to 2020, so with survivorship bias. The label is the "
        "log of the root mean square of the next five daily log returns. `train` has default "
        f"settings and `walk_forward={PERIODS}`. It gets that measure for the last day, week and "
        "month, the same for the high-low range, and the day's return. HAR is least squares on the "
        "first three, pooled over stocks and fitted on each period's training and validation rows. "
        "RMSE, with paired 95% intervals from blocks of dates:",
        harness.table(walk_forward(table)),
    )
