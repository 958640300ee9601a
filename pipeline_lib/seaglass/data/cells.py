"""What the text in a cell means."""

from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from seaglass.errors import InputError
from seaglass.settings import ReadOptions


def to_numbers(cells: pd.Series, options: ReadOptions = ReadOptions()) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype("float64")


def to_times(
    cells: pd.Series, options: ReadOptions = ReadOptions(), strict: bool = True
) -> pd.Series:
    if not pd.api.types.is_string_dtype(cells):
        return cells
    numbers = to_numbers(cells, options)
    if numbers.notna().any():
        return numbers
    return pd.to_datetime(cells, errors="raise" if strict else "coerce")


def find_column(columns: Iterable[str], name: str) -> str:
    by_key = {"".join(column.casefold().split()): column for column in columns}
    key = "".join(name.casefold().split())
    if key in by_key:
        return by_key[key]
    nearest = get_close_matches(key, by_key, n=1, cutoff=0)
    raise InputError(f"There is no column {name!r}. The nearest is {by_key[nearest[0]]!r}.")
