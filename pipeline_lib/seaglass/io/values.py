"""What a table's cells and column names mean."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
import pandas as pd

from seaglass.errors import InputError
from seaglass.io.numerals import check_settled, read_numbers
from seaglass.io.text import text_of, values_in
from seaglass.settings import ReadOptions

DEFAULTS = ReadOptions()


def to_numbers(cells: pd.Series, options: ReadOptions = DEFAULTS) -> pd.Series:
    """Each cell alone as a float; NaN where it is missing, infinite or no number. Never raises."""
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.astype("float64")
    else:
        read = read_numbers(text_of(cells), options.decimal).to_numpy(zero_copy_only=False)
        numbers = pd.Series(read, cells.index, name=cells.name, copy=False)
    return numbers.where(np.isfinite(numbers))


def numbers_of(cells: pd.Series, options: ReadOptions, remedy: str = "") -> pd.Series:
    """`to_numbers` for plain data, where a cell that does not fit is an error."""
    numbers = to_numbers(cells, options)
    if pd.api.types.is_numeric_dtype(cells):
        return numbers
    if stray := values_in(text_of(cells[numbers.isna()])).drop_null():
        raise InputError(
            f"Column {cells.name!r} has text where numbers belong, in {len(stray):,} of its "
            f"cells, such as {stray[0].as_py()[:40]!r}. Correct or empty those cells{remedy}."
        )
    if options.decimal is None:
        check_settled(values_in(text_of(cells).unique()), cells.name, ",")
    return numbers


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
    """The columns that this name could mean."""
    key = column_key(name)
    return [column for column in columns if column_key(column) == key]


@lru_cache(maxsize=1 << 14)
def column_key(name: object) -> str:
    """A column's name without its letter case and the spacing of its words."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())
