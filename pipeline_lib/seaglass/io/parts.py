"""The cells of a file, or of each file in a folder, before any text is given a meaning."""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from seaglass.errors import InputError
from seaglass.io import delimited, parquet, workbook
from seaglass.io.delimited import Dialect
from seaglass.io.header import check_size, named, selected
from seaglass.io.stored import TableFile
from seaglass.io.values import matching_columns
from seaglass.settings import ReadOptions

_BAD_ARCHIVE = (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
DAMAGED = (OSError, pa.ArrowException, csv.Error, *_BAD_ARCHIVE)


def plain_cells(
    files: list[TableFile], options: ReadOptions, subject: str, written: Sequence[str]
) -> tuple[pa.Table, Dialect]:
    """One table. Apart from the `written` ones, a text file's columns may be floats already."""
    _check_footers(files)
    tables, names, rows = [], Counter[str](), 0
    for file in files:
        try:
            table, dialect = _cells(file, options, (), written)
            table = named(table)
        except InputError as error:
            raise InputError(f"In {file.path}: {error}") if file.subject else error from None
        check_size(rows := rows + len(table), table.num_columns)
        if file.subject and not matching_columns([*table.column_names, *file.keys], subject):
            names[file.subject] += 1
        tables.append(_with_keys(table, file, subject))
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"Several of its files are named {twice[0]!r}. Keep one for each subject.")
    if len(tables) == 1:
        return tables[0], dialect
    try:
        return pa.concat_tables(tables, promote_options="permissive").combine_chunks(), dialect
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"Its files disagree on a type ({error}). Write them alike.") from error


def private_cells(
    files: list[TableFile], options: ReadOptions, columns: Sequence[str], is_folder: bool
) -> Iterator[pa.Table]:
    """Those of the columns that each file has. In a folder, a file that fails has none."""
    _check_footers(files, len(columns))
    rows = 0
    for file in files:
        table = pa.table({})
        with suppress(*((*DAMAGED, UnicodeError, InputError) if is_folder else ())):
            cells, _ = _cells(file, options, columns, ())
            table = selected(_with_keys(cells, file, columns[0]), columns)
        check_size(rows := rows + len(table), len(columns))
        yield table


def _cells(
    file: TableFile, options: ReadOptions, private: Sequence[str], written: Sequence[str]
) -> tuple[pa.Table, Dialect]:
    if file.format == "parquet":
        return parquet.read(file), Dialect("", [], 0)
    if file.format == "workbook":
        return workbook.read(file, options, private), Dialect("", [], 0)
    dialect = delimited.find_dialect(file, options, private)
    if not private and file.subject is None:  # a folder's files must agree on the types
        dialect = dialect.with_floats(options.decimal, written)
    return delimited.read(file, dialect, options, bool(private)), dialect


def _with_keys(table: pa.Table, file: TableFile, subject: str) -> pa.Table:
    """With columns for what the file's path says."""
    for name, value in (({subject: file.subject} if file.subject else {}) | file.keys).items():
        if not matching_columns(table.column_names, name):
            table = table.append_column(name, pa.repeat(pa.scalar(value, "string"), len(table)))
    return table


def _check_footers(files: list[TableFile], width: int | None = None) -> None:
    """Refuse too many rows of Parquet before any is read."""
    rows = 0
    for file in (file for file in files if file.format == "parquet"):
        with suppress(*DAMAGED):  # reading it will show that
            length, schema = parquet.shape(file)
            length = len(range(*file.span)) if file.span else length
            check_size(rows := rows + length, width or len(schema))
