"""CSV and its kin."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, zip_longest
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from seaglass import limits
from seaglass.data.header import (
    HEAD,
    Header,
    check_size,
    find_header,
    find_named_header,
    ids_among,
    most_rows,
    named,
    places_of,
)
from seaglass.data.kinds import likely_floats, typed
from seaglass.data.numerals import OPEN
from seaglass.data.stored import Stored
from seaglass.data.text import NULLS, any_of, is_text, without
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

SEPARATORS = ",;\t|"
LONGEST_LINE = 1 << 20  # characters
BLOCK = 4 * LONGEST_LINE  # bytes that Arrow parses at a time; any line fits

_NOT_A_RECORD = re.compile(r"""[\s\x00\x1a,;|"]*|```\w*|#\s.*""")
_OPEN_QUOTE = 'It has a quote (") that opens a cell and never closes. Close or remove it.'


def read(file: Stored, options: ReadOptions, ids: Sequence[str]) -> pa.Table:
    with _lines(file, options, "strict") as lines:
        head = list(islice(lines, HEAD))
    separator = _separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, lines_above = [], [0]
    for row in reader:
        rows.append(row)
        lines_above.append(reader.line_num)
    check_size(0, max(map(len, rows), default=0))
    header = find_header(rows)
    names, skip = header.names, lines_above[header.start]
    _check_length(file, len(names), skip)

    id_columns = ids_among(names, ids)
    sample = zip(names, zip_longest(*rows[header.start :], fillvalue=""), strict=False)
    decimal, floats = likely_floats(
        [["id"] if name in id_columns else cells for name, cells in sample], options.decimal
    )
    ragged: list[arrow_csv.InvalidRow] = []

    def skip_notes(row: arrow_csv.InvalidRow) -> str:
        if _NOT_A_RECORD.fullmatch(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    def parse(floats: list[int], breaks: bool) -> pa.Table:
        with file.open() as stream:
            return _parse(
                stream,
                separator,
                len(names),
                skip_notes,
                encoding=options.encoding,
                skip=skip,
                floats=floats,
                decimal=decimal,
                breaks=breaks,
            )

    try:
        try:  # the quick way, if the rest of the file is like its head
            table = parse(floats, breaks='"' in "".join(head))
        except pa.ArrowInvalid:
            ragged.clear()
            table = parse([], breaks=True)
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(ragged[0], file, options) from None
        raise UnicodeError if "UTF8" in str(error) else InputError(_OPEN_QUOTE) from None
    if _swallowed_rows(table, separator):
        raise InputError(_OPEN_QUOTE)
    columns = [_cells(cells) if is_text(cells) else cells for cells in table.columns]
    return typed(named(pa.table(columns, names)), id_columns, decimal, semicolons=separator == ";")


def read_private(file: Stored, options: ReadOptions, wanted: Sequence[str]) -> pa.Table:
    """The wanted columns as text. Each line is one record, and a broken one is left out."""
    with _lines(file, options, "backslashreplace") as lines:
        header, separator = _named_header(lines, wanted)
        places = places_of(header.names, wanted)
        _check_length(file, len(header.names), header.start)
        records = b"".join(_whole_records(lines, separator, len(header.names)))
    table = _parse(pa.BufferReader(records), separator, len(header.names), lambda _: "skip")
    columns = [_cells(table.column(place)) for place in places]
    if separator == ";" and options.decimal is None:  # the cells may not settle 1,234; this does
        columns = [pc.replace_substring_regex(text, OPEN[","], r"\1.\2") for text in columns]
    return pa.table(columns, wanted)


def _parse(
    stream: IO[bytes],
    separator: str,
    width: int,
    on_ragged: Callable[[arrow_csv.InvalidRow], str],
    *,
    encoding: str = "utf-8",
    skip: int = 0,
    floats: Sequence[int] = (),
    decimal: str | None = None,
    breaks: bool = False,
) -> pa.Table:
    """Text, but for the `floats` columns. `breaks` allows line breaks within quotes."""
    kinds = dict.fromkeys(map(str, range(width)), pa.string())
    kinds |= dict.fromkeys(map(str, floats), pa.float64())
    return arrow_csv.read_csv(
        stream,
        arrow_csv.ReadOptions(
            column_names=list(kinds), skip_rows=skip, encoding=encoding, block_size=BLOCK
        ),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=breaks, invalid_row_handler=on_ragged
        ),
        arrow_csv.ConvertOptions(
            column_types=kinds,
            null_values=list(NULLS),
            decimal_point="," if decimal == "comma" else ".",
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


@contextmanager
def _lines(file: Stored, options: ReadOptions, errors: str) -> Iterator[Iterator[str]]:
    """The file's lines. An overlong one is an error if `errors` is strict, and else left out."""
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding

    def bounded(text: IO[str]) -> Iterator[str]:
        for line in iter(partial(text.readline, LONGEST_LINE), ""):
            if len(line) < LONGEST_LINE:
                yield line
            elif errors == "strict":
                raise InputError(
                    f"It has a line of over {LONGEST_LINE:,} characters. A table has a line for "
                    f"each row, and at most {limits.FEATURES:,} columns."
                )
            else:
                while line and not line.endswith("\n"):
                    line = text.readline(LONGEST_LINE)

    with file.open() as stream:
        yield bounded(io.TextIOWrapper(stream, encoding, errors))


def _separator(head: list[str]) -> str:
    sample = "".join(line[:400].rstrip("\n") + "\n" for line in head[:40] if line.strip())
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) < 2:
        return present[0] if present else " "
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=sample.count)


def _named_header(lines: Iterator[str], wanted: Sequence[str]) -> tuple[Header, str]:
    for number, line in enumerate(islice(lines, HEAD), 1):
        for separator in SEPARATORS + " ":
            # Past the csv module's longest field, a line could only be a record.
            row = csv.reader(
                [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
            )
            if header := find_named_header(list(row), wanted):
                return Header(header.names, number), separator
    return Header([], 0), ","


def _check_length(file: Stored, columns: int, lines_above: int) -> None:
    """Count the lines, in little memory, of a file that is large enough to have too many."""
    check_size(0, columns)
    if file.size is not None and file.size <= most_rows(columns) * columns:
        return
    rows = -lines_above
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
    with _lines(file, options, "backslashreplace") as lines:
        found = (n for n, line in enumerate(lines, 1) if line.rstrip("\n") == start)
        line = next(found, "?")
    return InputError(
        f"Line {line} has {row.actual_columns} cells where the table has {row.expected_columns}. "
        "Remove it if it is a note, put quotes around a cell that holds the separator, "
        "or export the table again if it was cut short."
    )
