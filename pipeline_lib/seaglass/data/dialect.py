"""How a text file is written, as its first lines show."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from typing import IO

from seaglass import limits
from seaglass.data.header import (
    HEAD,
    check_size,
    find_header,
    find_named_header,
    ids_among,
)
from seaglass.data.numerals import OPEN
from seaglass.data.stored import Stored
from seaglass.data.text import NULLS
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

SEPARATORS = ",;\t|"
LONGEST_LINE = 1 << 20  # characters
SIGNS = {"point": ".", "comma": ","}

Sample = dict[int, tuple[str, ...]]  # the first cells of some columns, by place

_PLAIN = {
    mark: re.compile(rf"-?(0|[1-9]\d{{0,14}})([{sign}]\d+)?([eE][-+]?\d+)?")
    for mark, sign in SIGNS.items()
}


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    skip: int = 0
    """The lines above the first row of data."""
    encoding: str = "utf-8"
    decimal: str | None = None
    floats: tuple[int, ...] = ()
    """The columns that can probably be parsed as floats straight away."""
    breaks: bool = False
    """Whether a quoted cell may hold a line break."""

    @property
    def cautious(self) -> "Dialect":
        """For a file whose later rows are unlike its first."""
        return replace(self, floats=(), breaks=True)


def find_dialect(file: Stored, options: ReadOptions, ids: Sequence[str]) -> Dialect:
    with lines_of(file, options, strict=True) as lines:
        head = list(islice(lines, HEAD))
    separator = _separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, lines_above = [], [0]
    for row in reader:
        rows.append(row)
        lines_above.append(reader.line_num)
    check_size(0, max(map(len, rows), default=0))
    header = find_header(rows)

    id_columns = ids_among(header.names, ids)
    columns = zip(header.names, zip_longest(*rows[header.start :], fillvalue=""), strict=False)
    sample = {place: cells for place, (name, cells) in enumerate(columns) if name not in id_columns}
    marks = (
        [options.decimal] if options.decimal else [mark for mark in SIGNS if _shows(mark, sample)]
    )
    decimal = marks[0] if len(marks) == 1 else None
    return Dialect(
        separator,
        header.names,
        lines_above[header.start],
        options.encoding,
        decimal,
        floats=_likely_floats(decimal, sample) if decimal else (),
        breaks='"' in "".join(head),
    )


def find_named_dialect(lines: Iterator[str], wanted: Sequence[str]) -> Dialect:
    """From the header line alone, leaving `lines` just below it."""
    for line in islice(lines, HEAD):
        start = [line[: csv.field_size_limit()]]  # the csv module fails on a longer cell
        for separator in SEPARATORS + " ":
            rows = list(csv.reader(start, delimiter=separator, skipinitialspace=True))
            if header := find_named_header(rows, wanted):
                return Dialect(separator, header.names)
    return Dialect(",", [])


@contextmanager
def lines_of(file: Stored, options: ReadOptions, strict: bool) -> Iterator[Iterator[str]]:
    """The file's lines. Unless `strict`, overlong ones are left out, and bad bytes escaped."""
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding

    def bounded(text: IO[str]) -> Iterator[str]:
        for line in iter(partial(text.readline, LONGEST_LINE), ""):
            if len(line) < LONGEST_LINE:
                yield line
            elif strict:
                raise InputError(
                    f"It has a line of over {LONGEST_LINE:,} characters. A table has a line for "
                    f"each row, and at most {limits.FEATURES:,} columns."
                )
            else:
                while line and not line.endswith("\n"):
                    line = text.readline(LONGEST_LINE)

    with file.open() as stream:
        yield bounded(
            io.TextIOWrapper(stream, encoding, "strict" if strict else "backslashreplace")
        )


def _separator(head: list[str]) -> str:
    sample = "".join(line[:400].rstrip("\n") + "\n" for line in head[:40] if line.strip())
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) < 2:
        return present[0] if present else " "
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=sample.count)


def _shows(mark: str, sample: Sample) -> bool:
    """Whether a column of plain numbers has a fraction that only this decimal mark fits."""
    sign = SIGNS[mark]
    cells = (cell for cells in sample.values() if _are_plain(mark, cells) for cell in cells)
    return any(sign in cell and not re.match(OPEN[sign], cell) for cell in cells)


def _likely_floats(mark: str, sample: Sample) -> tuple[int, ...]:
    """Columns with fractions or gaps. Other numbers may be ids, whose spelling matters."""
    return tuple(
        place
        for place, cells in sample.items()
        if _are_plain(mark, cells) and any(SIGNS[mark] in cell or cell in NULLS for cell in cells)
    )


def _are_plain(mark: str, cells: Sequence[str]) -> bool:
    return all(map(_PLAIN[mark].fullmatch, set(cells) - NULLS))
