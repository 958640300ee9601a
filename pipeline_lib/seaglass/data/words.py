"""Columns of words: categories and ids."""

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.data.text import MISSING, is_among, tidy, without
from seaglass.errors import InputError


def words(distinct: pa.Array, name: str, is_id: bool) -> pa.Array:
    """Tidy text, with null for the spellings of a missing value that cannot be meant as words."""
    text = tidy(distinct)
    missing = is_among(text, MISSING)
    others = text.filter(pc.invert(missing)).drop_null()
    # NA is a bank among tickers, and Namibia among countries.
    if is_id or (len(others) > 2 and pc.all(pc.equal(others, pc.utf8_upper(others))).as_py()):
        missing = pc.and_not(missing, pc.match_substring_regex(text, "^[A-Z]+$"))
    if is_id:
        _check_spellings(pc.unique(others), name)
    return without(text, missing)


def _check_spellings(ids: pa.Array, name: str) -> None:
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
