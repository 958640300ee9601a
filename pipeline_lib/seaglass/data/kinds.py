"""From a table of text to columns of numbers, flags and words."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.data import numerals
from seaglass.data.text import (
    MISSING,
    Text,
    by_distinct,
    first_where,
    is_among,
    tidy,
    values_in,
    without,
)
from seaglass.errors import InputError

SAMPLE = 1_000  # rows that usually settle the decimal mark
EXACT = 2**53  # floats tell whole numbers apart below this
TOTALS = ["total", "totals", "grand total", "sum"]


def typed(
    table: pa.Table, ids: Collection[str], decimal: str | None, semicolons: bool = False
) -> pa.Table:
    """Give each column the kind that all its cells fit. `ids` are columns that hold names."""
    table = _without_total(_without_blank_rows(table))
    decimal = decimal or _decimal_mark(table.drop_columns(list(ids)))
    # Semicolons usually go with a decimal comma, so there 1.234 is as open as 1,234.
    open_marks = "" if decimal else ",." if semicolons else ","

    def convert(name: str) -> Text:
        return _column(table[name], name, name in ids, decimal, open_marks)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return pa.table(list(threads.map(convert, table.column_names)), table.column_names)


def words(distinct: pa.Array, is_id: bool) -> pa.Array:
    """Tidy text, with null for the spellings of a missing value that cannot be meant as words."""
    text = tidy(distinct)
    missing = is_among(text, MISSING)
    others = text.filter(pc.invert(missing)).drop_null()
    # NA is a bank among tickers, and Namibia among countries.
    if is_id or (len(others) > 2 and pc.all(pc.equal(others, pc.utf8_upper(others))).as_py()):
        missing = pc.and_not(missing, pc.match_substring_regex(text, "^[A-Z]+$"))
    return without(text, missing)


def _column(text: Text, name: str, is_id: bool, decimal: str | None, open_marks: str) -> Text:
    if "." not in open_marks and (plain := numerals.plain_numbers(text, decimal)) is not None:
        return _exact(plain, text, is_id)

    def read(distinct: pa.Array) -> pa.Array:
        values = values_in(distinct)
        if not _only_numbers(values[:100], decimal):
            flags = numerals.read_flags(values)
            return flags if flags.null_count == values.null_count else words(distinct, is_id)
        if not _only_numbers(values, decimal):
            return words(distinct, is_id)
        return _exact(_settled(values, name, decimal, "" if is_id else open_marks), values, is_id)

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
    numbers = without(numbers, pc.is_nan(numbers)) if _any(pc.is_nan(numbers)) else numbers
    if _any(pc.not_equal(numbers, pc.trunc(numbers))):
        return text if is_id else numbers  # 1.1 and 1.10 are two ids
    if numbers.null_count == len(numbers):
        return numbers
    distinct = pc.unique(text)
    if _any(pc.match_substring_regex(distinct, r"^0\d")):
        return text
    if not _any(pc.greater_equal(pc.abs(numbers), float(EXACT))):
        return numbers.cast(pa.int64())
    if _any(pc.match_substring_regex(distinct, r"[^\d-]")):
        return numbers
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text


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
    for text in table.columns:
        blank = pc.and_(blank, pc.utf8_is_space(text).fill_null(True))
        if not _any(blank):
            return table
    return table.filter(pc.invert(blank))


def _without_total(table: pa.Table) -> pa.Table:
    """Drop a last row that starts with "Total" and has sums, unless that names earlier rows too."""
    cells = [(text, text[-1].as_py()) for text in table.columns if len(text) and text[-1].is_valid]
    if len(cells) < 2 or cells[0][1].strip(" :").lower() not in TOTALS:
        return table
    (labels, label), sums = cells[0], values_in(pa.array([cell for _, cell in cells[1:]]))
    is_sum = any(_only_numbers(sums, mark) for mark in ("point", "comma"))
    return table[:-1] if is_sum and not _any(pc.equal(labels[:-1], label)) else table


def _any(holds: Text) -> bool:
    return pc.any(holds, min_count=0).as_py()
