"""The one reader of tables: text files, Parquet and workbooks, from a path or an fsspec URL."""

import csv
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import IO

import fsspec
import pandas as pd
import pyarrow as pa
from fsspec.utils import infer_compression

from seaglass.data.cells import DEFAULTS, matching_columns
from seaglass.data.delimited import read_private_text, read_text
from seaglass.data.header import UNNAMED
from seaglass.data.kinds import EXACT, typed, words
from seaglass.data.parquet import MAGIC, read_parquet
from seaglass.data.text import by_distinct, tidy, tidy_one
from seaglass.data.workbook import read_sheet
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

Source = str | os.PathLike[str]

INDEX = f"{UNNAMED} index"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGE = (OSError, EOFError, pa.ArrowException, csv.Error, zipfile.BadZipFile)
_DAMAGE += (zlib.error, lzma.LZMAError)


def read_table(
    source: Source, options: ReadOptions = DEFAULTS, ids: Sequence[str] = ()
) -> pd.DataFrame:
    """A table whose numbers are numbers. Dates in text stay text, for `cells.to_times`.

    `ids` are columns that hold names, such as the subject: there NA is a name, and 1.10 is not 1.1.
    """
    with _explained(source, private=False):
        file = _File(source)
        separator, from_text = None, None
        if file.is_parquet:
            table, from_text = read_parquet(file.store, file.path, None)
        elif file.is_workbook:
            with file.open() as stream:
                table = read_sheet(stream, options, None)
        else:
            table, separator = read_text(file.open, file.size, options)
        table = _named(table)
        ids = [column for name in ids for column in matching_columns(table.column_names, name)]
        if from_text is None:
            table = typed(table, set(ids), options.decimal, semicolons=separator == ";")
        else:
            table = _tidied(table, ids, from_text)
        if INDEX in table.column_names and _is_row_count(table[INDEX]):
            table = table.drop_columns(INDEX)  # or it would be taken for a feature
        return _frame(table)


def read_cells(source: Source, options: ReadOptions, columns: Sequence[str]) -> pd.DataFrame:
    """The named columns of private data, under those names; text unless the file stores types.

    No record affects how another is read, makes the reading fail, or shows in a message.
    """
    columns = list(dict.fromkeys(columns))
    with _explained(source, private=True):
        file = _File(source)
        if file.is_parquet:
            table, _ = read_parquet(file.store, file.path, columns)
        elif file.is_workbook:
            with file.open() as stream:
                table = read_sheet(stream, options, columns)
        else:
            table = read_private_text(file.open, file.size, options, columns)
        tidied = [by_distinct(cells, tidy) if _is_text(cells) else cells for cells in table.columns]
        return pa.table(tidied, columns).to_pandas(types_mapper=_nullable)


class _File:
    def __init__(self, source: Source) -> None:
        try:
            self.store, self.path = fsspec.url_to_fs(str(source))
        except (ValueError, ImportError) as error:
            raise InputError(f"Its kind of URL is not available: {error}.") from error
        found = self.store.info(self.path)
        self.compression = infer_compression(self.path.lower())
        self.size = None if self.compression else found["size"]
        self.is_workbook = self.path.lower().endswith(WORKBOOKS)
        self.is_parquet = found["type"] == "directory" or self._start() == MAGIC

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.compression != "zip":
            with fsspec.core.OpenFile(
                self.store, self.path, compression=self.compression
            ) as stream:
                yield stream
            return
        with self.store.open(self.path) as packed, zipfile.ZipFile(packed) as archive:
            files = [item.filename for item in archive.infolist() if not item.is_dir()]
            files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
            tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
            if len(tables) != 1:
                raise InputError("The archive must hold one table. Unpack it, and name a file.")
            with archive.open(tables[0]) as stream:
                yield stream

    def _start(self) -> bytes:
        with self.store.open(self.path) as stream:
            return stream.read(len(MAGIC))


@contextmanager
def _explained(source: Source, private: bool) -> Iterator[None]:
    """Any failure as one message that names the file. Libraries' own messages may quote cells."""
    try:
        yield
    except InputError as error:
        cause = str(error)
    except FileNotFoundError:
        cause = "There is no such file or folder. Check the path."
    except PermissionError:
        cause = "Access is denied. Check its permissions."
    except UnicodeError:
        cause = (
            "It is not text in the expected encoding. Save it as UTF-8, or set --encoding "
            "(cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text)."
        )
    except _DAMAGE as error:
        detail = "" if private else f" ({error})"
        cause = f"It is damaged, out of reach or not a table{detail}. Export or copy it again."
    else:
        return
    raise InputError(f"Cannot read {source}. {cause}") from None


def _named(table: pa.Table) -> pa.Table:
    """The table with a name of its own for each column, and without the empty unnamed ones."""
    names = [re.sub(r"^Unnamed: \d+$", "", tidy_one(name)) for name in table.column_names]
    if names and not names[0]:
        names[0] = INDEX
    for place, name in enumerate(names):
        cells = table.column(place)
        if not name and (tidy(cells) if _is_text(cells) else cells).drop_null():
            raise InputError(f"Column {place + 1} has values but no name. Name it, or remove it.")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"Several columns are named {twice[0]!r}. Give each its own name.")
    kept = [place for place, name in enumerate(names) if name]
    return table.rename_columns(names).select(kept)


def _is_row_count(index: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(index.type) or index.null_count == len(index)


def _tidied(table: pa.Table, ids: Sequence[str], from_text: Sequence[str]) -> pa.Table:
    """Parquet's columns keep their types. Only folder names leave theirs open."""
    columns = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name in from_text and _is_text(cells):
            cells = typed(pa.table({name: cells.fill_null("NaN")}), [name], "point")[name]
        elif _is_text(cells):
            cells = by_distinct(cells, partial(words, is_id=name in ids))
        columns[name] = cells
    return pa.table(columns)


def _frame(table: pa.Table) -> pd.DataFrame:
    """Gaps make integers and flags floats, except where that would change a long id."""
    frame = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if cells.null_count and (pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type)):
            cells = cells.cast(pa.float64())
        frame[name] = cells.to_pandas()
        if (
            cells.null_count
            and pa.types.is_integer(cells.type)
            and frame[name].abs().max() >= EXACT
        ):
            frame[name] = cells.to_pandas(types_mapper=_nullable)
    return pd.DataFrame(frame, copy=False)


def _nullable(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    """A type that is the same whether or not any cell is missing."""
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())
