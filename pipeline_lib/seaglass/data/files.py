"""The one reader of tables: text files, Parquet and workbooks, from a path or an fsspec URL."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa

from seaglass.data import delimited, parquet, workbook
from seaglass.data.cells import DEFAULTS
from seaglass.data.header import INDEX
from seaglass.data.kinds import EXACT
from seaglass.data.stored import Source as Source
from seaglass.data.stored import Stored
from seaglass.data.text import by_distinct, is_text, tidy
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

_BAD_ARCHIVE = (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_table(
    source: Source, options: ReadOptions = DEFAULTS, ids: Sequence[str] = ()
) -> pd.DataFrame:
    """A table whose numbers are numbers. Dates in text stay text, for `cells.to_times`.

    `ids` are columns that hold names, such as the subject: there NA is a name, and 1.10 is not 1.1.
    """
    with _explained(source, private=False):
        file = Stored(source)
        reader = parquet if file.is_parquet else workbook if file.is_workbook else delimited
        table = reader.read(file, options, ids)
    if INDEX in table.column_names and _is_row_count(table[INDEX]):
        table = table.drop_columns(INDEX)  # or it would be taken for a feature
    return _frame(table)


def read_cells(source: Source, options: ReadOptions, columns: Sequence[str]) -> pd.DataFrame:
    """The named columns of private data, under those names; text unless the file stores types.

    No record affects how another is read, makes the reading fail, or shows in a message.
    """
    columns = list(dict.fromkeys(columns))
    with _explained(source, private=True):
        file = Stored(source)
        reader = parquet if file.is_parquet else workbook if file.is_workbook else delimited
        table = reader.read_private(file, options, columns)
        tidied = [by_distinct(cells, tidy) if is_text(cells) else cells for cells in table.columns]
        return pa.table(tidied, columns).to_pandas(types_mapper=_nullable)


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
    except MemoryError:
        cause = "It does not fit in memory. Use a sample of the subjects, or a larger machine."
    except (OSError, pa.ArrowException, csv.Error, *_BAD_ARCHIVE) as error:
        detail = "" if private else f" ({error})"
        cause = f"It is damaged, out of reach or not a table{detail}. Export or copy it again."
    else:
        return
    raise InputError(f"Cannot read {source}. {cause}") from None


def _is_row_count(index: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(index.type) or index.null_count == len(index)


def _frame(table: pa.Table) -> pd.DataFrame:
    """Gaps make integers and flags floats, except where that would change a long id."""
    frame = table.to_pandas()
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if not cells.null_count:
            continue
        if pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type):
            frame[name] = cells.cast(pa.float64()).to_pandas()
        elif pa.types.is_integer(cells.type) and frame[name].abs().max() >= EXACT:
            frame[name] = cells.to_pandas(types_mapper=_nullable)
    return frame


def _nullable(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    """A type that is the same whether or not any cell is missing."""
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None
