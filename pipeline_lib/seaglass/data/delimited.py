"""CSV and its kin, as cells of text."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from seaglass import limits
from seaglass.data.header import HEAD, check_size, find_header, find_named_header, most_rows
from seaglass.data.stored import Stored
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

SEPARATORS = ",;\t|"
LONGEST_LINE = 1 << 20  # characters
BLOCK = 4 * LONGEST_LINE  # bytes that Arrow parses at a time; any line fits

_NOT_A_RECORD = re.compile(r"""[\s\x1a,;|"]*|```\w*\n|#\s.*\n""")


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    skip: int
    """The lines above the first row of data."""


def find_dialect(file: Stored, options: ReadOptions, private: Sequence[str] = ()) -> Dialect:
    """From the first lines or, for private data, from the line that names those columns alone."""
    with _text(file, options, private) as text:
        head = list(islice(iter(partial(text.readline, LONGEST_LINE), ""), HEAD))
    if private:
        for skip, line in enumerate(head, 1):
            for separator in SEPARATORS + " ":
                start = [line[: csv.field_size_limit()]]  # the csv module fails on a longer cell
                rows = csv.reader(start, delimiter=separator, skipinitialspace=True)
                if found := find_named_header(rows, private):
                    return Dialect(separator, found.names, skip)
        return Dialect(",", [], 0)
    if any(len(line) == LONGEST_LINE for line in head):
        raise _too_long()
    separator = _separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    check_size(0, max((len(row) for row, _ in numbered), default=0))
    header = find_header([row for row, _ in numbered])
    return Dialect(separator, header.names, numbered[header.start - 1][1] if header.start else 0)


def read(file: Stored, dialect: Dialect, options: ReadOptions, private: bool) -> pa.Table:
    """A broken record is an error in plain data, and is left out of private data."""
    if not dialect.names:
        return pa.table({})
    _check_length(file, dialect)
    if not private:
        with file.open() as stream, contextlib.suppress(pa.ArrowInvalid):
            data = stream.read()
            table = _parse(data, dialect, dialect.skip, options.encoding)
            if b'"' not in data or _has_a_row_a_line(data, dialect, len(table)):
                return table
    with _text(file, options, private) as text:
        body = "".join(islice(text, dialect.skip, None)).replace("\0", "")
    records = "".join(_records(body + "\n", dialect, private))
    return _parse(f"\n{records}".encode(errors="backslashreplace"), dialect, 0, "utf-8")


@contextlib.contextmanager
def _text(file: Stored, options: ReadOptions, lenient: object) -> Iterator[io.TextIOWrapper]:
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
    with file.open() as stream:
        yield io.TextIOWrapper(stream, encoding, "backslashreplace" if lenient else "strict")


def _parse(data: bytes, dialect: Dialect, skip: int, encoding: str) -> pa.Table:
    kinds = dict.fromkeys(map(str, range(len(dialect.names))), pa.string())
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            column_names=list(kinds), skip_rows=skip, encoding=encoding, block_size=BLOCK
        ),
        arrow_csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=b'"' in data),
        arrow_csv.ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True),
    ).rename_columns(dialect.names)


def _has_a_row_a_line(data: bytes, dialect: Dialect, rows: int) -> bool:
    """Arrow lets an open quote take in the rows below, and sees no quote after a space."""
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    spaced = f'{dialect.separator} "'.encode() in data
    return lines == dialect.skip + rows and not spaced and data.count(b'"') % 2 == 0


def _records(body: str, dialect: Dialect, private: bool) -> Iterator[str]:
    """The sound records. A quoted cell spans lines only if it closes at the end of a cell."""
    sep, width = dialect.separator, len(dialect.names)
    pad = "" if sep == " " else " *"
    quoted = rf'"(?:[^"]++|"")*+"{pad}(?=[{sep}\n])|"(?:[^"\n]++|"")*+"[^{sep}\n]*+'
    tight = rf'(?>{quoted}|(?!{pad}")[^{sep}\n]*+)'
    cell = re.compile(rf'(?:{pad}(?="))?({tight})[{sep}\n]')
    exact = rf'(?:(?=[^"\n]*+\n)(?:[^{sep}\n]*+[{sep}]){{{width - 1}}}[^{sep}\n]*+'
    exact += rf"|(?:{tight}[{sep}]){{{width - 1}}}{tight})\n"
    any_width = rf'(?:(?:{pad}(?="))?{tight}(?:[{sep}]|(?=\n)))+?\n'
    for match in re.finditer(rf"({exact})|({any_width})|.*\n", body):
        record, cells = match[0], [] if match[1] or not match[2] else cell.findall(match[2])
        if len(cells) >= width and not "".join(cells[width:]).strip():
            record = sep.join(cells[:width]) + "\n"
        elif not match[1]:
            record = ""
        if record and len(record) < LONGEST_LINE and (private or not _hides_rows(record, dialect)):
            yield record
        elif not private and not _NOT_A_RECORD.fullmatch(match[0]):
            line = dialect.skip + body.count("\n", 0, match.start()) + 1
            raise _too_long() if len(record) >= LONGEST_LINE else _broken(line, len(cells), width)


def _hides_rows(record: str, dialect: Dialect) -> bool:
    """Whether a record's lines are each a row, between two stray quotes such as ditto marks."""
    lines, sep = record.split("\n")[:-1], dialect.separator
    rows = (row.count(sep) == len(dialect.names) - 1 and f"{sep} " not in row for row in lines)
    return len(lines) > 1 and all(rows)


def _broken(line: int, cells: int, width: int) -> InputError:
    if cells in (0, width):
        return InputError(
            f'Line {line} has a quote (") that opens a cell and never closes, or takes in the rows '
            "below. Close or remove it."
        )
    return InputError(
        f"Line {line} has {cells} cells where the table has {width}. Remove it if it is a note, "
        "put quotes around a cell that holds the separator, or export the table again if it was "
        "cut short."
    )


def _too_long() -> InputError:
    return InputError(
        f"It has a line of over {LONGEST_LINE:,} characters. A table has a line for each row, and "
        f"at most {limits.FEATURES:,} columns."
    )


def _check_length(file: Stored, dialect: Dialect) -> None:
    """Count the lines, in little memory, of a file that is large enough to have too many."""
    columns, rows = len(dialect.names), -dialect.skip
    check_size(0, columns)
    if file.compression or file.size > most_rows(columns) * columns:
        with file.open() as stream:
            for block in iter(partial(stream.read, BLOCK), b""):
                rows += block.count(b"\n") or block.count(b"\r")
                check_size(rows, columns)


def _separator(head: list[str]) -> str:
    sample = "".join(line[:400].rstrip("\n") + "\n" for line in head[:40] if line.strip())
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) < 2:
        return present[0] if present else " "
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=sample.count)
