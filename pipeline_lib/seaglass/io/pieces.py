"""Cutting a table's files into pieces that can be read apart."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise

from seaglass.io import delimited, parquet
from seaglass.io.parts import DAMAGED
from seaglass.io.stored import TableFile
from seaglass.settings import ReadOptions

Piece = list[TableFile]
CELL_BYTES = 4  # of text, with its separator
PACKING = 5  # how much smaller compression makes text


def cells_in(file: TableFile) -> int:
    """About how many cells it has, from its footer or its size."""
    if file.format == "parquet":
        with suppress(*DAMAGED):  # reading it will show that
            rows, columns = parquet.shape(file)
            return rows * len(columns)
    return file.size * (PACKING if file.compression else 1) // CELL_BYTES


def cut(files: list[TableFile], cells: int, options: ReadOptions, text: bool = True) -> list[Piece]:
    """Pieces of about so many cells, in the table's order. A large `text` file is cut too."""
    pieces: list[Piece] = [[]]
    room = cells
    for file in files:
        size = cells_in(file)
        count = max(round(size / cells), 1)
        spans = list(_spans(file, count, options)) if text or file.format == "parquet" else [file]
        for span in spans:
            if pieces[-1] and room < size / len(spans) / 2:
                pieces.append([])
                room = cells
            pieces[-1].append(span)
            room -= size // len(spans)
    return pieces


def _spans(file: TableFile, count: int, options: ReadOptions) -> Iterator[TableFile]:
    if count > 1 and file.format == "parquet":
        rows = parquet.shape(file)[0]
        ends = [rows * n // count for n in range(count + 1)]
    elif count > 1 and file.format == "text" and not file.compression:
        dialect = delimited.find_dialect(file, options)
        places = (_record_start(file, file.size * n // count, dialect) for n in range(1, count))
        ends = sorted({0, *filter(None, places), file.size})
    else:
        yield file
        return
    yield from (replace(file, span=span) for span in pairwise(ends))


def _record_start(file: TableFile, near: int, dialect: delimited.Dialect) -> int | None:
    """A place between two lines that are whole records, and so not inside a quoted cell."""

    def is_record(line: bytes) -> bool:
        if line.count(b'"') % 2 or b"\0" in line:  # UTF-16 cannot be cut at a newline's byte
            return False
        with suppress(csv.Error):
            cells = next(csv.reader([line.decode("latin-1")], delimiter=dialect.separator), [])
            return len(cells) == len(dialect.names)
        return False

    with file.open() as stream:
        stream.seek(near)
        place = near + len(stream.readline(delimited.LONGEST_LINE))
        for before, after in pairwise(islice(stream, 1_000)):
            place += len(before)
            if is_record(before) and is_record(after):
                return place
    return None
