"""Parquet files, and folders of them."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem

from seaglass.data.header import check_size, places_of
from seaglass.errors import InputError

MAGIC = b"PAR1"
_PART = re.compile(r"(?i)[^.]+|.*\.(parquet|parq|pq)(\.\w+)?")
_SAVED_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet(
    store: AbstractFileSystem, path: str, wanted: Sequence[str] | None
) -> tuple[pa.Table, list[str]]:
    """The table (or its wanted columns), and the columns that came as text from folder names."""
    parts = _parts(store, path) if store.isdir(path) else {path: {}}
    rows = 0
    for part in parts:
        with store.open(part) as stream:
            metadata = pq.read_metadata(stream)
        rows += metadata.num_rows
        check_size(rows, metadata.num_columns)

    tables = []
    for part, keys in parts.items():
        with store.open(part) as stream:
            table = _with_index(pq.ParquetFile(stream).read())
        for name in [name for name in keys if name not in table.column_names]:
            table = table.append_column(
                name, pa.repeat(pa.scalar(keys[name], "string"), len(table))
            )
        if wanted is not None:
            table = table.select(places_of(table.column_names, wanted)).rename_columns(list(wanted))
        tables.append(pa.table([_plain(column) for column in table.columns], table.column_names))
    try:
        whole = pa.concat_tables(tables, promote_options="permissive") if tables[1:] else tables[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError("Its files disagree on a column's type. Write them alike.") from error
    return whole, list(next(iter(parts.values())))


def _parts(store: AbstractFileSystem, folder: str) -> dict[str, dict[str, str | None]]:
    """Each part, in the order of their numbers, with the values in folder names like year=2020."""
    parts = {}
    for part in sorted(store.find(folder), key=_by_number):
        steps = PurePosixPath(part).relative_to(folder).parts
        if _PART.fullmatch(steps[-1]) and not any(step.startswith((".", "_")) for step in steps):
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            parts[part] = {
                name: None if value == "__HIVE_DEFAULT_PARTITION__" else value
                for name, value in pairs
            }
    if not parts:
        raise InputError("It is a folder with no Parquet file in it. Name one file of a table.")
    return parts


def _by_number(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _with_index(table: pa.Table) -> pa.Table:
    """A pandas index is a column too; one with no name comes first, as in CSV."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:  # a range, of which only the ends are stored
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table) and index["name"] not in table.column_names:
                table = table.add_column(0, str(index["name"]), pa.array(numbers, pa.int64()))
    saved = list(filter(_SAVED_INDEX.fullmatch, table.column_names))
    return table.drop_columns(saved).add_column(0, "", table[saved[0]]) if saved else table


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that pandas holds without Python objects."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if pa.types.is_decimal(kind):  # a whole one may be a long id
        digits = column.cast(pa.large_string())
        return (
            digits
            if kind.scale == 0 and kind.precision > 18
            else digits.cast("float64" if kind.scale else "int64")
        )
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("ms"))
    if pa.types.is_time(kind) or kind in (pa.string(), pa.string_view()):
        return column.cast(pa.large_string())
    return column
