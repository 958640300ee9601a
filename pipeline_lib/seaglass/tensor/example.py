"""A small generated market, in which one sector's returns lead the index by a day."""

import numpy as np
import pandas as pd

SECTORS = ["energy", "health", "software"]


def example_market(
    days: int = 300, stocks: int = 12, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The panel (date, ticker, close, volume), the index (date, close) and the sectors."""
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2020-01-01", periods=days, name="date")
    tickers = pd.Index([f"S{number:03}" for number in range(stocks)], name="ticker")
    sectors = np.resize(SECTORS, stocks)
    returns = 0.02 * rng.standard_normal((days, stocks))
    leading = returns[:, sectors == SECTORS[0]].mean(1)
    index = np.append(0, leading[:-1]) + leading.std() * rng.standard_normal(days)
    fields = {
        "close": (100 * np.exp(returns.cumsum(0))).round(4).ravel(),
        "volume": rng.integers(1_000, 9_000, days * stocks),
    }
    return (
        pd.DataFrame(fields, pd.MultiIndex.from_product([dates, tickers])).reset_index(),
        pd.DataFrame({"date": dates, "close": (1_000 * np.exp(index.cumsum())).round(4)}),
        pd.DataFrame({"ticker": tickers, "sector": sectors}),
    )


def example_noise(days: int = 600, stocks: int = 12, span: int = 5, seed: int = 0) -> pd.DataFrame:
    """A panel whose `label` nothing foretells: the next `span` days' noise, shared by all stocks.

    Its fields are `close` and `volume`. A price drifts, so a model can tell the date from it.
    """
    panel = example_market(days, stocks, seed)[0]
    noise = np.random.default_rng([seed, span]).standard_normal(days + span)
    labels = pd.Series(noise).rolling(span).sum().to_numpy()[span:]
    return panel.assign(label=labels.repeat(stocks))
