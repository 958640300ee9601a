"""Columns of text, in Arrow: tidying them, and the ways of writing that a value is missing."""

import unicodedata
from collections.abc import Callable
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Text: TypeAlias = pa.Array | pa.ChunkedArray

# In lower case. Among numbers and dates both kinds mean missing; among words, only the first.
MISSING = ["na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "<na>", "\\n"]
MISSING += ["#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"]
PLACEHOLDERS = ["none", "nil", "missing", "unknown", "nd", "n/d", "-", "--", "–", "—", ".", "?"]

_PADDING = "".join(map(chr, range(ord(" ") + 1)))
_PLAIN = str.maketrans("\xa0\u2009\u202f\u3000", "    ", "\u200b\u200e\u200f\ufeff")
_PLAIN |= {wide: wide - 0xFEE0 for wide in range(ord("！"), ord("～") + 1)}


def tidy_one(text: str) -> str:
    """One spelling for texts that look the same: unpadded, narrow, with composed accents."""
    return unicodedata.normalize("NFC", text.translate(_PLAIN)).strip(_PADDING)


def tidy(text: Text) -> Text:
    """`tidy_one` for each cell, with null for the empty ones."""
    if any_of(pc.invert(pc.string_is_ascii(text))):
        stored = text.cast(pa.large_binary()).to_pylist()  # Parquet's bytes may not be UTF-8
        cells = [
            None if cell is None else tidy_one(cell.decode(errors="backslashreplace"))
            for cell in stored
        ]
        text = pa.array(cells, text.type)
    text = pc.ascii_trim(text, _PADDING)
    return without(text, pc.equal(text, ""))


def by_distinct(text: Text, read: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Read each distinct text once."""
    coded = one_array(text).dictionary_encode()
    return read(coded.dictionary).take(coded.indices)


def one_array(text: Text) -> pa.Array:
    """The cells in a single chunk, of any size."""
    return pa.chunked_array(text.cast(pa.large_string())).combine_chunks()


def text_of(cells: pd.Series) -> Text:
    """A pandas column of any type as text."""
    return pa.array(cells.astype("str"), pa.large_string())


def is_text(cells: Text | pa.Field) -> bool:
    """Whether a column holds strings."""
    return cells.type in (pa.string(), pa.large_string())


def any_of(holds: Text) -> bool:
    """Whether any cell is true. Nulls are not."""
    return pc.any(holds, min_count=0).as_py()


def without(cells: Text, unwanted: Text) -> Text:
    """The cells, with null in place of the unwanted ones."""
    return pc.if_else(unwanted, pa.scalar(None, cells.type), cells)


def is_among(text: Text, spellings: list[str]) -> Text:
    """Whether each cell, in lower case, is one of these."""
    return pc.is_in(pc.ascii_lower(text), pa.array(spellings, text.type))


def all_match(text: Text, pattern: str) -> bool:
    """Whether there are cells, and all those that are not null are like the pattern."""
    parts = (text[:20].drop_null(), text)  # most columns fail within a few cells
    holds = (
        pc.all(pc.match_substring_regex(part, f"^({pattern})$"), min_count=0) for part in parts
    )
    return text.null_count < len(text) and all(each.as_py() for each in holds)


def names_in(text: Text) -> Text:
    """The tidied cells of a column of ids. NA and NULL may be tickers, but n/a is missing."""
    text = tidy(text)
    missing = pc.and_not(is_among(text, MISSING), pc.match_substring_regex(text, "^[A-Z]+$"))
    return without(text, missing)


def values_in(text: Text) -> Text:
    """The tidied cells of a column of numbers or dates, with null for the missing ones."""
    text = tidy(text)
    return without(text, is_among(text, MISSING + PLACEHOLDERS))


def first_where(text: Text, holds: Text) -> str | None:
    """The first cell for which the condition holds, to quote in a message."""
    found = text.filter(holds).drop_null()
    return found[0].as_py() if len(found) else None
