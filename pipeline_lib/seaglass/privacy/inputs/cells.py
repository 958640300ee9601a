"""What a private cell means. Each is converted alone, and one that does not fit is missing."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from seaglass.data.columns import Category, Label, Number
from seaglass.data.results import texts
from seaglass.io.kinds import TOTALS
from seaglass.io.levels import NONE, level_codes, to_levels
from seaglass.io.text import by_distinct, is_among, names_in, text_of, without
from seaglass.io.values import to_numbers
from seaglass.privacy.inputs.frames import by_type
from seaglass.settings import ReadOptions

Column = Number | Category | Label
LARGEST = 1e30  # a number past this does not fit single precision for long


def ids_of(cells: pd.Series) -> pd.Series:
    """As text. A row of totals is no subject: it would hold something of every other."""

    def named(typed: pd.Series) -> pd.Series:
        ids = by_distinct(text_of(to_levels(typed)), names_in)
        return without(ids, is_among(ids, TOTALS)).to_pandas().set_axis(typed.index)

    return by_type(cells, named)


def levels_of(column: Column) -> list[str]:
    """Its levels or its classes; none if it holds numbers."""
    return column.classes if isinstance(column, Label) else getattr(column, "levels", [])


def values_of(cells: pd.DataFrame, columns: Iterable[Column], options: ReadOptions) -> pd.DataFrame:
    """Those of the columns that `cells` has, as numbers or as levels."""
    found = {c.name: fitting(cells[c.name], c, options) for c in columns if c.name in cells}
    return pd.DataFrame(found, cells.index)


def fitting(cells: pd.Series, column: Column, options: ReadOptions) -> pd.Series:
    """The cells as this column's numbers, or as its levels."""
    return by_type(cells, partial(_fitting, column=column, options=options))


def _fitting(typed: pd.Series, column: Column, options: ReadOptions) -> pd.Series:
    if isinstance(column, Number) or not (levels := levels_of(column)):
        numbers = to_numbers(typed, options)
        return numbers.where(numbers.abs() < LARGEST)
    codes = level_codes(typed, levels, column.as_written)
    if not column.as_written:  # a plain table's reader would have made numbers of them
        numbers = to_numbers(typed, options)
        codes = np.where(codes < 0, level_codes(numbers, levels, as_written=False), codes)
    return pd.Series(texts(levels, codes.clip(NONE)), typed.index)
