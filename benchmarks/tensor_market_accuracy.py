"""The market protocol, from the command line, with each process's peak memory."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import harness
from benchmarks.commands import SEAGLASS, as_a_user, cost
from seaglass.report.tensor import comparison_table
from seaglass.tensor.forecasting import scores

MARKET = harness.SHARED / "data" / "market"
COMMAND = [
    *["tensor", MARKET / "sp500_prices.parquet", "--time", "date", "--entity", "ticker"],
    *["--target", MARKET / "sp500_index.parquet", "--target-column", "adj_close"],
    *["--graph", MARKET / "sp500_sectors.csv", "--log-returns", "--workers", "2"],
]


def main() -> None:
    with tempfile.TemporaryDirectory() as out:
        peak = cost([*SEAGLASS, *COMMAND, "--out", out], as_a_user(out)).megabytes
        comparison = pd.read_parquet(Path(out, "comparison.parquet"))
    table = comparison_table(comparison, "test").drop(columns="seconds").fillna("–")
    harness.publish(
        "tensor_market_accuracy",
        "Tensor regression: the market protocol",
        "One `seaglass tensor` command with default settings: five days of log returns of six "
        "fields of 450 stocks predict the S&P 500's next log return, with stocks of a sector "
        "joined. Scores on the last 553 days, with 95% intervals. The stocks are those in the "
        "index at the end, so they carry survivorship bias.",
        harness.table(table.to_dict("records")),
        f"{scores.verdict(comparison, 'test')} The largest process peaked at {peak:,.0f} MB.",
    )
