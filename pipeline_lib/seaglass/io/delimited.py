"""CSV and its kin, as cells of text."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from seaglass import limits
from seaglass.errors import InputError
from seaglass.io.header import HEAD, Row, check_size, find_header, find_named_header, most_rows
from seaglass.io.stored import TableFile
from seaglass.io.values import matching_columns
from seaglass.settings import ReadOptions

SEPARATORS = ",;\t|"
LONGEST_LINE = 1 << 20  # characters
BLOCK = 4 * LONGEST_LINE  # bytes that Arrow parses at a time; any line fits

_NULLS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"]
_PLAIN = {
    mark: re.compile(rf"(?:(?:-?(?:0|[1-9]\d{{0,14}})(?:[{sign}]\d+)?|{'|'.join(_NULLS)})\n)*+")
    for mark, sign in {"point": ".", "comma": ","}.items()
}
_SHOWS_MARK = re.compile(r"(?m)^-?(0|\d{4,})[.,]|[.,](?!\d{3}$)")  # 1.234 shows none
_NOT_A_RECORD = re.compile(r"""[\s\x1a,;|"]*|```\w*\n|#\s.*\n""")


@dataclass(frozen=True)
class Dialect:
    """How a text file is laid out."""

    separator: str
    names: list[str]
    skip: int
    """The lines above the first row of data."""
    sample: Sequence[Row] = ()
    """The first rows of plain data."""
    decimal: str | None = None
    floats: Sequence[int] = ()
    """The columns to parse as floats straight away, which is quicker than by way of text."""

    def with_floats(self, decimal: str | None, written: Sequence[str]) -> "Dialect":
        """If the first rows settle the decimal mark. The `written` columns stay text."""
        columns = zip(self.names, zip_longest(*self.sample, fillvalue=""), strict=False)
        lines = {
            place: "\n".join(cells) + "\n"
            for place, (name, cells) in enumerate(columns)
            if not matching_columns(written, name)
        }
        plain = {
            mark: {place: text for place, text in lines.items() if pattern.fullmatch(text)}
            for mark, pattern in _PLAIN.items()
        }
        shown = [mark for mark in plain if any(map(_SHOWS_MARK.search, plain[mark].values()))]
        if not (decimal := decimal or (shown[0] if len(shown) == 1 else None)):
            return self
        # Whole numbers without gaps may be names, whose spelling matters.
        floats = [
            at for at, text in plain[decimal].items() if not re.fullmatch(r"(-?\d+\n)+", text)
        ]
        return replace(self, decimal=decimal, floats=floats)


def find_dialect(file: TableFile, options: ReadOptions, private: Sequence[str] = ()) -> Dialect:
    """From the first lines or, for private data, from the line that names those columns alone."""
    with _text(replace(file, span=None), options, private) as text:
        head = list(islice(iter(partial(text.readline, LONGEST_LINE), ""), HEAD))
    if private:
        for skip, line in enumerate(head, 1):
            for separator in SEPARATORS + " ":
                start = [line[: csv.field_size_limit()]]  # the csv module fails on a longer cell
                names = csv.reader(start, delimiter=separator, skipinitialspace=True)
                if found := find_named_header(names, private):
                    return Dialect(separator, found.names, skip)
        return Dialect(",", [], 0)
    if any(len(line) == LONGEST_LINE for line in head):
        raise _too_long()
    separator = _separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    check_size(0, max((len(row) for row, _ in numbered), default=0))
    header = find_header(rows := [row for row, _ in numbered])
    skip = numbered[header.start - 1][1] if header.start else 0
    return Dialect(separator, header.names, skip, rows[header.start :])


def read(file: TableFile, dialect: Dialect, options: ReadOptions, private: bool) -> pa.Table:
    """A broken record is an error in plain data, and is left out of private data."""
    if not dialect.names:
        return pa.table({})
    _check_length(file, dialect)
    if file.span and file.span[0]:
        dialect = replace(dialect, skip=0)
    if not private:
        with file.open_span() as stream:
            data = stream.read()
        for floats in dict.fromkeys([tuple(dialect.floats), ()]):
            with contextlib.suppress(pa.ArrowInvalid):
                table = _parse(data, replace(dialect, floats=floats), options.encoding)
                if _has_a_row_a_line(data, dialect, len(table)):
                    return table
                break
    with _text(file, options, private) as text:
        body = "".join(islice(text, dialect.skip, None)).replace("\0", "")
    records = "".join(_records(body + "\n", file, dialect, private))
    data = f"\n{records}".encode(errors="backslashreplace")  # Arrow needs something to read
    return _parse(data, replace(dialect, skip=0, floats=()), "utf-8", breaks=True)


