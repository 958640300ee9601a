"""A Parquet file, whose columns keep their types."""

import re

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
    """The whole file, with a saved pandas index among its columns."""
    with file.open() as stream:
        table = _with_index(pq.ParquetFile(stream).read())
    return pa.table(list(map(_plain, table.columns)), table.column_names)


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
    if pa.types.is_time(kind) or kind in _TEXTS:
        return column.cast(pa.large_string(), safe=False)  # `tidy` escapes bytes that are no text
    if pa.types.is_fixed_size_binary(kind) or kind == pa.uuid():
        ids = column.cast(pa.binary(kind.byte_width)).to_pylist()
        return pa.chunked_array([[cell and cell.hex() for cell in ids]], pa.large_string())
    return column
