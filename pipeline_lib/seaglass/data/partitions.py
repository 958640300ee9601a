"""A table in partitions that each hold whole subjects, and work that is done on each of them.

A table in memory is one partition. The flows give a large one's partitions to Dask workers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.sequences import Rows
from seaglass.errors import InputError

T = TypeVar("T")
U = TypeVar("U")

Doubts = dict[str, str]
_doubts: ContextVar[Doubts] = ContextVar("doubts")


class Partitioned(ABC, Generic[T]):
    """Each partition is a T: a frame at first, and then whatever `then` has made of it."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, summarise: Callable[[T], U]) -> list[U]:
        """A result from each partition. They come to this process, so they should be small."""

    @abstractmethod
    def then(self, step: Callable[[T], U]) -> "Partitioned[U]":
        """Each partition after this step, which may be taken again whenever it is needed."""

    @abstractmethod
    def beside(self, values: Sequence[U]) -> "Partitioned[tuple[T, U]]":
        """Each partition, paired with its own one of the values."""

    @abstractmethod
    def take(self, places: Sequence[int]) -> "Partitioned[T]":
        """The partitions at these places."""

    @abstractmethod
    def kept_with(
        self: "Partitioned[tuple[pd.DataFrame, U]]",
    ) -> "tuple[Partitioned[pd.DataFrame], list[U]]":
        """The frames, whose steps so far are not taken again, and what came with each."""

    @abstractmethod
    def together(self: "Partitioned[pd.DataFrame]") -> "Partitioned[Iterator[pd.DataFrame]]":
        """One partition, which gives all the frames in turn."""

    @abstractmethod
    def stacked(self: "Partitioned[tuple[NDArray, U]]") -> tuple[Rows, list[U]]:
        """The rows of each partition's matrix, end to end, and what came with each."""

    def kept(self: "Partitioned[pd.DataFrame]") -> "Partitioned[pd.DataFrame]":
        """The same frames, whose steps so far are not taken again."""
        return self.then(lambda frame: (frame, None)).kept_with()[0]

    def joined(self: "Partitioned[pd.DataFrame]") -> "Partitioned[pd.DataFrame]":
        """One partition of all the rows, for frames that have been made small."""
        if len(self) == 1:
            return self
        return self.kept().together().then(lambda frames: pd.concat(frames, ignore_index=True))

    def only(self, summarise: Callable[[T], U]) -> U:
        """The result from a table of one partition."""
        (result,) = self.map(summarise)
        return result


class InMemory(Partitioned[T]):
    """Partitions in this process. Each step is taken once, at once."""

    def __init__(self, *partitions: T) -> None:
        self.partitions = partitions

    def __len__(self) -> int:
        return len(self.partitions)

    def map(self, summarise: Callable[[T], U]) -> list[U]:
        """One after another."""
        return unless_all_doubt([doubting(summarise, each) for each in self.partitions])

    def then(self, step: Callable[[T], U]) -> "InMemory[U]":
        """The results of `map`."""
        return InMemory(*self.map(step))

    def beside(self, values: Sequence[U]) -> "InMemory[tuple[T, U]]":
        """Pairs."""
        return InMemory(*zip(self.partitions, values, strict=True))

    def take(self, places: Sequence[int]) -> "InMemory[T]":
        """They are not copied."""
        return InMemory(*(self.partitions[place] for place in places))

    def kept_with(self: "InMemory[Any]") -> "tuple[InMemory[pd.DataFrame], list[Any]]":
        """In memory."""
        frames, others = zip(*self.partitions, strict=True)
        return InMemory(*frames), list(others)

    def together(self) -> "InMemory[Any]":
        """The frames are here already."""
        return InMemory(self.partitions)

    def stacked(self) -> tuple[Rows, list[Any]]:
        """As one array."""
        matrices, others = zip(*self.partitions, strict=True)
        return matrices[0] if len(self) == 1 else np.concatenate(matrices), list(others)


def doubt(topic: str, message: str) -> None:
    """Raise an `InputError` that only the whole table can bear out: "has none of these levels".

    In one partition among several it is raised only if every other has the same `topic`.
    """
    if (doubts := _doubts.get(None)) is None:
        raise InputError(message)
    doubts.setdefault(topic, message)


def doubting(work: Callable[..., U], *arguments: Any) -> tuple[U, Doubts]:
    """The result of work on one partition, and its doubts."""
    doubts: Doubts = {}
    token = _doubts.set(doubts)
    try:
        return work(*arguments), doubts
    finally:
        _doubts.reset(token)


def unless_all_doubt(outcomes: Sequence[tuple[U, Doubts]]) -> list[U]:
    """The results from `doubting` each partition."""
    for topic, message in outcomes[0][1].items() if outcomes else ():
        if all(topic in doubts for _, doubts in outcomes):
            doubt(topic, message)
    return [result for result, _ in outcomes]
