import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from seaglass import read_bars
from seaglass.candles.example import example_bars
from seaglass.candles.patterns import PATTERNS, find_patterns
from seaglass.candles.windows import label_windows, split_windows


def slow_patterns(table):
    """Each rule as it is stated, a bar at a time: {last bar: pattern}."""
    o, h, low, c = (table[name].tolist() for name in ("open", "high", "low", "close"))
    bars = range(len(table))
    mid = [np.round((o[i] + c[i]) / 2, 10) for i in bars]
    body = [np.round(abs(c[i] - o[i]), 10) for i in bars]
    upper = [np.round(h[i] - max(o[i], c[i]), 10) for i in bars]
    lower = [np.round(min(o[i], c[i]) - low[i], 10) for i in bars]

    def rank(sizes, i):
        return 100 * rankdata(sizes[i - 50 : i + 1])[-1] / 51

    found = {}
    for a in bars[50:-1]:
        b, d = a + 1, a + 2
        slope = np.polyfit(range(7), c[a - 7 : a], 1)[0]
        least = 0.1 * np.mean(np.subtract(h[a - 7 : a], low[a - 7 : a]))
        down, up = slope <= -least and c[a] < o[a], slope >= least and c[a] > o[a]
        if not (down or up) or rank(body, a) < 65:
            continue
        size, shadow = rank(body, b), upper[b] > 2 * body[b] and rank(upper, b) >= 65
        star = d in bars and size <= 35
        if down:
            rules = {
                "morning_star": star
                and mid[b] <= c[a]
                and c[d] > o[d] >= mid[b]
                and c[d] >= mid[a],
                "bullish_engulfing": c[b] > o[b] and o[b] < c[a] and c[b] > o[a],
                "bullish_harami": size >= 65 and c[a] < o[b] <= mid[a] <= c[b] < o[a],
                "inverted_hammer": shadow and max(o[b], c[b]) < mid[a] and rank(lower, b) <= 35,
            }
        else:
            rules = {
                "evening_star": star
                and mid[b] >= c[a]
                and c[d] < o[d] <= mid[b]
                and c[d] <= mid[a],
                "bearish_engulfing": c[b] < o[b] and o[b] > c[a] and c[b] < o[a],
                "bearish_harami": size >= 65 and c[a] > o[b] >= mid[a] >= c[b] > o[a],
                "shooting_star": shadow and min(o[b], c[b]) > mid[a] and rank(lower, b) <= 25,
            }
        for pattern in filter(rules.get, rules):
            found.setdefault(d if pattern in PATTERNS[:2] else b, pattern)
    return found


@pytest.mark.parametrize(("seed", "decimals"), [(0, 3), (1, 2)])
def test_the_rules_agree_with_their_slow_twin(seed, decimals):
    bars = example_bars(6000, seed).set_index("timestamp").round(decimals).query("open != close")
    found = {bar: PATTERNS[code] for bar, code in enumerate(find_patterns(bars)) if code >= 0}
    assert found == slow_patterns(bars)
    assert set(found.values()) == set(PATTERNS)


def test_the_eth_windows_agree_with_the_known_answer(shared):
    windows = label_windows(read_bars(sorted((shared / "data/bars").glob("*.parquet"))))
    ours = set(zip(windows.window, windows.pattern, strict=True))
    known = set(pd.read_csv(shared / "oracles/eth_patterns.csv").itertuples(False, None))
    assert len(ours & known) / len(ours | known) >= 0.999

    test = pd.read_parquet(shared / "data/candles/test.parquet")
    pd.testing.assert_frame_equal(windows.tail(len(test)).reset_index(drop=True), test)


def test_windows_are_ten_moving_bars_and_share_none():
    bars = example_bars(5000).query("open != close").reset_index(drop=True)
    windows = label_windows(example_bars(5000)[::-1])
    ends = bars.timestamp.searchsorted(pd.to_datetime(windows.window.unique()))
    assert np.diff(ends).min() >= 10
    assert windows.close.tolist() == [
        close for end in ends for close in bars.close[end - 9 : end + 1]
    ]


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**20])
def test_labels_do_not_depend_on_the_unit_of_price(scale):
    bars = example_bars(5000).set_index("timestamp")
    plain, scaled = (label_windows((bars * by).reset_index()) for by in (1, scale))
    assert scaled[["window", "pattern"]].equals(plain[["window", "pattern"]])


def test_bars_within_a_minute_give_windows_of_different_names():
    bars = example_bars(2000).assign(timestamp=pd.date_range("2024", periods=2000, freq="s"))
    assert (label_windows(bars).groupby("window").size() == 10).all()


@pytest.mark.parametrize("count", [0, 1, 51, 52])
def test_too_few_bars_give_no_window(count):
    assert label_windows(example_bars(100)[:count]).empty


def test_no_window_straddles_a_boundary():
    bars = example_bars(5000)
    names = label_windows(bars).window.unique()
    parts = split_windows(bars, pd.Timestamp(names[20]), pd.Timestamp(names[40]))
    assert list(parts["private"].window.unique()) == list(names[:20])
    assert list(parts["public"].window.unique()) == list(names[21:40])
    assert list(parts["test"].window.unique()) == list(names[41:])
    assert "pattern" not in parts["public"]


@pytest.mark.parametrize(("days", "kept"), [(3, True), (60, False)])
def test_a_window_spans_a_weekend_but_no_hole(days, kept):
    bars = example_bars(3000)
    end = pd.Timestamp(label_windows(bars).window.unique()[5])
    pause = pd.Timedelta(days=days)
    bars.loc[bars.timestamp >= end, "timestamp"] += pause
    assert (end + pause in set(pd.to_datetime(label_windows(bars).window))) == kept
