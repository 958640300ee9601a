import numpy as np
import pandas as pd
import pytest

from seaglass import InputError, read_bars
from seaglass.candles.example import example_bars
from seaglass.settings import ReadOptions

LAYOUTS = [
    "binance_ms",
    "binance_us",
    "bitfinex",
    "coinbase",
    "cryptodatadownload",
    "histdata_est",
    "investing_daily",
    "kraken_ohlcvt",
    "metatrader5",
    "tradingview_unix",
    "yahoo_daily",
    "yfinance_multiheader_daily",
]
BARS = example_bars(90).astype({"timestamp": "datetime64[us, UTC]"})
PRICES = BARS.drop(columns="timestamp")
SECONDS = BARS.timestamp.astype("int64") // 10**6


def written(tmp_path, table, name="bars.csv", **how):
    table.to_csv(tmp_path / name, index=False, **how)
    return tmp_path / name


def clock(form, zone="UTC"):
    return BARS.timestamp.dt.tz_convert(zone).dt.strftime(form)


def assert_bars(read, expected=BARS):
    pd.testing.assert_frame_equal(read, expected.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_equals_its_expected_file(shared, layout):
    folder = shared / "data/bars/layouts"
    expected = pd.read_csv(folder / ("expected_daily.csv" if "daily" in layout else "expected.csv"))
    expected["timestamp"] = pd.to_datetime(expected.timestamp).dt.as_unit("us")
    timezone = "-05:00" if layout == "histdata_est" else None
    assert_bars(read_bars(folder / f"{layout}.csv", timezone=timezone), expected)


@pytest.mark.parametrize(
    "times",
    [
        {"t": SECONDS},
        {"Open time": SECONDS * 10**9, "Close time": SECONDS * 10**9 + 59},
        {"ts": SECONDS * np.where(BARS.index < 40, 10**3, 10**6)},
        {"Date": clock("%Y%m%d"), "Time": clock("%H%M%S")},
        {"Date": clock("%Y%m%d"), "Time": clock("%H%M")},
        {"Date": clock("%d %b %Y"), "Time": clock("%I:%M %p")},
        {"date": clock("%Y-%m-%d"), "datetime": clock("%Y-%m-%d %H:%M")},
        {"datetime": clock("%Y%m%d%H%M")},
        {"unix": SECONDS.round(-4), "date": clock("%Y-%m-%d %H:%M")},
        {"Local time": clock("%Y.%m.%d %H:%M:%S.000 GMT%z", "Asia/Kolkata")},
        {"date": SECONDS / 86_400 + 25_569},
        {"": clock("%Y-%m-%dT%H:%M:%SZ")},
    ],
    ids=lambda times: " ".join(times),
)
def test_spellings_of_time(tmp_path, times):
    assert_bars(read_bars(written(tmp_path, pd.DataFrame(times).join(PRICES))))


@pytest.mark.parametrize(
    "names",
    [
        ["o", "h", "l", "c"],
        ["1. open", "2. high", "3. low", "4. close"],
        ["openPrice", "highPrice", "lowPrice", "closePrice"],
        ["Open Price", "High Price", "Low Price", "Last Price"],
        ["AMZN.Open", "AMZN.High", "AMZN.Low", "Close/Last"],
        ["Eröffnung", "Hoch", "Tief", "Schluss"],
    ],
)
def test_names_of_prices(tmp_path, names):
    table = BARS.set_axis(["timestamp", *names], axis=1)
    table = table.assign(**{"Open Interest": 7, "Adj Close": BARS.close / 2, "Prev Close": 1.5})
    assert_bars(read_bars(written(tmp_path, table)))


@pytest.mark.parametrize("order", ["ohlc", "ochl", "lhoc", "chlo"])
def test_prices_with_no_header_are_told_apart_by_their_shape(tmp_path, order):
    prices = PRICES.set_axis(list("ohlc"), axis=1)[list(order)]
    table = pd.DataFrame({"s": "ETHUSD", "d": clock("%Y.%m.%d"), "t": clock("%H:%M")}).join(prices)
    assert_bars(read_bars(written(tmp_path, table.assign(v=3)[::-1], header=False)))


def test_a_volume_is_not_taken_for_a_missing_price(tmp_path):
    table = BARS.drop(columns="high").assign(volume=np.arange(90) + 5000)
    with pytest.raises(InputError, match="Add a header"):
        read_bars(written(tmp_path, table, header=False))
    with pytest.raises(InputError, match="No column holds the high"):
        read_bars(written(tmp_path, table))


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_time_zone_with_a_repeated_hour(tmp_path, newest_first):
    bars = BARS.assign(timestamp=pd.date_range("2023-11-05", periods=90, freq="10min", tz="UTC"))
    local = bars.assign(
        timestamp=bars.timestamp.dt.tz_convert("America/New_York").dt.tz_localize(None)
    )
    path = written(tmp_path, local[::-1] if newest_first else local)
    assert_bars(read_bars(path, ReadOptions(timezone="America/New_York")), bars)


def test_a_time_zone_moves_neither_days_nor_times_that_state_theirs(tmp_path):
    assert_bars(read_bars(written(tmp_path, BARS), timezone="Asia/Tokyo"))
    daily = BARS.assign(timestamp=pd.date_range("2020-01-01", periods=90, tz="UTC"))
    path = written(tmp_path, daily, date_format="%Y-%m-%d")
    assert_bars(read_bars(path, timezone="Asia/Tokyo"), daily)


def test_overlapping_files_are_one_series(tmp_path):
    BARS[:60].astype(dict.fromkeys(PRICES, "float32")).to_parquet(tmp_path / "early.parquet")
    assert_bars(read_bars([written(tmp_path, BARS[40:]), tmp_path / "early.parquet"]))


@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [("high", 1.0, "do not enclose"), ("low", 999.0, "do not enclose"), ("open", np.inf, "lack")],
)
def test_bad_bars_are_refused_or_dropped_aloud(tmp_path, caplog, column, value, fault):
    table = BARS.copy()
    table.loc[7, column] = value
    with pytest.raises(InputError, match=f"1 of 90 bars.*{fault}.*00:07:00 UTC.*`bad_bars='drop'`"):
        read_bars(written(tmp_path, table))
    assert_bars(read_bars(written(tmp_path, table), bad_bars="drop"), BARS.drop(7))
    assert fault in caplog.text


