"""Which of a table's columns are the open, high, low and close."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from seaglass.candles.patterns import PRICES
from seaglass.errors import InputError
from seaglass.io.values import numbers_of, to_numbers
from seaglass.settings import ReadOptions

NAMES = {  # the likeliest first
    "open": ("open", "opening", "o", "first"),
    "high": ("high", "highest", "h", "max"),
    "low": ("low", "lowest", "l", "min"),
    "close": ("close", "closing", "c", "last", "settle", "price"),
}
NOT_A_PRICE = {"time", "date", "timestamp", "interest", "int", "volume", "vol", "change"}
NOT_A_PRICE |= {"prev", "previous", "week"}
ADJUSTED = {"adj", "adjusted"}


def find_prices(table: pd.DataFrame, timestamps: pd.Series, options: ReadOptions) -> pd.DataFrame:
    """The four prices: by their names or, if no name tells, by how they enclose each other."""
    named = {price: _named(table.columns, price) for price in PRICES}
    if not (named["open"] or named["high"] or named["low"]):
        return _by_shape(table, timestamps, options)
    for price, names in named.items():
        if not names:
            raise InputError(f"No column holds the {price}. Name that column {price!r}.")
        if len(names) > 1:
            raise InputError(f"Any of {names} could be the {price}. Name one of them {price!r}.")
    return pd.DataFrame(
        {price: _prices(table[names[0]], options) for price, names in named.items()}
    )


def words_of(name: str) -> list[str]:
    """<OPEN>, "1. open", px_open and openPrice all have the word open."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _named(columns: pd.Index, price: str) -> list[str]:
    """The columns whose names fit best: unadjusted, with the likeliest word and fewest others."""
    fits: dict[tuple[bool, int, bool], list[str]] = {}
    for column in columns:
        words = set(words_of(column))
        for place, name in enumerate(NAMES[price]):
            # Only the plain word may come with others: "open price" is not the close.
            fitting = name in words if place < 2 else name in words <= {name, "price", "px"}
            if fitting and words.isdisjoint(NOT_A_PRICE):
                rank = (not words.isdisjoint(ADJUSTED), place, len(words) > 1)
                fits.setdefault(rank, []).append(column)
    return fits[min(fits)] if fits else []


def _by_shape(table: pd.DataFrame, timestamps: pd.Series, options: ReadOptions) -> pd.DataFrame:
    numeric = [
        name for name in table.columns if 2 * to_numbers(table[name], options).count() > len(table)
    ]
    # Columns of one value, such as the interval, may stand before the prices.
    varied = [name for name in numeric if len(table) == 1 or table[name].nunique() > 1]
    if len(varied) < len(PRICES):
        raise InputError("It needs a time and four prices. Name them open, high, low and close.")
    four = np.stack([_prices(table[name], options) for name in varied[: len(PRICES)]])
    above = four[:, None] >= four[None]

    def enclosed(order: tuple[int, ...]) -> int:
        opens, highs, lows, closes = order
        holds = (
            above[highs, opens] & above[highs, closes] & above[opens, lows] & above[closes, lows]
        )
        return int(holds.sum())

    orders = [order for order in permutations(range(4)) if order[0] < order[3]]
    order = max(orders, key=enclosed)
    opens, highs, lows, closes = four[list(order)]
    # A volume in a price's place would pass for the high or the low, but far from the others.
    if (
        2 * enclosed(order) <= len(table)
        or np.nanmedian(highs - lows) > np.nanmedian(abs(opens)) / 2
    ):
        raise InputError(
            "Its first four columns of numbers do not look like prices of bars. "
            "Add a header that names the open, high, low and close."
        )
    if _gaps(closes, opens, timestamps) < _gaps(opens, closes, timestamps) / 2:
        opens, closes = closes, opens
    return pd.DataFrame(dict(zip(PRICES, (opens, highs, lows, closes), strict=True)), table.index)


def _gaps(opens: np.ndarray, closes: np.ndarray, timestamps: pd.Series) -> float:
    """How far bars open from the close before, which is little if the two are not swapped."""
    order = np.argsort(timestamps.array.asi8, kind="stable")
    return np.nansum(np.abs(opens[order[1:]] - closes[order[:-1]]))


def _prices(cells: pd.Series, options: ReadOptions) -> pd.Series:
    if cells.dtype == "float32":  # by way of its shortest decimals, so that ties stay ties
        return to_numbers(cells.astype("str"))
    return numbers_of(cells, options)
