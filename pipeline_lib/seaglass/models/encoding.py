"""A cohort's inputs as a module's arguments: without padding, and padded for `explain`."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from seaglass.data.sequences import row_numbers

POSITIONAL = ""  # the name of a module's only sequence, which is not passed by keyword


@dataclass(frozen=True)
class Argument:
    """One array that a module gets."""

    role: Literal["x", "static", "fixed"]
    """The argument of `seaglass.explain` that takes it."""
    name: str
    array: NDArray
    per_row: bool
    """Whether its first axis is the table's rows, and not its subjects."""

    @property
    def columns(self) -> NDArray:
        """The array with two axes."""
        return self.array.reshape(len(self.array), -1)


@dataclass(frozen=True)
class Encoding:
    """The arguments of a module for some subjects: those of `x`, then `static`, then `fixed`."""

    arguments: list[Argument]
    lengths: NDArray[np.int64]
    sources: Sequence[str]
    """The table's column behind each column of `x` and of `static`."""

    @classmethod
    def of_rows(
        cls, x: NDArray, lengths: NDArray, sources: Sequence[str], time: NDArray | None = None
    ) -> "Encoding":
        """For a module that takes one array, and perhaps each row's `time`, which is no player."""
        times = [] if time is None else [Argument("fixed", "time", time, per_row=True)]
        return cls([Argument("x", POSITIONAL, x, per_row=True), *times], lengths, sources)

    def players(self) -> Iterator[tuple[Argument, slice]]:
        """The arguments that hold players, each with its place among the columns of all."""
        start = 0
        for each in self.arguments:
            if each.role != "fixed":
                yield each, slice(start, start := start + each.columns.shape[1])

    def width(self, role: str) -> int:
        """The number of columns of the arguments that have this role."""
        return sum(each.columns.shape[1] for each in self.arguments if each.role == role)

    def matrix(self) -> NDArray:
        """(rows, columns): the players' inputs side by side, with static ones on every row."""
        first, *others = (self._by_row(each) for each, _ in self.players())
        return np.hstack([first, *others]) if others else first

    def take(self, subjects: ArrayLike) -> "Encoding":
        """The inputs of the subjects at these positions."""
        chosen = np.asarray(subjects)
        rows = row_numbers(self._starts[chosen], self.lengths[chosen])
        arguments = [
            replace(a, array=a.array[rows if a.per_row else chosen]) for a in self.arguments
        ]
        return Encoding(arguments, self.lengths[chosen], self.sources)

    def padded(self, steps: int | None, channels_first: bool) -> dict[str, Any]:
        """The arguments of `seaglass.explain`, with zeros up to `steps` or the longest subject."""
        valid = np.arange(steps or self.lengths.max()) < self.lengths[:, None]
        roles: dict[str, dict[str, NDArray]] = {"x": {}, "static": {}, "fixed": {}}
        for each in self.arguments:
            array = each.array
            if each.per_row:
                array = np.zeros(valid.shape + array.shape[1:], array.dtype)
                array[valid] = each.array
                array = np.moveaxis(array, 1, -1) if channels_first else array
            roles[each.role][each.name] = array
        x = roles["x"].get(POSITIONAL, roles["x"])
        cut = [each.name for each in self.arguments if each.role == "fixed" and each.per_row]
        shapes = {"lengths": self.lengths, "along_steps": cut, "channels_first": channels_first}
        return {**roles, "x": x, **shapes}

    def hash(self) -> str:
        """Changes with any input."""
        found = hashlib.sha256()
        for each in self.arguments:
            found.update(each.name.encode())
            found.update(np.ascontiguousarray(each.array).view(np.uint8).data)
        return found.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """A row for each of the table's. A column's name says what it is, in JSON."""
        frames, sources = [], iter(self.sources)
        for each in self.arguments:
            described = [each.role, each.name, each.per_row, each.array.shape[1:]]
            rows = self._by_row(each)
            names = [json.dumps([*described, i, next(sources, None)]) for i in range(rows.shape[1])]
            frames.append(pd.DataFrame(rows, columns=names))
        return pd.concat(frames, axis="columns")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, lengths: NDArray) -> "Encoding":
        """The inverse of `to_frame`."""
        arguments, described = [], [json.loads(name) for name in frame.columns]
        for start, (role, name, per_row, shape, column, _) in enumerate(described):
            if column == 0:
                rows = frame.iloc[:, start : start + prod(shape)].to_numpy()
                rows = rows if per_row else rows[np.cumsum(lengths) - 1]
                arguments.append(Argument(role, name, rows.reshape(-1, *shape), per_row))
        return cls(arguments, lengths, [source for *_, source in described if source is not None])

    @property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths) - self.lengths

    def _by_row(self, argument: Argument) -> NDArray:
        columns = argument.columns
        return columns if argument.per_row else columns.repeat(self.lengths, axis=0)
