"""CSV and its kin."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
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
    most_rows,
    places_of,
)
from seaglass.data.numerals import OPEN
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

SEPARATORS = ",;\t|"
LONGEST_LINE = 1 << 20  # characters
BLOCK = 4 * LONGEST_LINE  # bytes that Arrow parses at a time; any line fits

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_NOT_A_RECORD = re.compile(r"""[\s\x00\x1a,;|"]*|```\w*|#\s.*""")


def read_text(file: Opener, size: int | None, options: ReadOptions) -> tuple[pa.Table, str]:
    """Every cell as text, and the separator. `size` is in bytes, and None if compressed."""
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
    _check_length(file, size, len(header.names), lines_above[header.start])

    ragged = []

    def skip_notes(row: arrow_csv.InvalidRow) -> str:
        if _NOT_A_RECORD.fullmatch(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with file() as stream:
            table = _parse(
                stream, separator, header, skip_notes, options.encoding, lines_above[header.start]
            )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(ragged[0], file, options) from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise _open_quote() from None
    if len(table) and _swallowed_rows(table.columns[-1][-1].as_py() or "", separator):
        raise _open_quote()
    if f'{separator} "' in "".join(head):  # Arrow sees a quote only straight after the separator
        unquoted = [pc.replace_substring_regex(text, '^ +"(.*)" *$', r"\1") for text in table]
        table = pa.table(unquoted, table.column_names)
    return table.rename_columns(header.names), separator


def read_private_text(
    file: Opener, size: int | None, options: ReadOptions, wanted: Sequence[str]
) -> pa.Table:
    """The wanted columns as text. Each line is one record, and a broken one is left out."""
    with _lines(file, options, "replace") as lines:
        header, separator = _named_header(lines, wanted)
        places = places_of(header.names, wanted)
        _check_length(file, size, len(header.names), header.start)
        field = rf'(?:"(?:[^"]|"")*+"|(?!"))[^{separator}]*+'
        closes_its_quotes = re.compile(rf"{field}(?:[{separator}]{field})*+").fullmatch
        records = io.BytesIO(b"\n")
        records.seek(1)
        for line in lines:
            line = line.replace("\0", "")
            if '"' not in line or closes_its_quotes(line):
                records.write(line.encode(errors="replace"))
    stream = pa.BufferReader(records.getvalue())
    table = _parse(stream, separator, header, lambda _: "skip").select(places)
    if separator == ";" and options.decimal is None:  # the cells may not settle 1,234; this does
        table = pa.table(
            [pc.replace_substring_regex(text, OPEN[","], r"\1.\2") for text in table], wanted
        )
    return table


def _parse(
    stream: IO[bytes],
    separator: str,
    header: Header,
    on_ragged: Callable[[arrow_csv.InvalidRow], str],
    encoding: str = "utf-8",
    skip: int = 0,
) -> pa.Table:
    places = [str(place) for place in range(len(header.names))]
    return arrow_csv.read_csv(
        stream,
        arrow_csv.ReadOptions(
            column_names=places, skip_rows=skip, encoding=encoding, block_size=BLOCK
        ),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


@contextmanager
def _lines(file: Opener, options: ReadOptions, errors: str) -> Iterator[Iterator[str]]:
    """The file's lines, each ending in \\n but for the last; endless ones come as one blank."""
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

    with file() as stream:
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


def _check_length(file: Opener, size: int | None, columns: int, lines_above: int) -> None:
    """Count the lines, in little memory, of a file that is large enough to have too many."""
    check_size(0, columns)
    if size is not None and size <= most_rows(columns) * columns:
        return
    rows = -lines_above
    with file() as stream:
        for block in iter(partial(stream.read, BLOCK), b""):
            rows += block.count(b"\n") or block.count(b"\r")
            check_size(rows, columns)


def _swallowed_rows(last_cell: str, separator: str) -> bool:
    return last_cell.endswith(("\n", "\r")) and separator in last_cell


def _open_quote() -> InputError:
    return InputError('It has a quote (") that opens a cell and never closes. Close or remove it.')


def _ragged(row: arrow_csv.InvalidRow, file: Opener, options: ReadOptions) -> InputError:
    start = re.split(r"[\r\n]", row.text)[0]
    with _lines(file, options, "replace") as lines:
        found = (n for n, line in enumerate(lines, 1) if line.rstrip("\n") == start)
        line = next(found, "?")
    return InputError(
        f"Line {line} has {row.actual_columns} cells where the table has {row.expected_columns}. "
        "Remove it if it is a note, put quotes around a cell that holds the separator, "
        "or export the table again if it was cut short."
    )
