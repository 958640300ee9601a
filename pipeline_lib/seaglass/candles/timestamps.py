"""When each bar opened, from whichever columns a vendor uses to say so."""

import numpy as np
import pandas as pd
import pyarrow as pa

from seaglass.candles.prices import words_of
from seaglass.errors import InputError
from seaglass.io.dates import in_zone, read_dates
from seaglass.io.times import to_times
from seaglass.settings import ReadOptions

TIME_WORDS = {"timestamp", "datetime", "date", "time", "unix", "epoch", "ts", "mts", "t", "day"}
OTHER_TIMES = {"close", "end", "zone", "frame"}
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


def find_timestamps(table: pd.DataFrame, options: ReadOptions) -> tuple[pd.Series, list[str]]:
    """The bars' times in UTC, and the columns that they came from."""
    if table.empty:
        raise InputError("It has no rows. Export the bars again.")
    named = [name for name in table.columns if _names_time(name)]
    names = named or _leading_times(table)
    clocks = [name for name in names if _is_clock(table[name], bool(named))]
    dated = [name for name in names if name not in clocks]
    if not dated:
        raise InputError("No column holds the bars' dates. Name that column 'timestamp'.")

    # A count since 1970 needs neither a time zone nor a date order, so it wins a tie.
    finest = max(dated, key=lambda name: (table[name][:1000].nunique(), _is_epoch(table[name])))
    if _is_epoch(table[finest]):
        return _from_epoch(table[finest]), names
    times = _from_calendar(table[finest], options.model_copy(update={"timezone": None}))
    if clocks and times.dt.tz is None:
        times = times.dt.normalize() + _clock(table[clocks[0]])
    times = in_zone(times, options, finest)
    return pd.to_datetime(times, utc=True).dt.as_unit("us"), names


def _names_time(name: str) -> bool:
    words = set(words_of(name))
    return not words.isdisjoint(TIME_WORDS) and words.isdisjoint(OTHER_TIMES)


def _leading_times(table: pd.DataFrame) -> list[str]:
    """With no names to go by: the first column that is no symbol, and a time of day after it."""
    for place, name in enumerate(table.columns):
        cells = table[name]
        if cells.count() and (
            not pd.api.types.is_string_dtype(cells) or _matches(cells, r".*\d\d\D.*\d.*")
        ):
            after = table.columns[place + 1 : place + 2]
            return [name, *(other for other in after if _is_clock(table[other], False))]
    return []


def _is_clock(cells: pd.Series, named: bool) -> bool:
    """Whether a column holds times of day: 18:30 or, under the name time, 183000."""
    digits = r"|\d{1,6}" if named and words_of(str(cells.name)) == ["time"] else ""
    return _matches(cells, rf"(?i)\d\d?:\d\d[\d:.]*( ?[ap]m)?{digits}")


def _matches(cells: pd.Series, pattern: str) -> bool:
    sample = cells[:100].dropna().astype("str")
    return len(sample) > 0 and bool(sample.str.fullmatch(pattern).all())


def _clock(cells: pd.Series) -> pd.Series:
    seconds = to_times(cells)
    if not _matches(cells, r".*:.*"):
        digits = seconds * 100 if seconds.max() < 2400 else seconds  # 1830 or 183000
        seconds = digits // 10_000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    return pd.to_timedelta(seconds, unit="s")


def _is_epoch(cells: pd.Series) -> bool:
    """Counts that reach 1973. Smaller numbers, and those like 201906271830, are calendar dates."""
    if not pd.api.types.is_numeric_dtype(cells) or not 1e8 <= cells.max() < 1e19:
        return False
    if cells.min() < 1e8:  # close to 1970 a count's size no longer tells its unit
        return cells.abs().max() < 1e11
    ends = pd.Series([cells.min(), cells.max()]).map("{:.0f}".format)
    return not _matches(ends, r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){1,2}")


def _from_epoch(cells: pd.Series) -> pd.Series:
    """Each count's size tells its unit, from seconds to nanoseconds; one file may mix them."""
    counts = cells.to_numpy("float64", na_value=np.nan)
    per_count = np.select([counts < 1e11, counts < 1e14, counts < 1e17], [1e6, 1e3, 1], 1e-3)
    micros = (counts * per_count).round().astype("datetime64[us]")
    return pd.Series(micros, cells.index).dt.tz_localize("UTC")


def _from_calendar(cells: pd.Series, options: ReadOptions) -> pd.Series:
    times = to_times(cells, options)
    if times.dtype.kind == "M":
        return times
    if pd.api.types.is_numeric_dtype(times):
        if times.min() >= 1e7:  # 20190627, with or without a time
            digits = pa.array(times.map("{:.0f}".format, na_action="ignore"), pa.large_string())
            return read_dates(digits, options, cells.name)
        if times.min() >= 1e4 and times.max() < 1e5:  # a spreadsheet's days, from 1927 on
            return SPREADSHEET_EPOCH + pd.to_timedelta((times * 86_400).round(), unit="s")
    raise InputError(
        f"Column {cells.name!r} holds neither dates nor counts of seconds since 1970. "
        "Name the column of the bars' times 'timestamp'."
    )
