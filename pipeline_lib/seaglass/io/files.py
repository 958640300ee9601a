"""The one reader of tables: text files, Parquet and workbooks, from a path or an fsspec URL."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seaglass.errors import InputError
from seaglass.io import delimited, kinds, parquet, workbook
from seaglass.io.header import INDEX, selected
from seaglass.io.parts import DAMAGED, plain_cells, private_cells
from seaglass.io.stored import Source as Source
from seaglass.io.stored import TableFile, files_of
from seaglass.io.text import Text, all_match, any_of, by_distinct, is_text, tidy
from seaglass.io.values import DEFAULTS, matching_columns
from seaglass.settings import ReadOptions


class Roles(Protocol):
    """What a model, a schema or the settings of a run know of a table's columns."""

    @property
    def subject(self) -> str:
        """The column that says whose row it is."""

    @property
    def time(self) -> str:
        """The column that orders a subject's rows."""

    @property
    def codes(self) -> Sequence[str]:
        """The columns whose cells are compared as written."""


@dataclass(frozen=True)
class PlainTable:
    """A table, and how it is written."""

    frame: pd.DataFrame
    separator: str | None
    decimal: str | None
    flags: list[str]
    """The columns of TRUE and FALSE."""


def read_table(
    source: Source,
    options: ReadOptions = DEFAULTS,
    ids: Sequence[str] = (),
    *,
    time: str | None = None,
    codes: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table as a database, a spreadsheet or a person saved it.

    Args:
        source: A path or fsspec URL of delimited text (compressed or not), Parquet, a workbook,
            or a folder of Parquet parts or of text files, one for each subject.
        options: A `seaglass.settings.ReadOptions`: the decimal mark, the encoding or the sheet,
            where the file leaves that open.
        ids: Columns of names, such as the subject: there NA is a name, and 1.10 is not 1.1. In
            a folder of text files, the first of them holds the files' names.
        time: The column that orders the rows. It stays text if its spelling may matter to that.
        codes: Columns of category codes, which stay as they are written.

    Returns:
        A frame whose numbers are numbers, without titles, units or totals. Dates that the file
        holds as text stay text.

    Raises:
        InputError: If the file is damaged or can be read in two ways. It names the remedy.
    """
    return read_plain(source, options, ids, time, codes).frame


def read_for(
    source: Source, options: ReadOptions, roles: Roles, like: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A long table. Columns that are text in the table that it is `like` stay text."""
    codes = [*roles.codes, *([] if like is None else like.select_dtypes("str"))]
    return read_table(source, options, [roles.subject], time=roles.time, codes=codes)


def read_plain(
    source: Source, options: ReadOptions, ids: Sequence[str], time: str | None, codes: Sequence[str]
) -> PlainTable:
    """`read_table`, with what the table shows of its notation."""
    with explained(source, private=False):
        return read_files(files_of(source)[0], options, ids, time, codes)


def read_files(
    files: list[TableFile],
    options: ReadOptions,
    ids: Sequence[str],
    time: str | None,
    codes: Sequence[str],
    words: Sequence[str] = (),
) -> PlainTable:
    """`read_plain`, for some of a table's files. The others have shown `words` to hold text."""
    written = [*ids, *codes, *words, *([time] if time else [])]
    cells, dialect = plain_cells(files, options, ids[0] if ids else "subject", written)
    separator = dialect.separator or None
    ids, codes, times = (
        [column for name in names for column in matching_columns(cells.column_names, name)]
        for names in (ids, codes, [time] if time else [])
    )
    untyped = list(files[0].keys if files[0].format == "parquet" else cells.column_names)
    texts = {field.name for field in cells.schema if is_text(field)}
    untyped = [name for name in untyped if name in texts and name not in words]
    if files[0].format != "parquet":
        cells = kinds.without_non_records(cells)
    valued = [name for name in untyped if name not in {*ids, *codes}]
    decimal = options.decimal or dialect.decimal or kinds.decimal_mark(cells.select(valued))

    def convert(name: str) -> Text:
        text = cells[name]
        if not is_text(text):
            return kinds.narrowed(text) if dialect.floats else text
        if name in ids or (name in files[0].keys and name not in codes):
            return by_distinct(text, partial(kinds.ids_in, name=name, typed=name in untyped))
        if name in codes or (name in times and _is_dotted(text)):
            return by_distinct(text, tidy)
        if name in untyped:
            return kinds.typed(text, name, decimal, separator == ";")
        return by_distinct(text, kinds.words_in)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        table = pa.table(list(threads.map(convert, cells.column_names)), cells.column_names)
    if INDEX in table.column_names and INDEX not in {*ids, *times} and _counts_rows(table[INDEX]):
        table = table.drop_columns(INDEX)  # or it would be taken for a feature
    flags = [field.name for field in table.schema if pa.types.is_boolean(field.type)]
    return PlainTable(_frame(table), separator, decimal, flags)


def read_cells(source: Source, options: ReadOptions, columns: Sequence[str]) -> list[pd.DataFrame]:
    """The named columns of private data, the subject's first: text, unless the files store types.

    There is a frame for each set of types, so that no file changes another's. No record affects
    how another is read, makes the reading fail, or shows in a message.
    """
    with explained(source, private=True):
        files, is_folder = files_of(source)
        frames, found = cells_of_files(files, options, columns, is_folder)
        require_named(columns, found)
        return frames


def cells_of_files(
    files: list[TableFile], options: ReadOptions, columns: Sequence[str], is_folder: bool
) -> tuple[list[pd.DataFrame], set[str]]:
    """`read_cells`, for some of a table's files, and those of the columns that they name."""
    columns = list(dict.fromkeys(columns))
    alike: dict[str, list[pa.Table]] = {}
    for table in private_cells(files, options, columns, is_folder):
        alike.setdefault(str(table.schema.remove_metadata()), []).append(table)
    tables = [pa.concat_tables(alike[types]) for types in sorted(alike) if types]
    found = {name for table in tables for name in table.column_names}
    return [_tidy_frame(table).reindex(columns=columns) for table in tables], found


def require_named(columns: Sequence[str], found: set[str]) -> None:
    """Refuse a private table none of whose files has one of the columns."""
    if unclear := [name for name in dict.fromkeys(columns) if name not in found]:
        raise InputError(
            f"Its header must name each of {unclear[:12]} once. "
            "Check the names, and `encoding` if they have accents."
        )


def read_header(
    source: Source, options: ReadOptions, columns: Sequence[str]
) -> tuple[str | None, list[str]]:
    """What is known of private data before any record: its separator, and its columns of text.

    A folder's files may each be one subject's, so they show no separator: it is "".
    """
    with explained(source, private=True):
        (file, *_), is_folder = files_of(source)
        if file.format == "text":
            separator = (
                "" if is_folder else delimited.find_dialect(file, options, columns).separator
            )
            return separator, list(columns)
        if file.format == "workbook" or is_folder:
            return None, []
        empty = selected(parquet.shape(file)[1].empty_table(), columns)
        return None, [name for name in empty.column_names if is_text(empty[name])]


def read_names(source: Source, options: ReadOptions, subject: str) -> list[str]:
    """The names in the header of private data. A folder shows none, as for `read_header`."""
    with explained(source, private=True):
        (file, *_), is_folder = files_of(source)
        if is_folder:
            return []
        if file.format == "text":
            names = delimited.find_dialect(file, options, [subject]).names
        elif file.format == "workbook":
            names = workbook.read(file, options, [subject]).column_names
        else:
            names = parquet.shape(file)[1].names
    return [name for name in names if name and not name.startswith(("Unnamed: ", "__index_level"))]


@contextmanager
def explained(source: Source, private: bool) -> Iterator[None]:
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
            "It is not text in the expected encoding. Save it as UTF-8, or set `encoding` "
            "(cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text)."
        )
    except MemoryError:
        cause = "It does not fit in memory. Use a sample of the subjects, or a larger machine."
    except DAMAGED as error:
        detail = "" if private else f" ({error})"
        cause = f"It is damaged, out of reach or not a table{detail}. Export or copy it again."
    else:
        return
    raise InputError(f"Cannot read {source}. {cause}") from None


