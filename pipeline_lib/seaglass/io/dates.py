"""Dates and times as people write them."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seaglass.errors import InputError
from seaglass.io.text import first_where
from seaglass.settings import ReadOptions

_COMPACT = r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?$"
_BEFORE_COLON = r"(?i)^(?P<day>.*?)(?:^|[T ,_]+)(?P<hour>\d{1,4})$"
_AFTER_COLON = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?)?)? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?)$"
)
_WEEKDAY_OR_ORDINAL = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b"
_CLEAR_FORMS = ["%Y %m %d", "%Y %m", "%m %Y", "%Y %b %d", "%d%b%Y", "%b %Y", "%B %Y"]
_CLEAR_FORMS += ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y"]
ORDERS = {"day-first": ["%d %m %Y", "%d %m %y"], "month-first": ["%m %d %Y", "%m %d %y"]}
ORDERS["year-first"] = ["%y %m %d"]
_DAY = 86_400


def read_dates(text: pa.Array, options: ReadOptions, name: object) -> pd.Series:
    """A column of tidy cells as datetimes, in UTC if it or the options give a time zone.

    Times of day with no date become seconds.
    """
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 throughout needs none of the below
            text[:100].cast(pa.timestamp("us", zone))
            return in_zone(text.cast(pa.timestamp("us", zone)).to_pandas(), options, name)

    parts = _parts(text)
    if parts.day.dropna().eq("").all():
        moments = parts.clock
    else:
        days = _settled_days(parts.day, options, name)
        moments = days + _duration(parts.clock.where(parts.clock < _DAY) - parts.offset.fillna(0))
    if stray := first_where(text, pa.array(moments.isna())):
        raise InputError(
            f"Column {name!r} has {stray!r}, which is not a date or time like the others. "
            "Correct it (2020-01-31 13:45 is always read)."
        )
    zoned = parts.offset.notna()
    if not zoned.any() or moments.dtype.kind != "M":
        return in_zone(moments, options, name)
    if options.timezone is None and moments[~zoned].notna().any():
        raise InputError(
            f"In column {name!r} some times state their time zone and others do not. "
            "Give the zone of the others with `timezone`."
        )
    local = in_zone(moments.mask(zoned), options, name)
    return moments.dt.tz_localize("UTC").where(zoned, pd.to_datetime(local, utc=True))


def read_seconds(text: pa.Array, options: ReadOptions) -> pd.Series:
    """Each tidy cell alone, as seconds since 1970; NaN where it is unfit.

    With no order in the options 13/02/2020 is unfit too, or a series would keep only such days.
    """
    parts = _parts(text)
    days = _days(parts.day, options.date_order)
    epoch = pd.Timestamp("1970-01-01")
    moments = days.mask(parts.day == "", epoch) + _duration(parts.clock)
    # pandas knows a zone's offsets only within these years.
    known = moments.where(moments.dt.year.between(1700, 2200))
    local = known.dt.tz_localize(options.zone or "UTC", ambiguous=True, nonexistent="shift_forward")
    offset = parts.offset.fillna((known - local.dt.tz_convert(None)).dt.total_seconds())
    return (moments - epoch).dt.total_seconds() - offset.fillna(0)


def in_zone(times: pd.Series, options: ReadOptions, name: object) -> pd.Series:
    """Clock times that state no zone, moved from the options' zone to UTC. Days stay days."""
    if options.zone is None or not pd.api.types.is_datetime64_dtype(times):
        return times
    present = times.dropna()
    if (present == present.dt.normalize()).all():
        return times
    forward = 1 if present.iloc[0] <= present.iloc[-1] else -1  # order tells a repeated hour apart
    try:
        local = times.iloc[::forward].dt.tz_localize(options.zone, ambiguous="infer")
    except ValueError as error:
        raise InputError(
            f"Column {name!r} has a time that {options.timezone} skips or repeats when its clocks "
            "change. Give `timezone` as a fixed offset such as -05:00, or write each time's offset."
        ) from error
    return local.iloc[::forward].dt.tz_convert("UTC")


