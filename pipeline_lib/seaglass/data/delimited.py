"""CSV and its kin."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from seaglass.data.dialect import LONGEST_LINE, Dialect, find_dialect, find_named_dialect, lines_of
from seaglass.data.header import (
    check_size,
    ids_among,
    most_rows,
    named,
    places_of,
)
from seaglass.data.kinds import typed
from seaglass.data.numerals import OPEN
from seaglass.data.stored import Stored
from seaglass.data.text import NULLS, any_of, is_text, without
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

BLOCK = 4 * LONGEST_LINE  # bytes that Arrow parses at a time; any line fits

_NOT_A_RECORD = re.compile(r"""[\s\x00\x1a,;|"]*|```\w*|#\s.*""")
_OPEN_QUOTE = 'It has a quote (") that opens a cell and never closes. Close or remove it.'


def read(file: Stored, options: ReadOptions, ids: Sequence[str]) -> pa.Table:
    dialect = find_dialect(file, options, ids)
    _check_length(file, dialect)
    try:
        with file.open() as stream:
            table = _parse(stream, dialect, None)
    except pa.ArrowInvalid:
        table = _parse_cautiously(file, dialect.cautious, options)
    if _swallowed_rows(table, dialect.separator):
        raise InputError(_OPEN_QUOTE)
    columns = [_cells(cells) if is_text(cells) else cells for cells in table.columns]
    table = named(pa.table(columns, dialect.names))
    semicolons = dialect.separator == ";"
    return typed(table, ids_among(table.column_names, ids), dialect.decimal, semicolons)


def read_private(file: Stored, options: ReadOptions, wanted: Sequence[str]) -> pa.Table:
    """The wanted columns as text. Each line is one record, and a broken one is left out."""
    with lines_of(file, options, strict=False) as lines:
        dialect = find_named_dialect(lines, wanted)
        places = places_of(dialect.names, wanted)
        _check_length(file, dialect)
        records = b"".join(_whole_records(lines, dialect.separator, len(dialect.names)))
    table = _parse(pa.BufferReader(records), dialect, lambda _: "skip")
    columns = [_cells(table.column(place)) for place in places]
    if dialect.separator == ";" and not options.decimal:  # no other cell may settle 1,234
        columns = [pc.replace_substring_regex(text, OPEN[","], r"\1.\2") for text in columns]
    return pa.table(columns, wanted)


def _parse_cautiously(file: Stored, dialect: Dialect, options: ReadOptions) -> pa.Table:
    """Pass over lines that are no records, and explain any other fault."""
    ragged = []

    def skip_notes(row: arrow_csv.InvalidRow) -> str:
        if _NOT_A_RECORD.fullmatch(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with file.open() as stream:
            return _parse(stream, dialect, skip_notes)
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(ragged[0], file, options) from None
        raise UnicodeError if "UTF8" in str(error) else InputError(_OPEN_QUOTE) from None


def _parse(
    stream: IO[bytes], dialect: Dialect, on_ragged: Callable[[arrow_csv.InvalidRow], str] | None
) -> pa.Table:
    kinds = dict.fromkeys(map(str, range(len(dialect.names))), pa.string())
    kinds |= dict.fromkeys(map(str, dialect.floats), pa.float64())
    return arrow_csv.read_csv(
        stream,
        arrow_csv.ReadOptions(
            column_names=list(kinds),
            skip_rows=dialect.skip,
            encoding=dialect.encoding,
            block_size=BLOCK,
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=dialect.breaks,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(
            column_types=kinds,
            null_values=list(NULLS),
            decimal_point="," if dialect.decimal == "comma" else ".",
        ),
    )


def _cells(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if any_of(pc.starts_with(text, ' "')):  # Arrow sees a quote only straight after the separator
        text = pc.replace_substring_regex(text, '^ "(.*)" *$', r"\1")
    return without(text, empty) if any_of(empty := pc.equal(text, "")) else text


def _whole_records(lines: Iterator[str], separator: str, width: int) -> Iterator[bytes]:
    """The lines that have `width` cells and close their quotes, less any empty cells past those."""
    cell = rf'(?:"(?:[^"]|"")*+"|(?!"))[^{separator}\n]*+'
    record = re.compile(rf"({cell}(?:[{separator}]{cell}){{{width - 1}}})[{separator}\s]*+")
    yield b"\n"  # so that the first record is read like any other, and Arrow has something to read
    for line in lines:
        line = line.replace("\0", "")
        if '"' in line or line.count(separator) != width - 1:
            line = f"{whole[1]}\n" if (whole := record.fullmatch(line)) else ""
        yield line.encode(errors="backslashreplace")


def _check_length(file: Stored, dialect: Dialect) -> None:
    """Count the lines, in little memory, of a file that is large enough to have too many."""
    columns = len(dialect.names)
    check_size(0, columns)
    if file.size is not None and file.size <= most_rows(columns) * columns:
        return
    rows = -dialect.skip
    with file.open() as stream:
        for block in iter(partial(stream.read, BLOCK), b""):
            rows += block.count(b"\n") or block.count(b"\r")
            check_size(rows, columns)


def _swallowed_rows(table: pa.Table, separator: str) -> bool:
    """A quote left open in the last column takes in the rows below, and no row is ragged."""
    last = table.columns[-1]
    if not is_text(last):
        return False
    broken = last.filter(pc.match_substring(last, "\n")).to_pylist()
    below = (line for cell in broken for line in cell.splitlines()[1:])
    return any(
        line.count(separator) == table.num_columns - 1 and f"{separator} " not in line
        for line in below
    )


def _ragged(row: arrow_csv.InvalidRow, file: Stored, options: ReadOptions) -> InputError:
    start = re.split(r"[\r\n]", row.text)[0]
    with lines_of(file, options, strict=False) as lines:
        found = (n for n, line in enumerate(lines, 1) if line.rstrip("\n") == start)
        line = next(found, "?")
    return InputError(
        f"Line {line} has {row.actual_columns} cells where the table has {row.expected_columns}. "
        "Remove it if it is a note, put quotes around a cell that holds the separator, "
        "or export the table again if it was cut short."
    )
