"""Where a table starts among the first rows of a text file or a sheet, and its columns' names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low

import pyarrow as pa

from seaglass import limits
from seaglass.errors import InputError
from seaglass.io.text import MISSING, PLACEHOLDERS, is_text, tidy, tidy_one
from seaglass.io.values import column_key

HEAD = 100  # rows that are searched for the header
UNNAMED = "unnamed"  # the columns of a table with no header are "unnamed 1", "unnamed 2", ...
INDEX = f"{UNNAMED} index"  # a first column that alone has no name

# A number, perhaps negative in brackets, or a time.
_VALUE = re.compile(r"([<>≤≥]=? ?)?[-+$€£]?[.,]?\d[-+\d\s.,:/'%eETZ]*|[$€£]?\([$€£]?\d[\d\s.,']*\)")
_NOTHING = {"", *MISSING, *PLACEHOLDERS}

Row = list[str]


@dataclass(frozen=True)
class Header:
    """A table's column names, and where its data begin."""

    names: list[str]
    """One for each column; empty where the file gives none."""
    start: int
    """The place of the first row of data."""


def find_header(head: Sequence[Row]) -> Header:
    """The fullest row of names above the data, past any title, notes, groups or units."""
    stripped = [list(map(str.strip, row)) for row in head]
    places = [place for place, row in enumerate(stripped) if any(row)]
    rows = [stripped[place] for place in places]
    if not rows:
        raise InputError("It is empty. Export the table again.")

    filled = [sum(map(bool, row)) for row in rows]
    usual = median_low([count for count in filled if count > 1] or filled)
    first = next(at for at, count in enumerate(filled) if count >= usual)
    rows.append([])  # so that each row has one below
    end = first if _is_record(rows[first], rows[first + 1]) else min(first + 2, len(filled))
    labelled = [at for at in range(end) if 2 * (filled[at] + (not rows[at][0])) > usual]
    if labelled:
        top = max(labelled, key=lambda at: _count_names(rows[at]))
        names, start = list(map(tidy_one, rows[top])), top + 1
    else:
        names, start = [f"{UNNAMED} {n + 1}" for n in range(len(rows[first]))], first

    while start < len(filled) and _continues_header(rows[start], rows[start + 1 : start + 6]):
        if filled[start] == 1 and rows[start][0] and filled[start - 1] > 1 and start > first + 1:
            names[0] = rows[start][0]  # pandas names the index below a header of several rows
        start += 1
    if start == len(filled):
        raise InputError("It has a header but no rows. Export the table again.")

    names = _trimmed(names)
    width = Counter(map(len, rows[start:-1])).most_common(1)[0][0]
    return Header(names + [""] * (width - len(names)), places[start])


def find_named_header(head: Iterable[Row], wanted: Sequence[str]) -> Header | None:
    """The first row that has most of the wanted names. No row below it has a say."""
    keys = set(map(column_key, wanted))
    for place, row in enumerate(head):
        names = [tidy_one(cell) for cell in row]
        if 2 * len(keys.intersection(map(column_key, names))) > len(keys):
            return Header(_trimmed(names), place + 1)
    return None


def selected(table: pa.Table, wanted: Sequence[str]) -> pa.Table:
    """Those of the wanted columns that the table names once, under the wanted names."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names := table.column_names):
        places.setdefault(column_key(name), []).append(place)
    found = {}
    for name in wanted:
        alike = places.get(column_key(name), [])
        if len(alike := [place for place in alike if names[place] == name] or alike) == 1:
            found[name] = alike[0]
    return table.select(list(found.values())).rename_columns(list(found))


def named(table: pa.Table) -> pa.Table:
    """The table with a name of its own for each column, and without the empty unnamed ones."""
    names = [re.sub(r"^Unnamed: \d+$", "", tidy_one(name)) for name in table.column_names]
    if names and not names[0]:
        names[0] = INDEX
    for place, (name, cells) in enumerate(zip(names, table.columns, strict=True)):
        if not name and (tidy(cells) if is_text(cells) else cells).drop_null():
            raise InputError(f"Column {place + 1} has values but no name. Name it, or remove it.")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"Several columns are named {twice[0]!r}. Give each its own name.")
    return table.rename_columns(names).select([place for place, name in enumerate(names) if name])


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is past the limits."""
    if columns > limits.FEATURES:
        raise InputError(
            f"It has {columns:,} columns, and the limit is {limits.FEATURES:,}. Keep those that "
            "you need; a series goes down the rows, with one row for each subject and time."
        )
    if rows > most_rows(columns):
        raise InputError(
            f"It has more than {most_rows(columns):,} rows, which with {columns:,} columns do not "
            f"fit in {limits.memory_in_words()}. Use a sample of the subjects, or a shorter "
            f"period. {limits.IN_PARTITIONS}"
        )


def most_rows(columns: int) -> int:
    """The limit on rows for a table of this width."""
    return min(limits.ROWS, limits.CELLS // max(columns, 1))


def _trimmed(names: Row) -> Row:
    return names[: max((place + 1 for place, name in enumerate(names) if name), default=0)]


def _is_record(row: Row, below: Row) -> bool:
    """Whether a row is data: it has values above values, and no name or blank corner."""
    pairs = zip(row, below or row, strict=False)
    alike = any(_VALUE.fullmatch(cell) and _VALUE.fullmatch(under) for cell, under in pairs)
    return alike and bool(row[0]) and not any(_words_over_values(row, [below]))


def _count_names(row: Row) -> int:
    """The different names in a row; a blank corner stands for the name of a saved index."""
    return len({cell for cell in row if cell and not _VALUE.fullmatch(cell)}) + (not row[0])


def _continues_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds units, another level of names or the columns' numbers."""
    if row == [f"({place + 1})" for place in range(len(row))]:
        return True
    if any(map(_VALUE.fullmatch, row)) or any(_shapes(row) & _shapes(other) for other in below):
        return False
    words = sum(cell.lower() not in _NOTHING for cell in row)
    return sum(_words_over_values(row, below)) >= min(words, 2)


def _shapes(row: Row) -> set[tuple[int, str]]:
    """The pattern of each cell with digits, by column. Records share some: P1 and P27, or dates."""
    patterns = (re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell)) for cell in row)
    return {(place, pattern) for place, pattern in enumerate(patterns) if "9" in pattern}


def _words_over_values(row: Row, below: Sequence[Row]) -> list[bool]:
    return [
        cell.lower() not in _NOTHING
        and not _VALUE.fullmatch(cell)
        and any(_VALUE.fullmatch(other[place]) for other in below if place < len(other))
        for place, cell in enumerate(row)
    ]