def _parts(text: pa.Array) -> pd.DataFrame:
    """Each cell's day as text, its seconds into that day, and its offset from UTC in seconds."""
    text = pc.replace_substring_regex(text, _COMPACT, r"\1 \2:\3:\4\5")
    midnight = pc.binary_join_element_wise(text, *pa.array(["0:00", " "], text.type))
    halves = pc.split_pattern(
        pc.if_else(pc.match_substring(text, ":"), text, midnight), ":", max_splits=1
    )
    # Times seldom repeat, but their halves do, so each distinct half is parsed once.
    before, rows_before = _groups(pc.list_element(halves, 0), _BEFORE_COLON)
    after, rows_after = _groups(pc.list_element(halves, 1), _AFTER_COLON)

    hour, half = _number(before.hour)[rows_before], after.half.str.lower()
    am, pm = (half.eq(name).to_numpy()[rows_after] for name in ("am", "pm"))
    hour = np.where(am | pm, np.where(hour <= 12, hour % 12 + 12 * pm, np.nan), hour)
    offset = 3600 * _number(after.hours) + 60 * _number(after.minutes)
    offset = np.select([after.zone == "", after.sign == "-"], [np.nan, -offset], offset)
    return pd.DataFrame(
        {
            "day": before.day.array.take(rows_before),
            "clock": 3600 * hour + (60 * _number(after.minute) + _number(after.second))[rows_after],
            "offset": offset[rows_after],
        }
    )


def _groups(text: pa.Array, pattern: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The pattern's groups in each distinct text, and each cell's row among them."""
    coded = text.dictionary_encode(null_encoding="encode")
    found = pa.Table.from_struct_array(pc.extract_regex(coded.dictionary, pattern))
    return found.to_pandas(), coded.indices.to_numpy()


def _number(digits: pd.Series) -> np.ndarray:
    return ("0" + digits).str.replace(",", ".").astype("float64").to_numpy()


def orders_of(text: pa.Array) -> list[str]:
    """The orders that read the most of these dates; none if the dates need no order."""
    return _orders(_parts(text).day.drop_duplicates())


def _orders(days: pd.Series) -> list[str]:
    days = days[_days(days, None).isna()]
    counts = {order: _days(days, order).count() for order in ("day-first", "month-first")}
    best = [order for order, count in counts.items() if count == max(counts.values()) > 0]
    return best + ["year-first"] * bool(days.str.fullmatch(r"\d\d-\d\d-\d\d").any())


def _settled_days(days: pd.Series, options: ReadOptions, name: object) -> pd.Series:
    """The days in the order that the options give, or in the only one that fits the column."""
    distinct = days.drop_duplicates()
    orders = [options.date_order] if options.date_order else _orders(distinct)
    if not options.date_order and orders:
        one, other = (_days(distinct, order) for order in ("day-first", "month-first"))
        if (one.isna() & other.notna()).any() and (one.notna() & other.isna()).any():
            raise InputError(
                f"Column {name!r} has dates with the day first and dates with the month first, "
                f"such as {distinct[one.isna() & other.notna()].iloc[0]!r}. Write them all one way."
            )
        first, last = _days(distinct, orders[0]), _days(distinct, orders[-1])
        if len(open_days := distinct[first.notna() & (first != last)]):
            raise InputError(
                f"Column {name!r} has dates such as {open_days.iloc[0]!r}, and does not show which "
                f"part is the day. Set `date_order` to {' or '.join(orders)}."
            )
    return _days(days, orders[0] if orders else None)


def _days(days: pd.Series, order: str | None) -> pd.Series:
    codes, distinct = days.factorize(use_na_sentinel=False)
    words = pd.Series(distinct).str.replace(_WEEKDAY_OR_ORDINAL, "", regex=True)
    words = words.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    for quarter in range(4):
        words = words.str.replace(
            rf"^(\d{{4}})[ -]?Q{quarter + 1}$", rf"\1 {3 * quarter + 1}", regex=True
        )
    words = words.str.replace(r"[-/., 年月日]+", " ", regex=True).str.strip()
    read = pd.Series(pd.NaT, words.index, "datetime64[us]")
    left = words[words.str.contains(r"\d")]  # pandas would take "now" and "today" for dates
    for form in (ORDERS[order] if order else []) + _CLEAR_FORMS:
        read[left.index] = pd.to_datetime(left, format=form, errors="coerce").dt.as_unit("us")
        if (left := left[read[left.index].isna()]).empty:
            break
    return read.take(codes).set_axis(days.index)


def _duration(seconds: pd.Series) -> pd.Series:
    return pd.Series((seconds * 1e6).round().to_numpy().astype("timedelta64[us]"), seconds.index)
