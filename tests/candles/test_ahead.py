import io
import json
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError, Model, train
from seaglass.candles.example import example_bars
from seaglass.candles.options import Windowing
from seaglass.candles.windows import label_windows, split_windows
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.networks import adapt
from seaglass.report.gallery import write_gallery
from seaglass.settings import ReadOptions

BARS = example_bars(1000).set_index("timestamp").round(1).reset_index()  # so that some closes tie


def slow_label(label, closes):
    if label == "volatility":
        return pytest.approx(math.sqrt(sum(math.log(b / a) ** 2 for a, b in pairwise(closes))))
    return None if closes[-1] == closes[0] else "up" if closes[-1] > closes[0] else "down"


def ends_of(windows, bars=BARS):
    return bars.timestamp.searchsorted(pd.to_datetime(windows.window.unique()))


@pytest.mark.parametrize("label", ["direction", "volatility"])
@pytest.mark.parametrize(("window", "ahead"), [(7, 3), (1, 1), (12, None)])
def test_windows_and_their_bars_ahead_follow_one_another(label, window, ahead):
    windows = label_windows(BARS[::-1], label=label, window=window, ahead=ahead)
    assert list(windows) == ["window", "step", "open", "high", "low", "close", label]
    ahead, closes, expected = ahead or window, BARS.close.tolist(), []
    for end in range(window - 1, len(BARS) - ahead, window + ahead):
        if (value := slow_label(label, closes[end : end + ahead + 1])) is not None:
            expected += [(close, value) for close in closes[end + 1 - window : end + 1]]
    assert list(zip(windows.close, windows[label], strict=True)) == expected
    assert BARS.close[ends_of(windows)].tolist() == windows.close[window - 1 :: window].tolist()


@pytest.mark.parametrize("cut", [100, 104, 105, 119])
def test_no_part_has_a_bar_of_another_period(cut):
    dates = BARS.timestamp[[cut, cut + 400]]
    parts = split_windows(BARS, *dates, label="volatility", window=5, ahead=15)
    every = ends_of(parts["windows"])
    for name, (first, stop) in zip(
        ["private", "public", "test"], pairwise([0, cut, cut + 400, len(BARS)]), strict=True
    ):
        whole = every[(every - 4 >= first) & (every + 15 < stop)]
        np.testing.assert_array_equal(ends_of(parts[name]), whole)
    assert "volatility" not in parts["public"]


def test_the_bars_ahead_span_no_hole():
    bars = BARS.copy()
    bars.loc[30:, "timestamp"] += pd.Timedelta(days=60)
    windows = label_windows(bars, label="volatility", window=5, ahead=15)
    assert list(ends_of(windows, bars)[:3]) == [4, 34, 54]


@pytest.mark.parametrize("window", [3, 200])
def test_a_pattern_ends_a_window_of_any_length(window):
    bars = example_bars(3000).query("open != close").reset_index(drop=True)
    windows = label_windows(bars, window=window)
    ends = ends_of(windows, bars)
    assert np.diff(ends, prepend=-1).min() >= window
    assert windows.close[::window].tolist() == bars.close[ends + 1 - window].tolist()


@pytest.mark.parametrize("label", ["direction", "volatility"])
@pytest.mark.parametrize("bars", [BARS[:19], BARS[:40].assign(open=1, high=1, low=1, close=1)])
def test_too_few_bars_and_flat_ones_get_a_page(label, bars):
    windows, page = label_windows(bars, label=label), io.BytesIO()
    write_gallery(page, {"windows": windows}, Windowing(label=label))
    count = 2 if (label, len(bars)) == ("volatility", 40) else 0
    assert f"{count} windows of 10 bars".encode() in page.getvalue()


@pytest.mark.parametrize(
    ("bars", "settings", "cause"),
    [
        (BARS, {"ahead": 5}, "Leave `ahead` out"),
        (BARS, {"window": 2}, "Raise `window`"),
        (BARS, {"label": "return"}, "`label`"),
        (BARS.assign(close=BARS.close - 500), {"label": "volatility"}, "positive prices"),
    ],
)
def test_bad_input_is_refused(bars, settings, cause):
    with pytest.raises(InputError, match=cause):
        label_windows(bars, **settings)


@pytest.fixture(scope="module")
def spells():
    """Bars whose size varies widely, and holds for hours."""
    bars = example_bars(40_000)
    prices = bars[["open", "high", "low", "close"]]
    size = np.exp(np.random.default_rng(0).normal(0, 0.6, 100)).repeat(400)
    bars[prices.columns] = 200 + prices.sub(bars.open[::10].repeat(10).to_numpy(), axis=0).mul(
        size, axis=0
    )
    dates = bars.timestamp[[24_000, 32_000]]
    return split_windows(bars, *dates, label="volatility", window=5, ahead=5)


@pytest.mark.parametrize("method", [None, "dp-sgd", "pate"])
def test_the_gaf_cnn_forecasts_volatility_and_is_saved_whole(spells, method, tmp_path):
    roles = {"subject": "window", "time": "step", "label": "volatility", "test": spells["test"]}
    private = {"method": method, "epsilon": 8, "public": spells["public"]} if method else {}
    model = train(spells["private"], **roles, architecture="gaf-cnn", **private)
    assert model.scores["test_r2"] > 0.3
    if method:
        expected = GafCnn(5, 4, 1)
        adapt(expected, model.schema.encode(model.read(spells["public"], ReadOptions())))
        assert model.network.sizes.typical.equal(expected.sizes.typical)

    model.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format"] == 2
    some = spells["test"].head(20)
    pd.testing.assert_frame_equal(Model.load(tmp_path).predict(some), model.predict(some))
    explained, last = model.explain(some), model.predict(some).prediction.dropna()
    totals = explained.attributions.groupby("subject").shap.sum().to_numpy()
    np.testing.assert_allclose(explained.steps.base.dropna() + totals, last, atol=1e-6)
