"""Tables that are given in Python: DataFrames as people have them, or paths."""

import os
from typing import TypeAlias, cast

import pandas as pd
import pyarrow as pa
from upath import UPath

from seaglass.errors import InputError
from seaglass.io.files import Roles, Source, read_for
from seaglass.settings import ReadOptions

Table: TypeAlias = pd.DataFrame | Source


def table_of(
    source: Table,
    options: ReadOptions,
    roles: Roles,
    name: str = "table",
    like: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The argument called `name`, as a frame. A file is read as by `read_for`."""
    if isinstance(source, pd.DataFrame):
        return as_frame(source)
    if isinstance(source, str | os.PathLike | UPath):
        return read_for(cast(Source, source), options, roles, like)
    kind = f"{type(source).__module__}.{type(source).__name__}".removeprefix("builtins.")
    raise InputError(f"`{name}` must be a pandas DataFrame or a file's path, not a {kind}.")


def as_frame(table: pd.DataFrame) -> pd.DataFrame:
    """The index's named levels become columns, and all names text. No cell is looked at."""
    if isinstance(table.columns, pd.MultiIndex):
        raise InputError("The table's columns have several levels. Give each column one name.")
    levels = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(levels).reset_index(drop=True).rename(columns=str)
    if len(twice := table.columns[table.columns.duplicated()]):
        raise InputError(f"The table has two columns named {twice[0]!r}. Rename or drop one.")
    for name, kind in table.dtypes.items():
        if isinstance(kind, pd.ArrowDtype):
            table[name] = _without_arrow(table[name])
    return table


def prefixed(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The columns whose names start with this, without it. The rows are numbered anew."""
    found = table.loc[:, table.columns.str.startswith(prefix)].reset_index(drop=True)
    return found.rename(columns=lambda name: name.removeprefix(prefix))


def _without_arrow(cells: pd.Series) -> pd.Series:
    """Pandas lacks some arithmetic on Arrow's numbers, and does not take its times for dates."""
    if cells.dtype.kind in "iu":
        return cells.convert_dtypes()
    if cells.dtype.kind in "fmM":
        return pa.array(cells).to_pandas(date_as_object=False)
    return cells
