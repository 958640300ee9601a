"""Reading bars and labelling windows, beside pandas."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import harness
from seaglass.candles.bars import read_bars
from seaglass.candles.example import example_bars
from seaglass.candles.patterns import HISTORY
from seaglass.candles.windows import label_windows


def pandas_ranks(bars: pd.DataFrame) -> pd.DataFrame:
    """The one step of the rules that pandas has a routine for."""
    bars = bars[bars.open != bars.close]
    top, bottom = bars.open.clip(lower=bars.close), bars.open.clip(upper=bars.close)
    sizes = pd.concat([top - bottom, bars.high - top, bottom - bars.low], axis=1).round(10)
    return sizes.rolling(HISTORY + 1).rank(pct=True)


def pandas_bars(path: Path, form: str) -> pd.DataFrame:
    bars = pd.read_csv(path)
    return bars.assign(timestamp=pd.to_datetime(bars.timestamp, format=form, utc=True))


def compare(job: str, ours: Callable[[], object], peer: Callable[[], object]) -> dict[str, object]:
    seaglass, pandas = harness.seconds(ours), harness.seconds(peer, repeats=2)
    return {
        "job": job,
        "Seaglass, s": f"{seaglass:.3f}",
        "pandas, s": f"{pandas:.3f}",
        "speed-up": f"{pandas / seaglass:.1f}×",
    }


def main() -> None:
    eth = read_bars(sorted((harness.SHARED / "data/bars").glob("*.parquet")))
    series = [("synthetic", example_bars()), ("ETH", eth), ("synthetic", example_bars(5_000_000))]
    rows = [
        compare(
            f"Label {len(bars):,} {name} bars",
            partial(label_windows, bars),
            partial(pandas_ranks, bars),
        )
        for name, bars in series
    ]
    recent = eth.tail(300_000).reset_index(drop=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bars.csv"
        for form in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M"):
            recent.to_csv(path, index=False, date_format=form)
            pd.testing.assert_frame_equal(read_bars(path), recent)
            job = f"Read {len(recent):,} bars, times like {recent.timestamp.iloc[-1]:{form}}"
            rows.append(compare(job, partial(read_bars, path), partial(pandas_bars, path, form)))
    harness.publish(
        "candles_speed",
        "Reading and labelling bars",
        "Best wall time of repeated runs. Seaglass labels and cuts the windows; pandas only "
        "computes the three rolling ranks that the rules need. Libraries such as TA-Lib define the "
        "patterns differently, and are not timed. To read, pandas is told the times' format and "
        "checks no bar.",
        harness.table(rows),
    )
