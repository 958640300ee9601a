"""Cells that name something: an id, a category's level or a label's class."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.io.kinds import codes_in
from seaglass.io.text import by_distinct, text_of
from seaglass.io.values import to_numbers

NONE, SEVERAL = -1, -2

_WHOLE = re.compile(r"(?i)(0|-?[1-9]\d{0,14})([.,]0)?|true|false")


def to_levels(cells: pd.Series) -> pd.Series:
    """Cells as names. Text stays as it is written, and the number 1.0 is 1."""
    codes, distinct = pd.factorize(cells)
    names = [
        str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell).strip()
        for cell in distinct.to_numpy(object if distinct.dtype.kind != "f" else None)
    ]
    return pd.Series(
        pd.array(names, "str").take(codes, allow_fill=True), cells.index, name=cells.name
    )


def without_missing(cells: pd.Series) -> pd.Series:
    """A plain column, less the texts that stand for a missing value there."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    return (
        by_distinct(text_of(cells), codes_in).to_pandas().set_axis(cells.index).rename(cells.name)
    )


def level_codes(cells: pd.Series, levels: list[str], as_written: bool) -> NDArray[np.int64]:
    """Each cell's place among the levels, whatever its letter case; or NONE, or SEVERAL.

    A cell that spells no level matches by value where spelling cannot matter: it or the levels
    were stored as numbers, or it and they are all plain whole numbers (1, 1.0 and TRUE).
    """
    codes, distinct = pd.factorize(cells)
    names = to_levels(pd.Series(distinct))
    spelt = {level.casefold(): place for place, level in enumerate(levels)}
    valued: dict[float, int] = {}
    for place, value in _values(pd.Series(levels)).dropna().items():
        valued[value] = SEVERAL if value in valued else place
    is_number = pd.api.types.is_numeric_dtype(cells)
    were_numbers = not as_written and len(valued) == len(levels)
    if not as_written and not were_numbers:  # the first release saved the text 2.00 as the level 2
        names = names.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    all_whole = all(map(_WHOLE.fullmatch, levels))

    def place_of(name: str, value: float) -> int:
        if is_number and as_written and valued.get(value) == SEVERAL:
            return SEVERAL
        by_value = is_number or were_numbers or (all_whole and _WHOLE.fullmatch(name))
        return spelt.get(name.casefold(), max(valued.get(value, NONE), NONE) if by_value else NONE)

    return np.array([*map(place_of, names, _values(names)), NONE])[codes]


def _values(names: pd.Series) -> pd.Series:
    """NaN for a name that a number would not tell from others: 007, 1,000, or a long one."""
    numbers = to_numbers(names)
    return numbers.where((numbers.abs() < 2**53) & ~names.str.fullmatch(r"0\d+|.*,\d{3}"))
