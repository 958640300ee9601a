"""The eight candlestick rules, applied to every bar at once."""

from decimal import Decimal

import numpy as np
import pandas as pd

PRICES = ("open", "high", "low", "close")
PATTERNS = (  # each rule after a fall, then its counterpart after a rise
    "morning_star",
    "evening_star",
    "bullish_engulfing",
    "bearish_engulfing",
    "bullish_harami",
    "bearish_harami",
    "inverted_hammer",
    "shooting_star",
)
NO_PATTERN = -1
HISTORY = 50  # the earlier bars among which a bar is ranked
TREND_BARS = 7
LONG, SHORT = 65, 35  # percentile ranks


def find_patterns(bars: pd.DataFrame) -> np.ndarray:
    """For each bar, the place in PATTERNS of the pattern that ends there, or NO_PATTERN.

    The bars are in time order, and none closes at its open.
    """
    found = np.full(len(bars), NO_PATTERN)
    if len(bars) <= HISTORY:
        return found
    opens, highs, lows, closes = (bars[name].to_numpy("float64") for name in PRICES)
    # Rounding makes sizes that are equal in decimals equal in binary too. Tiny prices need more.
    decimals = 10 + max(0, -4 - Decimal(np.median(np.abs(closes))).adjusted())
    mid = ((opens + closes) / 2).round(decimals)
    body = np.abs(closes - opens).round(decimals)
    upper = (highs - np.maximum(opens, closes)).round(decimals)
    lower = (np.minimum(opens, closes) - lows).round(decimals)
    body_rank, upper_rank, lower_rank = map(_percentile_rank, (body, upper, lower))

    direction = np.sign(closes - opens)
    with_trend = np.roll(_trend(closes, highs - lows), 1) == direction
    first = np.flatnonzero((with_trend & (body_rank >= LONG))[:-1])
    second = first + 1
    third = np.minimum(first + 2, len(bars) - 1)

    # Prices after a rise are negated, so that each rule is written once, for a fall.
    mirror = -direction[first]
    rose = mirror < 0
    open1, open2, open3 = (mirror * opens[bar] for bar in (first, second, third))
    close1, close2, close3 = (mirror * closes[bar] for bar in (first, second, third))
    mid1, mid2 = mirror * mid[first], mirror * mid[second]

    star = (third > second) & (body_rank[second] <= SHORT) & (mid2 <= close1)
    star &= (close3 > open3) & (open3 >= mid2) & (close3 >= mid1)
    engulfing = (open2 < close1) & (close2 > open1)
    harami = (body_rank[second] >= LONG) & (close2 > open2)
    harami &= (close1 < open2) & (open2 <= mid1) & (mid1 <= close2) & (close2 < open1)
    hammer = (upper[second] > 2 * body[second]) & (np.maximum(open2, close2) < mid1)
    hammer &= (lower_rank[second] <= np.where(rose, 25, SHORT)) & (upper_rank[second] >= LONG)

    rules = [(star, third), (engulfing, second), (harami, second), (hammer, second)]
    for place, (holds, last) in reversed(list(enumerate(rules))):  # the earlier rule wins a bar
        found[last[holds]] = 2 * place + rose[holds]
    return found


def _percentile_rank(sizes: np.ndarray) -> np.ndarray:
    """Each size's rank, from 0 to 100 with ties averaged, among itself and HISTORY before it."""
    current = sizes[HISTORY:]
    halves = np.full(len(current), 2, np.uint8)  # twice the rank: a tie counts once
    block = 1 << 15  # stays in the processor's cache for all the lags
    for start in range(0, len(current), block):
        now, count = current[start : start + block], halves[start : start + block]
        for lag in range(HISTORY):
            earlier = sizes[start + lag : start + lag + len(now)]
            count += (earlier < now).view(np.uint8)
            count += (earlier <= now).view(np.uint8)
    return np.concatenate([np.full(HISTORY, np.nan), halves * (50 / (HISTORY + 1))])


def _trend(closes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """1, -1 or 0: the slope of the closes up to each bar, against a tenth of their mean range."""
    steps = np.arange(TREND_BARS) - (TREND_BARS - 1) / 2
    slope = np.correlate(closes, steps) / (steps @ steps)
    least = 0.1 * np.correlate(ranges, np.ones(TREND_BARS)) / TREND_BARS
    return np.concatenate([np.zeros(TREND_BARS - 1), np.sign(slope) * (np.abs(slope) >= least)])
