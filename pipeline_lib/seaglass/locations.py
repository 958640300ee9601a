"""Paths and URLs, as users write them."""

import os

from upath import UPath


def resolved(location: str | os.PathLike[str] | UPath) -> UPath:
    """A location that means the same in any folder, and so on a worker."""
    return UPath(location).expanduser().resolve()
