"""Excel and OpenDocument sheets, as tables of text."""

import datetime
from collections.abc import Sequence
from typing import IO

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from seaglass.data.cells import column_key
from seaglass.data.header import (
    HEAD,
    Header,
    Row,
    check_size,
    find_header,
    find_named_header,
    places_of,
)
from seaglass.errors import InputError
from seaglass.settings import ReadOptions


def read_sheet(stream: IO[bytes], options: ReadOptions, wanted: Sequence[str] | None) -> pa.Table:
    """The whole sheet or, for private data, just the wanted columns."""
    rows = _rows(stream, options)
    if wanted is None:
        header = find_header(rows[:HEAD])
        places: Sequence[int] = range(len(header.names))
    else:
        header = find_named_header(rows[:HEAD], wanted) or Header([], 0)
        places = places_of(header.names, wanted)
    check_size(len(rows), len(places))
    records = rows[header.start :]
    columns = [pa.array([row[place] or None for row in records], pa.string()) for place in places]
    return pa.table(columns, [header.names[place] for place in places])


def _rows(stream: IO[bytes], options: ReadOptions) -> list[Row]:
    try:
        with CalamineWorkbook.from_filelike(stream) as book:
            cells = _sheet(book, options.sheet).to_python()
    except CalamineError as error:
        raise OSError(error) from error
    mark = "," if options.decimal == "comma" else "."
    return [[_as_text(cell, mark) for cell in row] for row in cells]


def _sheet(book: CalamineWorkbook, chosen: str | None) -> CalamineSheet:
    """The one chosen, or the only visible one with anything in it."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if chosen is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if column_key(sheet.name) == column_key(chosen)]
    loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    filled = [sheet for sheet in loaded if sheet.height] or loaded[:1]
    if len(filled) != 1:
        raise InputError(f"Its sheets are {book.sheet_names}. Name one with --sheet.")
    return filled[0]


def _as_text(cell: object, decimal_mark: str) -> str:
    """Cells in one column may differ in type, so all go the way of a text file's."""
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_mark)
    return str(cell)
