"""The error for anything that the user can put right."""

from collections.abc import Callable

from pydantic import ValidationError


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
