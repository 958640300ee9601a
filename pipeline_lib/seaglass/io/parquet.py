"""A Parquet file, whose columns keep their types."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from seaglass.io.stored import TableFile

_SAVED_INDEX = re.compile(r"__index_level_\d+__")
_TEXTS = (pa.string(), pa.string_view(), pa.binary(), pa.large_binary())


def shape(file: TableFile) -> tuple[int, pa.Schema]:
    """The number of rows and the columns, from the footer alone."""
    with file.open() as stream:
        footer = pq.ParquetFile(stream)
        return footer.metadata.num_rows, footer.schema_arrow


def read(file: TableFile) -> pa.Table:
    """The file's rows, with a saved pandas index among the columns."""
    with file.open() as stream:
        stored = pq.ParquetFile(stream)
        length = stored.metadata.num_rows
        table = _rows(stored, *file.span) if file.span else stored.read()
    table = _with_index(table, length, slice(*file.span or (0, length)))
    return pa.table(list(map(_plain, table.columns)), table.column_names)


def _rows(stored: pq.ParquetFile, start: int, stop: int) -> pa.Table:
    """In batches, since one row group may be larger than memory."""
    sizes = [stored.metadata.row_group(n).num_rows for n in range(stored.num_row_groups)]
    first = bisect_right(firsts := [0, *accumulate(sizes)], start) - 1
    place, kept = firsts[first], []
    for batch in stored.iter_batches(row_groups=range(first, bisect_left(firsts, stop))):
        if place + len(batch) > start:
            kept.append(batch[max(start - place, 0) : stop - place])
        if (place := place + len(batch)) >= stop:
            break
    return pa.Table.from_batches(kept, stored.schema_arrow)


def _with_index(table: pa.Table, length: int, rows: slice) -> pa.Table:
    """A pandas index is a column too; one with no name comes first, as in CSV."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:  # a range, of which only the ends are stored
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == length and index["name"] not in table.column_names:
                table = table.add_column(0, str(index["name"]), pa.array(numbers[rows], pa.int64()))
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
    if pa.types.is_time(kind) or kind in _TEXTS:
        return column.cast(pa.large_string(), safe=False)  # `tidy` escapes bytes that are no text
    if pa.types.is_fixed_size_binary(kind) or kind == pa.uuid():
        ids = column.cast(pa.binary(kind.byte_width)).to_pylist()
        return pa.chunked_array([[cell and cell.hex() for cell in ids]], pa.large_string())
    return column
