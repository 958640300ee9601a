"""What a table's cells and column names mean."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seaglass.data.dates import ORDERS, in_zone, read_dates, read_seconds
from seaglass.data.numerals import plain_numbers, read_flags, read_numbers
from seaglass.data.text import Text, by_distinct, first_where, values_in
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

DEFAULTS = ReadOptions()


def to_numbers(cells: pd.Series, options: ReadOptions = DEFAULTS) -> pd.Series:
    """Each cell alone as a float; NaN where it is missing, infinite or no number. Never raises."""
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.astype("float64")
    else:
        text = _text(cells)
        if (read := plain_numbers(text, options.decimal)) is None:
            read = by_distinct(text, lambda distinct: _numbers(values_in(distinct), options))
        numbers = _like(cells, read.to_pandas())
    return numbers.where(np.isfinite(numbers))


def to_times(cells: pd.Series, options: ReadOptions = DEFAULTS, strict: bool = True) -> pd.Series:
    """A column of times: numbers stay numbers, and dates become datetimes.

    `strict=False` is for private data. It never raises, and no cell affects another, not even
    through the result's type: text always becomes floats (a date in seconds since 1970), with NaN
    for what does not fit.
    """
    if pd.api.types.is_numeric_dtype(cells) or cells.dtype.kind in "mM":
        return in_zone(cells, options, cells.name) if strict else cells
    if not strict:
        seconds = by_distinct(_text(cells), lambda text: _seconds(values_in(text), options))
        return _like(cells, seconds.to_pandas())

    text = pa.chunked_array(values_in(_text(cells))).combine_chunks()
    sample = read_numbers(text.drop_null()[:100], options.decimal)
    if 2 * sample.null_count > len(sample):
        return _like(cells, read_dates(text, options, cells.name))
    numbers = read_numbers(text, options.decimal)
    if stray := first_where(text, numbers.is_null()):
        raise InputError(f"Column {cells.name!r} has {stray!r} among numbers. Correct that cell.")
    return _like(cells, pd.to_numeric(numbers.to_pandas()))


def with_date_order(options: ReadOptions, public_times: pd.Series) -> ReadOptions:
    """The options for private data, whose own cells may not settle the order of its dates."""
    if options.date_order or not pd.api.types.is_string_dtype(public_times):
        return options
    orders = [options.model_copy(update={"date_order": order}) for order in ORDERS]
    one, other = (to_times(public_times, order, strict=False).count() for order in orders)
    return options if one == other else orders[int(other > one)]


def find_column(columns: Iterable[str], name: str) -> str:
    """The column of that name, whatever its letter case and the spacing of its words."""
    names = list(columns)
    if name in names:
        return name
    matches = matching_columns(names, name)
    if len(matches) > 1:
        raise InputError(f"{name!r} could be any of the columns {matches}. Spell it as one is.")
    if not matches:
        by_key = {column_key(column): column for column in names}
        nearest = [by_key[key] for key in get_close_matches(column_key(name), by_key, 1, 0.7)]
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The first are {names[:12]}."
        raise InputError(f"There is no column {name!r} among the table's {len(names)}. {hint}")
    return matches[0]


def matching_columns(columns: Iterable[str], name: str) -> list[str]:
    key = column_key(name)
    return [column for column in columns if column_key(column) == key]


@lru_cache(maxsize=1 << 14)
def column_key(name: object) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def _text(cells: pd.Series) -> Text:
    return pa.array(cells.astype("str"), pa.large_string())


def _like(cells: pd.Series, values: pd.Series) -> pd.Series:
    return values.set_axis(cells.index).rename(cells.name)


def _numbers(text: Text, options: ReadOptions) -> Text:
    return pc.coalesce(read_numbers(text, options.decimal), read_flags(text).cast(pa.float64()))


def _seconds(text: pa.Array, options: ReadOptions) -> pa.Array:
    numbers = read_numbers(text, options.decimal).to_pandas()
    seconds = numbers.where(np.isfinite(numbers))
    dated = numbers.isna().to_numpy()
    seconds[dated] = read_seconds(text.filter(dated), options).to_numpy()
    return pa.array(seconds)
