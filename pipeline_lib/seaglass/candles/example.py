"""Synthetic bars, for examples and tests."""

import numpy as np
import pandas as pd

TRADES = 6  # in a bar


def example_bars(count: int = 20_000, seed: int = 0) -> pd.DataFrame:
    """One-minute bars of a random walk with calm and busy spells, from 2024-01-01 UTC."""
    random = np.random.default_rng(seed)
    hours = count // 60 + 2
    spells = np.interp(np.arange(count) / 60, np.arange(hours), random.normal(0, 0.4, hours))
    moves = 4e-4 * np.exp(spells)[:, None] * random.standard_t(4, (count, TRADES))
    trades = (200 * np.exp(moves.cumsum())).round(3).reshape(count, TRADES)
    return pd.DataFrame(
        {
            "timestamp": pd.date_range("2024-01-01", periods=count, freq="min", tz="UTC"),
            "open": trades[:, 0],
            "high": trades.max(axis=1),
            "low": trades.min(axis=1),
            "close": trades[:, -1],
        }
    )
