"""Excel and OpenDocument sheets, as tables of text."""

import datetime
from collections.abc import Sequence

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from seaglass.errors import InputError
from seaglass.io.header import HEAD, Header, Row, check_size, find_header, find_named_header
from seaglass.io.stored import TableFile
from seaglass.io.values import column_key
from seaglass.settings import ReadOptions


def read(file: TableFile, options: ReadOptions, private: Sequence[str] = ()) -> pa.Table:
    """`private` names columns of private data, whose header is the row that has them."""
    rows = _rows(file, options)
    header = find_named_header(rows[:HEAD], private) if private else find_header(rows[:HEAD])
    header = header or Header([], len(rows))
    records, places = rows[header.start :], range(len(header.names))
    check_size(len(records), len(places))
    columns = [pa.array([row[place] or None for row in records], pa.string()) for place in places]
    return pa.table(columns, header.names)


def _rows(file: TableFile, options: ReadOptions) -> list[Row]:
    try:
        with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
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
        raise InputError(f"Its sheets are {book.sheet_names}. Name one with `sheet`.")
    return filled[0]


def _as_text(cell: object, decimal_mark: str) -> str:
    """Cells in one column may differ in type, so all go the way of a text file's."""
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_mark)
    return str(cell)
