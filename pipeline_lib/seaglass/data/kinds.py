"""From a table of text to columns of numbers, flags and words."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.data import numerals
from seaglass.data.text import Text, any_of, by_distinct, first_where, values_in, without
from seaglass.data.words import words
from seaglass.errors import InputError

SAMPLE = 1_000  # rows that usually settle the decimal mark
EXACT = 2**53  # floats tell whole numbers apart below this
TOTALS = ("total", "totals", "grand total", "sum")


def typed(
    table: pa.Table, ids: Collection[str], decimal: str | None, semicolons: bool = False
) -> pa.Table:
    """Give each column the kind that all its cells fit. Some may have been parsed as floats."""
    table = _without_total(_without_blank_rows(table))
    decimal = decimal or _decimal_mark(table.drop_columns(list(ids)))
    # Semicolons usually go with a decimal comma, so there 1.234 is as open as 1,234.
    open_marks = "" if decimal else ",." if semicolons else ","

    def convert(name: str) -> Text:
        cells = table[name]
        if pa.types.is_floating(cells.type):
            return cells if cells.null_count or _has_fractions(cells) else _narrowed(cells)
        return _column(cells, name, name in ids, decimal, open_marks)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return pa.table(list(threads.map(convert, table.column_names)), table.column_names)


def _column(text: Text, name: str, is_id: bool, decimal: str | None, open_marks: str) -> Text:
    if "." not in open_marks and (plain := numerals.plain_numbers(text, decimal)) is not None:
        return _exact(plain, text, is_id)

    def read(distinct: pa.Array) -> pa.Array:
        values = values_in(distinct)
        if _only_numbers(values[:20], decimal) and _only_numbers(values, decimal):
            return _exact(
                _settled(values, name, decimal, "" if is_id else open_marks), values, is_id
            )
        flags = numerals.read_flags(values)
        return flags if flags.null_count == values.null_count else words(distinct, name, is_id)

    return by_distinct(text, read)


def _settled(values: Text, name: str, decimal: str | None, open_marks: str) -> Text:
    for mark in open_marks:
        if cell := first_where(values, numerals.is_open(values, mark)):
            raise InputError(
                f"Column {name!r} has numbers such as {cell!r}, where {mark!r} may set off "
                "decimals or thousands. Set --decimal to point or comma."
            )
    return numerals.read_numbers(values, decimal or "point")


def _only_numbers(values: Text, decimal: str | None) -> bool:
    return numerals.read_numbers(values, decimal or "point").null_count == values.null_count


def _exact(numbers: Text, text: Text, is_id: bool) -> Text:
    """Whole numbers as integers; text where numbers would merge names such as 007 and 7."""
    if _has_fractions(numbers):
        return text if is_id else numbers  # 1.1 and 1.10 are two ids
    if any_of(spelt_nan := pc.is_nan(numbers)):
        numbers, text = without(numbers, spelt_nan), without(text, spelt_nan)
    if any_of(pc.match_substring_regex(pc.unique(text.filter(pc.starts_with(text, "0"))), r"^0\d")):
        return text
    numbers = _narrowed(numbers)
    if pa.types.is_integer(numbers.type) or any_of(pc.match_substring_regex(text, r"[^\d-]")):
        return numbers
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text


def _has_fractions(numbers: Text) -> bool:
    return any(any_of(pc.greater(part, pc.floor(part))) for part in (numbers[:100], numbers))


def _narrowed(whole: Text) -> Text:
    """As integers, if there are some and floats held each one exactly."""
    return whole.cast(pa.int64()) if pc.all(pc.less(pc.abs(whole), float(EXACT))).as_py() else whole


def _decimal_mark(table: pa.Table) -> str | None:
    """The one mark that the table's numbers show, or None if they show none."""
    shown: dict[str, str] = {}
    for rows in (table[:SAMPLE], table[SAMPLE:]):
        for name in table.column_names:
            if shown.keys() == {"point"} and numerals.plain_numbers(rows[name], None) is not None:
                continue  # it could only show the point again
            for mark, cell in numerals.marks_shown(values_in(pc.unique(rows[name]))).items():
                shown.setdefault(mark, f"{cell!r} in column {name!r}")
        if shown:
            break
    if len(shown) > 1:
        raise InputError(
            f"The table has both decimal marks: {shown['point']} and {shown['comma']}. "
            "Write its numbers one way, or set --decimal to point or comma."
        )
    return next(iter(shown), None)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = pa.scalar(True)
    for cells in table.columns:
        is_float = pa.types.is_floating(cells.type)
        blank = pc.and_(
            blank, cells.is_null() if is_float else pc.ascii_is_space(cells).fill_null(True)
        )
        if not any_of(blank):
            return table
    return table.filter(pc.invert(blank))


def _without_total(table: pa.Table) -> pa.Table:
    """Drop a last row that starts with "Total" and has sums, unless that names earlier rows too."""
    last = {
        name: cell
        for row in table[-1:].to_pylist()
        for name, cell in row.items()
        if cell is not None
    }
    if len(last) < 2:
        return table
    (name, label), *sums = last.items()
    if str(label).strip(" :").lower() not in TOTALS or any_of(pc.equal(table[name][:-1], label)):
        return table
    values = values_in(pa.array([str(cell) for _, cell in sums]))
    return table[:-1] if numerals.read_numbers(values, None).null_count < len(values) else table