def _is_dotted(text: Text) -> bool:
    """Whether 1.10 may follow 1.9 in it, which numbers would no longer show."""
    return all_match(text, r" *\d+([.,]\d\d?)? *") and any_of(
        pc.match_substring_regex(text, "[.,][1-9]0")
    )


def _counts_rows(index: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(index.type) or index.null_count == len(index)


def _frame(table: pa.Table) -> pd.DataFrame:
    """Gaps make integers and flags floats, except where that would change a long id."""
    frame = table.to_pandas()
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if not cells.null_count:
            continue
        if pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type):
            frame[name] = cells.cast(pa.float64()).to_pandas()
        elif pa.types.is_integer(cells.type) and frame[name].abs().max() >= kinds.EXACT:
            frame[name] = cells.to_pandas(types_mapper=_nullable)
    return frame


def _tidy_frame(table: pa.Table) -> pd.DataFrame:
    """Without columns of lists or records, which fit no kind."""
    table = table.drop_columns([field.name for field in table.schema if field.type.num_fields])
    tidied = [by_distinct(cells, tidy) if is_text(cells) else cells for cells in table.columns]
    return pa.table(tidied, table.column_names).to_pandas(types_mapper=_nullable)


def _nullable(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    """A type that is the same whether or not any cell is missing."""
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None