def test_bars_that_disagree_are_bad(tmp_path):
    path = written(tmp_path, pd.concat([BARS, BARS[3:4].assign(high=999.0)]))
    with pytest.raises(InputError, match="share their time"):
        read_bars(path)
    assert_bars(read_bars(path, bad_bars="drop"), BARS.drop(3))


def test_days_without_prices_are_no_bars(tmp_path):
    table = BARS.copy()
    table.loc[0, list(PRICES)] = np.nan
    assert_bars(read_bars(written(tmp_path, table, na_rep="null")), BARS[1:])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (BARS.assign(Symbol=["A", "B"] * 45), "2 instruments"),
        (BARS.assign(close=["about 5", *BARS.close[1:]]), "such as 'about 5'"),
        (BARS.rename(columns={"open": "bid open"}).assign(ask_open=1), "could be the open"),
        (BARS.assign(timestamp=range(90)), "neither dates nor"),
        (PRICES, "neither dates nor"),
    ],
)
def test_refusals_name_the_cause(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        read_bars(written(tmp_path, table))


def test_files_of_two_instruments_are_no_series(tmp_path):
    early = written(tmp_path, BARS[:40].assign(symbol="ETH/USD"), "early.csv")
    assert_bars(read_bars([early, written(tmp_path, BARS[40:].assign(symbol="ethusd"))]))
    with pytest.raises(InputError, match="2 instruments"):
        read_bars([early, written(tmp_path, BARS[40:].assign(symbol="BTC/USD"))])


def test_days_written_as_digits_with_the_year_last(tmp_path):
    daily = BARS.assign(timestamp=pd.date_range("2019-12-01", periods=90, tz="UTC"))
    assert_bars(read_bars(written(tmp_path, daily, date_format="%d%m%Y")), daily)
