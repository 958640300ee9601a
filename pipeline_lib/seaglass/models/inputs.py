"""What a model's module gets for a table: as a user's `prepare` states it, and once checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Inputs:
    """What the `prepare` of an `OwnModel` returns."""

    values: Any
    """(rows, inputs): one row for each row of the table, in its order."""
    sources: Sequence[str]
    """The table's column behind each input. Inputs of one column are one player."""


@dataclass(frozen=True)
class Encoding:
    """A cohort's inputs."""

    values: NDArray
    sources: list[str]