@contextlib.contextmanager
def _text(file: TableFile, options: ReadOptions, lenient: object) -> Iterator[io.TextIOWrapper]:
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
    with file.open_span() as stream:
        yield io.TextIOWrapper(stream, encoding, "backslashreplace" if lenient else "strict")


def _parse(data: bytes, dialect: Dialect, encoding: str, breaks: bool = False) -> pa.Table:
    kinds = dict.fromkeys(map(str, range(len(dialect.names))), pa.string())
    kinds |= dict.fromkeys(map(str, dialect.floats), pa.float64())
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            column_names=list(kinds), skip_rows=dialect.skip, encoding=encoding, block_size=BLOCK
        ),
        arrow_csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=breaks),
        arrow_csv.ConvertOptions(
            column_types=kinds,
            null_values=_NULLS if dialect.floats else [""],
            strings_can_be_null=not dialect.floats,  # NA may be a name
            decimal_point="," if dialect.decimal == "comma" else ".",
        ),
    )
    return table.rename_columns(dialect.names)


def _has_a_row_a_line(data: bytes, dialect: Dialect, rows: int) -> bool:
    """Arrow lets an open quote take in the rows below, and sees no quote after a space."""
    if data.find(b'"', data.find(b"\n") + 1 if dialect.skip else 0) < 0 < data.find(b"\n"):
        return True
    codes = np.frombuffer(data.rstrip(b"\r\n"), np.uint8)
    lines, quotes = (np.count_nonzero(codes == ord(sign)) for sign in '\n"')
    whole = lines + 1 == dialect.skip + rows and quotes % 2 == 0
    return whole and f'{dialect.separator} "'.encode() not in data


def _records(body: str, file: TableFile, dialect: Dialect, private: bool) -> Iterator[str]:
    """The sound records. A quoted cell spans lines only if it closes at the end of a cell."""
    sep, width = dialect.separator, len(dialect.names)
    pad = "" if sep == " " else " *"
    # A cell is quoted over any lines, quoted within its line with text after it, or bare.
    quoted = rf'"(?:[^"]++|"")*+"{pad}(?=[{sep}\n])|"(?:[^"\n]++|"")*+"[^{sep}\n]*+'
    tight = rf'(?>{quoted}|(?!{pad}")[^{sep}\n]*+)'
    cell = re.compile(rf'(?:{pad}(?="))?({tight})[{sep}\n]')
    # Records without quotes, and those that Arrow reads as they are, need no splitting here.
    exact = rf"(?:{tight}[{sep}]){{{width - 1}}}{tight}\n"
    any_width = rf'(?:(?:{pad}(?="))?{tight}(?:[{sep}]|(?=\n)))+?\n'
    for match in re.finditer(rf'([^"\n]*+\n)|({exact})|({any_width})|.*\n', body):
        record, (unquoted, sound, other), cells = match[0], match.groups(), []
        if not (sound or (unquoted and unquoted.count(sep) == width - 1)):
            cells = cell.findall(unquoted or other or "")
            fits = len(cells) >= width and not "".join(cells[width:]).strip()
            record = sep.join(cells[:width]) + "\n" if fits else ""
        if record and len(record) < LONGEST_LINE and (private or not _hides_rows(record, dialect)):
            yield record
        elif not private and not _NOT_A_RECORD.fullmatch(match[0]):
            line = _lines_before(file) + dialect.skip + body.count("\n", 0, match.start()) + 1
            raise _too_long() if len(record) >= LONGEST_LINE else _broken(line, len(cells), width)


def _lines_before(file: TableFile) -> int:
    start = file.span[0] if file.span else 0
    with file.open() as stream:
        blocks = (stream.read(min(BLOCK, start - at)) for at in range(0, start, BLOCK))
        return sum(block.count(b"\n") for block in blocks)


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


def _check_length(file: TableFile, dialect: Dialect) -> None:
    """Count the lines, in little memory, of a file that is large enough to have too many."""
    columns, rows = len(dialect.names), -dialect.skip
    check_size(0, columns)
    if file.compression or file.size > most_rows(columns) * columns:
        with file.open_span() as stream:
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
