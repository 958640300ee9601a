"""The stocks with a full history, as arrays."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks import harness
from seaglass.data.panel import read_panel, read_target
from seaglass.tensor.forecasting.features import Features

MARKET = harness.SHARED / "data" / "market"


def returns(fields: Sequence[str] | None = None) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Log returns (days, stocks, fields), the index's log returns, and each stock's sector."""
    panel = read_panel(MARKET / "sp500_prices.parquet", "date", "ticker")
    whole = ~np.isnan(panel.values).all(2).any(0)
    panel = panel.with_entities(np.array(panel.entities)[whole].tolist())
    index = read_target(MARKET / "sp500_index.parquet", "date", "adj_close")[panel.times]
    sectors = pd.read_csv(MARKET / "sp500_sectors.csv", index_col="ticker").sector[panel.entities]
    values = Features.of(panel, log_returns=True).panel.values
    chosen = [panel.fields.index(field) for field in fields or panel.fields]
    return np.nan_to_num(values[..., chosen]), np.diff(np.log(index)), sectors.tolist()


def standardised(values: np.ndarray, days: int) -> np.ndarray:
    """By the mean and spread of the first days."""
    return np.ascontiguousarray((values - values[:days].mean(0)) / values[:days].std(0))
