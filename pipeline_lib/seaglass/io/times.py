"""The column that orders a subject's rows: numbers, dates or times of day."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from seaglass.errors import InputError
from seaglass.io.dates import in_zone, orders_of, read_dates, read_seconds
from seaglass.io.numerals import read_numbers
from seaglass.io.text import Text, all_match, by_distinct, one_array, text_of, values_in
from seaglass.io.values import DEFAULTS, numbers_of, to_numbers
from seaglass.settings import ReadOptions

_CLOCK = r"(?i)([01]?\d|2[0-3]):[\d:.,]+ ?([ap]m)?"
_SERIAL_DATE = r"\d{5}([.,]\d+)?"  # how a spreadsheet shows a date that has lost its format


def to_times(
    cells: pd.Series, options: ReadOptions = DEFAULTS, subjects: ArrayLike | None = None
) -> pd.Series:
    """A plain column of times: numbers stay numbers, and dates become datetimes.

    Given each row's subject, it refuses times that leave a subject's order open.
    """
    if cells.dtype.kind in "mM":
        return in_zone(cells, options, cells.name)
    if (dates := _dates_among(cells, options)) is not None:
        times = read_dates(dates, options, cells.name).set_axis(cells.index).rename(cells.name)
    elif pd.api.types.is_numeric_dtype(cells):
        return cells
    else:
        times = numbers_of(cells, options)
    if subjects is not None and times.dtype.kind != "M":
        unclear = out_of_order(cells, times, pd.factorize(np.asarray(subjects))[0])
        if unclear.any():
            raise InputError(
                f"Column {cells.name!r} has {cells[unclear].iloc[0]!r}, which may come before or "
                "after other times of its series. Give times of day their date, or sort the rows "
                "if they are of one day; write 1.9 and 1.10 as 1.09 and 1.10, or as 1.90 and 1.10."
            )
    return times


def date_orders(cells: pd.Series, options: ReadOptions) -> list[str]:
    """The orders of day and month that a plain column allows; none if it needs no order."""
    dates = None if cells.dtype.kind in "mM" else _dates_among(cells, options)
    return [] if dates is None else orders_of(dates.unique())


def to_seconds(cells: pd.Series, options: ReadOptions) -> pd.Series:
    """Each cell alone as a float: its number, or a date's seconds since 1970; else NaN."""
    if pd.api.types.is_numeric_dtype(cells):
        return to_numbers(cells)
    if cells.dtype.kind == "M":
        return (cells - pd.Timestamp(0, tz=cells.dt.tz and "UTC").as_unit("s")).dt.total_seconds()
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds()

    def read(distinct: pa.Array) -> pa.Array:
        numbers = to_numbers(distinct.to_pandas(), options).copy()
        dated = numbers.isna().to_numpy()
        numbers[dated] = read_seconds(values_in(distinct.filter(dated)), options).to_numpy()
        return pa.array(numbers)

    return by_distinct(text_of(cells), read).to_pandas().set_axis(cells.index)


def dates_in_numbers(numbers: pd.Series) -> pd.Series:
    """As text, the dates that numbers such as 11.2019 and 31122019 spell. Null for others."""
    codes, distinct = pd.factorize(numbers.to_numpy("float64", na_value=np.nan))
    distinct = distinct.clip(0, 1e9)
    digits = np.where(distinct < 13, (distinct * 10_000).round(6), distinct)
    front, year = np.divmod(digits, 10_000)
    one, other = np.divmod(front, 100)
    months = (distinct < 13) & (front >= 1)
    days = (np.minimum(one, other) >= 1) & (np.minimum(one, other) <= 12)
    days &= np.maximum(one, other) <= 31
    dated = (months | days) & (year % 1 == 0) & (year >= 1950) & (year < 2100)
    names = np.full(len(distinct) + 1, None)
    names[:-1][dated] = [
        f"{a:.0f}/{b:.0f}/{c:.0f}".removeprefix("0/")
        for a, b, c in zip(one[dated], other[dated], year[dated], strict=True)
    ]
    return pd.Series(pd.array(names, "str").take(codes), numbers.index)


def out_of_order(cells: pd.Series, times: pd.Series, owners: NDArray) -> NDArray[np.bool_]:
    """The rows whose place among their subject's is open. No subject has a say in another's."""
    codes, distinct = pd.factorize(cells.astype("str"))
    spellings = pd.Series(distinct).str.strip()

    def like(pattern: str) -> NDArray[np.bool_]:
        return np.append(spellings.str.fullmatch(pattern).to_numpy(bool), False)[codes]

    unclear = np.zeros(len(cells), bool)
    if (clock := like(_CLOCK)).any():  # going back may mean the next day
        within_a_day = pd.Series(clock | (codes < 0)).groupby(owners).transform("all")
        unclear |= (times.groupby(owners).diff() < 0).to_numpy() & within_a_day.to_numpy()
    if (tens := like(r"\d+[.,][1-9]0")).any():
        units = pd.Series(like(r"\d+[.,][1-9]")).groupby([owners, np.floor(times.to_numpy())])
        unclear |= tens & units.transform("any").eq(True).to_numpy()
    if (serial := like(_SERIAL_DATE)).any():
        dated = np.append(to_numbers(spellings).isna(), False)[codes] & times.notna().to_numpy()
        unclear |= serial & pd.Series(dated).groupby(owners).transform("any").to_numpy()
    return unclear


def _dates_among(cells: pd.Series, options: ReadOptions) -> Text | None:
    """The column's dates or times of day as tidy text, or None if it holds plain numbers."""
    if not pd.api.types.is_numeric_dtype(cells):
        text = one_array(values_in(text_of(cells)))
        sample = read_numbers(text.drop_null()[:100], options.decimal)
        if 2 * sample.null_count > len(sample):
            return text
    numbers = to_numbers(cells, options)
    for part in (numbers[:20], numbers):
        if (dates := dates_in_numbers(part)).count() < cells[: len(part)].count():
            return None
    text = one_array(text_of(dates))
    return None if not dates.count() or all_match(text, r"\d+/2000") else text  # 1.2, 2.2, 3.2
