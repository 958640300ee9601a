"""What a plain table's text shows: its decimal mark, and each column's kind."""

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.errors import InputError
from seaglass.io.numerals import check_settled, fits, plain_numbers, read_numbers
from seaglass.io.text import (
    MISSING,
    Text,
    all_match,
    any_of,
    by_distinct,
    first_where,
    is_among,
    is_text,
    names_in,
    tidy,
    values_in,
    without,
)

SAMPLE = 1_000  # rows that usually settle the decimal mark
EXACT = 2**53  # floats tell whole numbers apart below this
TOTALS = ["total", "totals", "grand total", "total:"]


def decimal_mark(table: pa.Table) -> str | None:
    """The one mark that the table's columns of numbers show, or None if they show none."""
    shown: dict[str, str] = {}
    for rows in (table[:SAMPLE], table[SAMPLE:]):
        for name, text in zip(table.column_names, rows.columns, strict=True):
            if "point" in shown and plain_numbers(text) is not None:
                continue  # it could only show the point again
            values = values_in(pc.unique(text)).drop_null()
            point, comma = fits(values).values()
            if 2 * pc.or_(point, comma).true_count > len(values):
                only = {"point": pc.and_not(point, comma), "comma": pc.and_not(comma, point)}
                cells = {mark: first_where(values, holds) for mark, holds in only.items()}
                shown = {
                    m: f"{cell!r} in column {name!r}" for m, cell in cells.items() if cell
                } | shown
        if shown:
            break
    if len(shown) > 1:
        raise InputError(
            f"The table has both decimal marks: {shown['point']} and {shown['comma']}. "
            "Write its numbers one way, or set `decimal` to point or comma."
        )
    return next(iter(shown), None)


def typed(text: Text, name: str, decimal: str | None, semicolons: bool) -> Text:
    """A column as the kind that all its cells fit: numbers, flags or words."""
    # Semicolons usually go with a decimal comma, so there 1.234 is as open as 1,234.
    open_marks = "" if decimal else ",." if semicolons else ","
    if decimal != "comma" and "." not in open_marks and (plain := plain_numbers(text)) is not None:
        return _exact(plain, text)

    def read(distinct: pa.Array) -> pa.Array:
        values = values_in(distinct)
        if all_match(values, "(?i)true|false"):
            return read_numbers(values, decimal).cast(pa.bool_())
        if any(fits(part)[decimal or "point"].false_count for part in (values[:20], values)):
            return words_in(distinct)
        if open_marks:
            check_settled(values, name, open_marks)
        return _exact(read_numbers(values, decimal), values)

    return by_distinct(text, read)


def words_in(distinct: pa.Array) -> pa.Array:
    """Tidy text, with null for the spellings of a missing value that cannot be meant as words."""
    text = tidy(distinct)
    words = without(text, is_among(text, MISSING))
    others = words.drop_null()
    # NA is a bank among tickers, and Namibia among countries.
    return names_in(text) if len(others) > 2 and others.equals(pc.utf8_upper(others)) else words


def codes_in(distinct: pa.Array) -> pa.Array:
    """`words_in` for a category, whose codes may be numbers: among those "-" is missing too."""
    values = values_in(distinct)
    return values if all_match(values, r"[-+]?[\d.,]+|(?i)true|false") else words_in(distinct)


def ids_in(distinct: pa.Array, name: str, typed: bool) -> pa.Array:
    """Ids as they are written, or as integers if they all are plain ones and `typed` is set."""
    values = values_in(distinct)
    for ending in ("", r"\.0", ",0") if typed else ():
        if all_match(values, rf"(0|-?[1-9]\d{{0,18}}){ending}"):
            return _integers(pc.replace_substring_regex(values, "[.,]0$", ""))
    ids = names_in(distinct)
    check_spellings(pc.unique(ids.drop_null()), name)
    return ids


def without_non_records(table: pa.Table) -> pa.Table:
    """Without blank rows, and without a last row of sums that starts with "Total"."""
    blank = pa.scalar(True)
    for cells in table.columns:
        empty = pc.match_substring_regex(cells, r"^\s*$") if is_text(cells) else cells.is_null()
        if not any_of(blank := pc.and_(blank, empty.fill_null(True))):
            break
    else:
        table = table.filter(pc.invert(blank))
    last = {
        k: str(v) for row in table[-1:].to_pylist() for k, v in row.items() if v not in (None, "")
    }
    if len(last) < 2:
        return table
    (name, label), *sums = last.items()
    if label.strip().lower() not in TOTALS or any_of(pc.equal(table[name][:-1], label)):
        return table
    cells = pa.array([cell for _, cell in sums])
    numbers = read_numbers(cells, None)
    dated = any_of(pc.match_substring_regex(cells.filter(numbers.is_null()), r"\d\D+\d+\D+\d"))
    return table if dated or numbers.null_count == len(numbers) else table[:-1]


def narrowed(floats: Text) -> Text:
    """As integers, if they are whole and have no gap."""
    exact = not floats.null_count and not _has_fractions(floats)
    return floats.cast(pa.int64()) if exact and pc.max(pc.abs(floats)).as_py() < EXACT else floats


def _has_fractions(numbers: Text) -> bool:
    return any(any_of(pc.greater(part, pc.floor(part))) for part in (numbers[:100], numbers))


def _exact(numbers: Text, text: Text) -> Text:
    """Whole numbers as integers; text where numbers would merge names such as 007 and 7."""
    if _has_fractions(numbers):
        return numbers
    if any_of(spelt_nan := pc.is_nan(numbers)):
        numbers, text = without(numbers, spelt_nan), without(text, spelt_nan)
    if any_of(pc.match_substring_regex(pc.unique(text.filter(pc.starts_with(text, "0"))), r"^0\d")):
        return text
    if pc.all(pc.less(pc.abs(numbers), float(EXACT))).as_py():
        return numbers.cast(pa.int64())
    return _integers(text) if all_match(text, r"-?\d+") else numbers


def _integers(digits: Text) -> Text:
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:  # too long
        return digits


def check_spellings(ids: pa.Array, name: str) -> None:
    """A slip such as amzn or "AMZN." would split one subject in two."""
    keys = pc.utf8_rtrim(ids, ".")
    styles = (pc.utf8_is_upper, pc.utf8_is_lower, pc.utf8_is_title)
    # Where most ids are in one style, letter case is not what tells them apart.
    if any(3 * style(ids).true_count >= 2 * len(ids) for style in styles):
        keys = pc.utf8_lower(keys)
    counts = pc.value_counts(keys)
    if twice := counts.field("values").filter(pc.greater(counts.field("counts"), 1)):
        one, other = ids.filter(pc.equal(keys, twice[0]))[:2].to_pylist()
        raise InputError(
            f"Column {name!r} has both {one!r} and {other!r}. "
            "Spell them one way or, if they are not the same, rename one."
        )
