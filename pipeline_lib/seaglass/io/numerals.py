"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, (2.5), TRUE."""

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.errors import InputError
from seaglass.io.text import Text, by_distinct, first_where, values_in, without


def _grammar(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{group}]\d{{3}})+|(?:[ '’]\d{{3}})+)"
    return rf"(?i)^[+-]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)$"


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def read_numbers(text: Text, decimal: str | None) -> Text:
    """Each cell alone as a number, or null.

    `decimal` decides 1,234 and 1.234, which fit either mark. Without it both are fractions.
    """
    if decimal != "comma" and (numbers := plain_numbers(text)) is not None:
        return numbers
    return by_distinct(text, lambda distinct: _numbers(values_in(distinct), decimal))


def plain_numbers(text: Text) -> Text | None:
    """The quick reading of a column in which every cell is as a program writes it, or None."""
    try:
        text[:100].cast(pa.float64())  # a cast that fails still goes through every cell
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def fits(values: Text) -> dict[str, Text]:
    """For each decimal mark, whether each tidy cell is a number with it."""
    bare = _bare(values)
    return {mark: pc.match_substring_regex(bare, grammar) for mark, grammar in _GRAMMARS.items()}


def check_settled(values: Text, name: object, marks: str) -> None:
    """Refuse a cell such as 1,234, with one of these marks, when nothing says what it means."""
    is_open = pc.match_substring_regex(_bare(values), rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
    if cell := first_where(values, is_open):
        raise InputError(
            f"Column {name!r} has numbers such as {cell!r}, whose mark may set off decimals or "
            "thousands. Set `decimal` to point or comma."
        )


def _numbers(values: Text, decimal: str | None) -> Text:
    for word, digit in (("true", "1"), ("false", "0")):
        values = pc.replace_substring_regex(values, f"(?i)^{word}$", digit)
    point, comma = fits(values).values()
    text = without(_bare(values), pc.invert(pc.or_(point, comma)))
    if decimal == "comma":
        as_comma = comma
    elif decimal == "point":
        as_comma = pc.invert(point)
    else:
        as_comma = pc.or_(pc.invert(point), pc.and_(comma, pc.match_substring(text, ",")))
    from_comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    digits = pc.replace_substring_regex(pc.if_else(as_comma, from_comma, text), r"^\+|[, '’]", "")
    return digits.cast(pa.float64())


def _bare(text: Text) -> Text:
    """Without a currency sign, and with ASCII's minus in front, for (2.5) and 2.5- too."""
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, r"^([+(-]?)[$€£¥] ?| ?[$€£¥](\)?)$", r"\1\2")
    # With no mark, 5- is as likely a grade or an age band.
    return pc.replace_substring_regex(text, r"^\((.+)\)$|^(.*[.,]\d+)-$", r"-\1\2")
