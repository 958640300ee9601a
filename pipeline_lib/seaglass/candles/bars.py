"""Price bars from any vendor's export, checked and in time order."""

import logging
import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from seaglass import limits
from seaglass.candles.patterns import PRICES
from seaglass.candles.prices import find_prices
from seaglass.candles.timestamps import find_timestamps
from seaglass.errors import InputError
from seaglass.io.files import Source, read_table
from seaglass.io.values import DEFAULTS, column_key
from seaglass.settings import ReadOptions

logger = logging.getLogger(__name__)

BadBars = Literal["refuse", "drop"]
INSTRUMENT = ("symbol", "ticker", "instrument", "pair")


def read_bars(
    source: Source | Sequence[Source],
    options: ReadOptions = DEFAULTS,
    *,
    timezone: str | None = None,
    bad_bars: BadBars = "refuse",
) -> pd.DataFrame:
    """Price bars in any vendor's layout, as one series in order of time.

    Args:
        source: A path or fsspec URL in any format of `read_table`, or several of one instrument.
            The columns of times and prices are found by their names or, with none, their order.
        options: How the files are written, where they leave that open.
        timezone: Short for the option of that name: the zone of times that state none, by default
            UTC.
        bad_bars: "refuse" or "drop" bars that lack a price, have a high and low that do not
            enclose the open and close, or disagree with another bar of the same time.

    Returns:
        The columns timestamp (UTC), open, high, low and close. A repeated bar counts once.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not sources:
        raise InputError("No file of bars was given. Name at least one.")
    if timezone is not None:
        options = options.model_copy(update={"timezone": ReadOptions(timezone=timezone).timezone})
    files: list[pd.DataFrame] = []
    instruments: set[str] = set()
    for each in sources:
        table = read_table(each, options)
        if len(instruments := instruments | _instruments(table)) > 1:
            raise InputError(
                f"The bars name {len(instruments):,} instruments, such as {sorted(instruments)[:2]}"
                f", by the end of {each}. Keep just one."
            )
        files.append(_bars_in(table, each, options, bad_bars))
        if sum(map(len, files)) > limits.ROWS:
            raise InputError(f"The files hold over {limits.ROWS:,} bars. Use a shorter period.")
    bars = pd.concat(files, ignore_index=True)
    if not bars.timestamp.is_monotonic_increasing:
        bars = bars.sort_values("timestamp", kind="stable")
    if (np.diff(bars.timestamp.array.asi8) == 0).any():
        bars = bars.drop_duplicates()
        fault = "share their time with a bar of other prices (is it one instrument and interval?)"
        bars = _without(bars, bars.timestamp.duplicated(keep=False), fault, bad_bars)
    if bars.empty:
        raise InputError("No bar with four sound prices is left. Export the bars again.")
    return bars.reset_index(drop=True)


def _bars_in(
    table: pd.DataFrame, source: Source, options: ReadOptions, bad_bars: BadBars
) -> pd.DataFrame:
    try:
        timestamps, used = find_timestamps(table, options)
        bars = find_prices(table.drop(columns=used), timestamps, options)
        priced = bars.notna()
        bars.insert(0, "timestamp", timestamps)
        if not priced.all(axis=None) or timestamps.hasnans:
            bars = bars[priced.any(axis=1)]  # some vendors list the days when the market was shut
            bars = _without(bars, bars.isna().any(axis=1), "lack a time or a price", bad_bars)
        opens, highs, lows, closes = (bars[name] for name in PRICES)
        outside = (highs < np.maximum(opens, closes)) | (lows > np.minimum(opens, closes))
        fault = "have a high and low that do not enclose their open and close"
        return _without(bars, outside, fault, bad_bars)
    except InputError as error:
        raise InputError(f"Cannot read {source} as bars. {error}") from None


def _instruments(table: pd.DataFrame) -> set[str]:
    """In one spelling, since vendors write ETH/USD and ethusd."""
    naming = [table[name] for name in table if column_key(name).strip("<>") in INSTRUMENT]
    names = max(naming, key=pd.Series.nunique).dropna().unique() if naming else []
    return {column_key(name).replace("/", "").upper() for name in names}


def _without(bars: pd.DataFrame, bad: pd.Series, fault: str, bad_bars: BadBars) -> pd.DataFrame:
    if not bad.any():
        return bars
    first = bars.timestamp[bad].min()
    found = f"{bad.sum():,} of {len(bars):,} bars {fault}"
    found += "" if pd.isna(first) else f", the first at {first:%Y-%m-%d %H:%M:%S} UTC"
    if bad_bars != "drop":
        raise InputError(f"{found}. Correct them, or leave them out with `bad_bars='drop'`.")
    logger.warning("%s. They are left out.", found)
    return bars[~bad]
