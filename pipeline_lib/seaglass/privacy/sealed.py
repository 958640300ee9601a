"""Errors and warnings may quote the data, and their text reaches servers, logs and notebooks."""

import functools
import os
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from seaglass.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")


def sealed(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that handles private data. In a task, it goes under `@task`.

    Only Seaglass's own InputError keeps its text. Other errors keep their kind and place.
    """

    @functools.wraps(function)
    def quietly(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            with warnings.catch_warnings(action="ignore"):
                return function(*args, **kwargs)
        except Exception as error:
            harmless = _without_text(error)
        raise harmless  # here, so that the first error does not travel as its context

    return quietly


def _without_text(error: Exception) -> Exception:
    if isinstance(error, InputError):
        return InputError(str(error))
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, os.strerror(error.errno))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return RuntimeError(
        f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}. "
        "Its text is withheld, because it may quote private data."
    )
