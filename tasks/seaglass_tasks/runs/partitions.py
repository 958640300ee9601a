"""A table whose partitions lie in files, and are loaded by whichever process works on them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.partitions import Doubts, Partitioned, doubting, unless_all_doubt
from seaglass.data.stored_rows import StoredRows
from seaglass.errors import InputError
from seaglass_tasks.runs.storage import read_parquet, write_table, writing

T = TypeVar("T")
U = TypeVar("U")
Calling = Callable[[Sequence[Callable[[], Any]]], list[Any]]
"""Makes the calls, perhaps on workers, and gives their results in order."""


def call_here(calls: Sequence[Callable[[], T]]) -> list[T]:
    """A `Calling` without workers."""
    return [call() for call in calls]


class InFiles(Partitioned[T]):
    """Steps wait until `map` needs them. What must be kept goes into `scratch`."""

    def __init__(
        self, loaders: Sequence[Callable[[], T]], calling: Calling, scratch: UPath
    ) -> None:
        self._loaders, self._calling, self._scratch = loaders, calling, scratch

    def __len__(self) -> int:
        return len(self._loaders)

    def __reduce__(self) -> tuple:
        """A worker that is sent the whole table goes through its partitions itself."""
        return InFiles, (self._loaders, call_here, self._scratch)

    def map(self, summarise: Callable[[T], U]) -> list[U]:
        """A call for each partition.

        Bad input is raised when all have ended, or one might write rows after the clean-up.
        """
        calls = [partial(_or_refusal, load) for load in self.then(summarise)._loaders]
        for outcome in (outcomes := self._calling(calls)):
            if isinstance(outcome, InputError):
                raise outcome
        return unless_all_doubt(outcomes)

    def then(self, step: Callable[[T], U]) -> "InFiles[U]":
        """Nothing is done yet."""
        return self._of([partial(_after, load, step) for load in self._loaders])

    def beside(self, values: Sequence[U]) -> "InFiles[tuple[T, U]]":
        """A value travels only with its own partition."""
        pairs = zip(self._loaders, values, strict=True)
        return self._of([partial(_paired, load, value) for load, value in pairs])

    def take(self, places: Sequence[int]) -> "InFiles[T]":
        """Nothing is done yet."""
        return self._of([self._loaders[place] for place in places])

    def kept_with(self: "InFiles[Any]") -> "tuple[InFiles[pd.DataFrame], list[Any]]":
        """As Parquet files."""
        files = self._new_files()
        others = self.beside(files).map(_store_frame)
        return self._of([partial(read_parquet, file) for file in files]), others

    def together(self: "InFiles[Any]") -> "InFiles[Iterator[pd.DataFrame]]":
        """One process loads them all, so they should be `kept` first."""
        return self._of([partial(map, operator.call, self._loaders)])

    def stacked(self: "InFiles[Any]") -> tuple[StoredRows, list[Any]]:
        """The rows stay on disk."""
        files = self._new_files()
        shapes, others = zip(*self.beside(files).map(_store_rows), strict=True)
        stored = StoredRows.of(files, [rows for rows, _ in shapes], shapes[0][1])
        return stored.nearby(), list(others)

    def _of(self, loaders: Sequence[Callable[[], U]]) -> "InFiles[U]":
        return InFiles(loaders, self._calling, self._scratch)

    def _new_files(self) -> list[UPath]:
        folder = self._scratch / uuid4().hex
        return [folder / str(number) for number in range(len(self))]


def _or_refusal(load: Callable[[], T]) -> tuple[T, Doubts] | InputError:
    try:
        return doubting(load)
    except InputError as error:
        return copy(error)  # without its traceback, whose frames hold the partition


def _after(load: Callable[[], T], step: Callable[[T], U]) -> U:
    return step(load())


def _paired(load: Callable[[], T], value: U) -> tuple[T, U]:
    return load(), value


def _store_frame(given: tuple[tuple[pd.DataFrame, U], UPath]) -> U:
    (frame, other), path = given
    write_table(path, frame)
    return other


def _store_rows(given: tuple[tuple[NDArray, U], UPath]) -> tuple[tuple[int, ...], U]:
    (matrix, other), path = given
    with writing(path) as file:
        file.write(np.ascontiguousarray(matrix, StoredRows.dtype).data)
    return matrix.shape, other
