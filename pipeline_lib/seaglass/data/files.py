"""The one reader of tables."""

import os
from collections.abc import Sequence

import pandas as pd
from upath import UPath

from seaglass.data.cells import find_column
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

Source = str | os.PathLike[str]


def read_table(source: Source, options: ReadOptions = ReadOptions()) -> pd.DataFrame:
    """A table with numbers as numbers and everything else as text."""
    return _read(source, options, None)


def read_cells(source: Source, options: ReadOptions, columns: Sequence[str]) -> pd.DataFrame:
    """The named columns of private data, as stored."""
    table = _read(source, options, str)
    return pd.DataFrame({name: table[find_column(table.columns, name)] for name in columns})


def _read(source: Source, options: ReadOptions, dtype: type | None) -> pd.DataFrame:
    path = UPath(source)
    if not path.exists():
        raise InputError(f"There is no file at {source}.")
    if path.is_dir() or path.suffix == ".parquet":
        return pd.read_parquet(str(path))
    return pd.read_csv(str(path), encoding=options.encoding, dtype=dtype)
