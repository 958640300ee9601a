"""A matrix whose rows stay in files until they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath


@dataclass(frozen=True, repr=False)
class StoredRows:
    """Indexing chooses rows, and `np.asarray` reads them. Each file holds raw float32 rows.

    A memory map would do the same, but every page that it has touched counts as the process's own.
    """

    files: Sequence[UPath]
    ends: NDArray[np.int64]
    """The row after each file's last, counted over all the files."""
    width: int
    rows: NDArray[np.int64]
    copies: TemporaryDirectory | None = None
    """Of the files, on this machine. They last for as long as any choice of these rows does."""

    dtype = np.dtype(np.float32)

    @classmethod
    def of(cls, files: Sequence[UPath], lengths: Sequence[int], width: int) -> "StoredRows":
        """All the rows of these files, which have so many each."""
        return cls(files, np.cumsum(lengths), width, np.arange(sum(lengths)))

    def nearby(self) -> "StoredRows":
        """For reading many times: files in an object store are copied to this machine's disk."""
        if not self.files[0].protocol.removeprefix("file"):
            return self
        copies = TemporaryDirectory()
        for number, path in enumerate(self.files):
            path.fs.get_file(path.path, f"{copies.name}/{number}")
        return replace(self, copies=copies)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, width)."""
        return len(self.rows), self.width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: NDArray | slice) -> "StoredRows":
        return replace(self, rows=self.rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        found = np.empty(self.shape, self.dtype)
        files = np.searchsorted(self.ends, self.rows, side="right")
        breaks = (np.diff(self.rows) != 1) | (np.diff(files) != 0)
        runs: dict[int, list[tuple[int, int]]] = {}
        for start, stop in pairwise(
            [0, *(np.flatnonzero(breaks) + 1), len(self)] * bool(len(self))
        ):
            runs.setdefault(files[start], []).append((start, stop))
        for file, spans in runs.items():
            first = self.ends[file - 1] if file else 0
            path = UPath(self.copies.name, str(file)) if self.copies else self.files[file]
            with path.fs.open(path.path, "rb", cache_type="none") as stream:
                for start, stop in spans:
                    stream.seek(int(self.rows[start] - first) * found.strides[0])
                    if stream.readinto(found[start:stop].data.cast("B")) < found[start:stop].nbytes:
                        raise EOFError(f"{path} has been cut short.")
        return found if dtype is None else found.astype(dtype, copy=False)
