"""A private DataFrame's cells. One record can change a column's dtype, so each is read alone."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seaglass.errors import InputError
from seaglass.io.text import by_distinct, text_of, tidy, tidy_one
from seaglass.io.values import find_column


def cells_of(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The named columns, or levels of the index, as `convert` takes them. Only names can raise."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [*frame.columns, *levels]
    found = {}
    for wanted in columns:
        name = find_column(names, wanted)
        if names.count(name) > 1:
            raise InputError(f"Several columns are named {name!r}. Give each its own name.")
        cells = pd.Series(frame.index.get_level_values(name)) if name in levels else frame[name]
        found[wanted] = _as_stored(cells.reset_index(drop=True))
    return pd.DataFrame(found)


def by_type(cells: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`convert(cells)`, where each cell of a mixed column is read as in a column of its type."""
    if cells.dtype != object:
        return convert(cells)
    groups: dict[str, dict[int, Any]] = defaultdict(dict, {"str": {}})
    for place, cell in enumerate(cells):
        with suppress(Exception):  # a cell that fits no type is missing
            dtype, value = _typed(cell)
            groups[dtype][place] = value
    converted = [
        convert(pd.Series(list(group.values()), pd.Index(group, "int64"), dtype, cells.name))
        for dtype, group in groups.items()
    ]
    return pd.concat(converted).reindex(range(len(cells))).set_axis(cells.index)


def retyped(cells: pd.Series) -> pd.Series:
    """Some of a column's cells, numbered anew, in the dtype that they alone would have."""
    values = [None if cell is pd.NaT else _typed(cell)[1] for cell in cells.astype(object)]
    found = pd.Series(values, dtype=object, name=cells.name)
    if pd.api.types.infer_dtype(found.dropna()) == "boolean":
        return found.astype("boolean")
    return found.where(found.notna(), np.nan).infer_objects()


def _as_stored(cells: pd.Series) -> pd.Series:
    """A column in one of the types that files give, or else as objects."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        cells = pa.array(cells).to_pandas(integer_object_nulls=True, date_as_object=False)
    dtype = cells.dtype
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "pyarrow":
        return by_distinct(text_of(cells), tidy).to_pandas()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return cells.dt.tz_convert(None)
    if isinstance(dtype, np.dtype) and dtype.kind == "m":
        return cells.dt.total_seconds()
    if isinstance(dtype, np.dtype) and (dtype.kind in "biuM" or dtype in ("float32", "float64")):
        return cells.astype(dtype.newbyteorder("="))
    if isinstance(dtype, pd.CategoricalDtype):  # whose integers a gap would make floats
        values = np.append(dtype.categories.to_numpy(object), np.array(None))
        return pd.Series(values[cells.cat.codes], dtype=object)
    return cells.astype(object)


def _typed(cell: Any) -> tuple[str, Any]:
    """The dtype of a column of such cells, and this one's value there."""
    match cell:
        case bool() | np.bool_():
            return "bool", bool(cell)
        case dt.timedelta() | np.timedelta64():
            return "float64", pd.Timedelta(cell).total_seconds()
        case int() | np.integer():
            return ("int64", int(cell)) if abs(int(cell)) < 2**63 else ("str", str(cell))
        case Decimal() if cell.adjusted() < 100 and cell == cell.to_integral_value():
            return _typed(int(cell))
        case float() | np.floating() | Decimal():
            return "float64", float(cell)
        case pd.Period():
            return _typed(cell.start_time)
        case dt.date() | np.datetime64():
            time = pd.Timestamp(cell).as_unit("us")
            return "datetime64[us]", time.tz_convert(None) if time.tz else time
        case bytes():
            return _typed(cell.decode(errors="backslashreplace"))
    if cell is None or cell is pd.NA or pd.api.types.is_list_like(cell):
        return "str", None
    return "str", tidy_one(str(cell).encode(errors="backslashreplace").decode()) or None
