"""The error for anything that the user can put right, and how it names settings.

A message names a setting as Python does, in backticks: `date_order`, or `task='regression'`. The
command line and the forms pass it through `respelt`, for their own spelling.
"""

import re
from collections.abc import Callable, Mapping

from pydantic import ValidationError

_SETTING = re.compile(r"""`(\w+)(?:=['"]?([\w.-]+)['"]?)?`""")


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2."""


class Withheld(InputError):
    """Bad input whose description may hold private data, so that only the terminal gets it."""

    detail = ""


def describe(error: Exception, name: Callable[[str], str] = str) -> str:
    """An error on one line. For refused settings, each one's `name` and what it must be."""
    if not isinstance(error, ValidationError):
        return str(error)
    return " ".join(
        "".join(f"{name(str(field))}: " for field in fault["loc"][:1])
        + f"{fault['msg'].removeprefix('Value error, ').rstrip('.')}."
        for fault in error.errors()
    )


def respelt(message: str, spellings: Mapping[str, str], between: str = " ") -> str:
    """The message with these settings spelt as given, and `between` before a value."""

    def spell(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name not in spellings:
            return found[0]
        return spellings[name] + (f"{between}{value}" if value else "")

    return _SETTING.sub(spell, message)
