"""Parquet files, and folders of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from seaglass.data.header import check_size, ids_among, named, places_of
from seaglass.data.kinds import typed
from seaglass.data.stored import Stored
from seaglass.data.text import by_distinct, is_text
from seaglass.data.words import words
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

Parts = dict[str, dict[str, str | None]]  # each file, with the values in folder names like id=7

_PART = re.compile(r"(?i)[^.]+|.*\.(parquet|parq|pq)(\.\w+)?")
_SAVED_INDEX = re.compile(r"__index_level_\d+__")


def read(file: Stored, options: ReadOptions, ids: Sequence[str]) -> pa.Table:
    """Columns keep their types. Only the values in folder names have none."""
    parts = _parts(file)
    table = named(_joined(_tables(file, parts)))
    ids_here, columns = ids_among(table.column_names, ids), {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if is_text(cells) and name in next(iter(parts.values())):
            cells = typed(pa.table({name: cells.fill_null("NaN")}), [name], "point")[name]
        elif is_text(cells):
            cells = by_distinct(cells, partial(words, name=name, is_id=name in ids_here))
        columns[name] = cells
    return pa.table(columns)


def read_private(file: Stored, options: ReadOptions, wanted: Sequence[str]) -> pa.Table:
    return _joined(
        table.select(places_of(table.column_names, wanted)).rename_columns(list(wanted))
        for table in _tables(file, _parts(file))
    )


def _parts(file: Stored) -> Parts:
    if not file.is_folder:
        return {file.path: {}}
    parts = {}
    for part in sorted(file.store.find(file.path), key=_by_number):
        steps = PurePosixPath(part).relative_to(file.path).parts
        if _PART.fullmatch(steps[-1]) and not any(step.startswith((".", "_")) for step in steps):
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            parts[part] = {
                name: None if value == "__HIVE_DEFAULT_PARTITION__" else value
                for name, value in pairs
            }
    if not parts:
        raise InputError("It is a folder with no Parquet file in it. Name one file of a table.")
    return parts


def _tables(file: Stored, parts: Parts) -> Iterator[pa.Table]:
    rows = 0
    for part in parts:
        with file.store.open(part) as stream:
            metadata = pq.read_metadata(stream)
        rows += metadata.num_rows
        check_size(rows, metadata.num_columns)
    for part, keys in parts.items():
        with file.store.open(part) as stream:
            table = _with_index(pq.ParquetFile(stream).read())
        for name in [name for name in keys if name not in table.column_names]:
            table = table.append_column(
                name, pa.repeat(pa.scalar(keys[name], "string"), len(table))
            )
        yield table


def _joined(parts: Iterable[pa.Table]) -> pa.Table:
    tables = [pa.table(list(map(_plain, table.columns)), table.column_names) for table in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive") if tables[1:] else tables[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError("Its files disagree on a column's type. Write them alike.") from error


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
    if pa.types.is_decimal(kind):
        digits = column.cast(pa.large_string())
        if kind.scale:
            return digits.cast(pa.float64())
        return digits if kind.precision > 18 else digits.cast(pa.int64())  # it may be a long id
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("ms"))
    if pa.types.is_time(kind) or kind in (
        pa.string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
    ):
        return column.cast(
            pa.large_string(), safe=False
        )  # `tidy` deals with bytes that are no text
    if pa.types.is_fixed_size_binary(kind) or kind == pa.uuid():
        ids = column.cast(pa.binary(kind.byte_width)).to_pylist()
        return pa.chunked_array([[cell and cell.hex() for cell in ids]], pa.large_string())
    return column
