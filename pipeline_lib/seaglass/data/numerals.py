"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, TRUE."""

import pyarrow as pa
import pyarrow.compute as pc

from seaglass.data.text import Text, first_where, is_among, without

# 1,234 and 1.234 are a fraction under one decimal mark, and thousands under the other.
OPEN = {mark: rf"^([+-]?[1-9]\d{{0,2}})[{mark}](\d{{3}})$" for mark in ",."}


def _grammar(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{group}]\d{{3}})+|(?:[ '’]\d{{3}})+)"
    return rf"(?i)^[+-]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)$"


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def plain_numbers(text: Text, decimal: str | None) -> Text | None:
    """The quick reading of a column in which every cell is as a program writes it, or None."""
    if decimal == "comma":
        return None
    try:
        text[:100].cast(pa.float64())  # a cast that fails still goes through every cell
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def read_numbers(text: Text, decimal: str | None) -> Text:
    """Each tidy cell as a number, or null. With no mark given, 1,5 and 1.234 fit and 1,234 not."""
    if (numbers := plain_numbers(text, decimal)) is not None:
        return numbers
    text = _bare(text)
    point, comma = _fits(text).values()
    if decimal is None:
        as_comma = pc.and_not(comma, point)
        fits = pc.and_not(pc.or_(point, comma), is_open(text, ","))
    else:
        as_comma, fits = pa.scalar(decimal == "comma"), comma if decimal == "comma" else point
    text = without(text, pc.invert(fits))
    from_comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    digits = pc.replace_substring_regex(pc.if_else(as_comma, from_comma, text), r"^\+|[, '’]", "")
    return digits.cast(pa.float64())


def read_flags(text: Text) -> Text:
    """True and false, in any letter case; null for anything else."""
    return without(is_among(text, ["true"]), pc.invert(is_among(text, ["true", "false"])))


def is_open(text: Text, mark: str) -> Text:
    """Whether each cell is like 1,234 (or 1.234), which reads two ways."""
    return pc.match_substring_regex(_bare(text), OPEN[mark])


def marks_shown(text: Text) -> dict[str, str]:
    """The decimal marks that a column of numbers shows, each with a cell that needs it."""
    point, comma = _fits(_bare(text)).values()
    if 2 * pc.sum(pc.or_(point, comma), min_count=0).as_py() <= len(text) - text.null_count:
        return {}
    only = {"point": pc.and_not(point, comma), "comma": pc.and_not(comma, point)}
    return {mark: cell for mark, holds in only.items() if (cell := first_where(text, holds))}


def _fits(text: Text) -> dict[str, Text]:
    return {mark: pc.match_substring_regex(text, grammar) for mark, grammar in _GRAMMARS.items()}


def _bare(text: Text) -> Text:
    """Without a currency sign, and with ASCII's minus."""
    text = pc.replace_substring(text, "−", "-")
    return pc.replace_substring_regex(text, r"^([+-]?)[$€£¥] ?| ?[$€£¥]$", r"\1")
