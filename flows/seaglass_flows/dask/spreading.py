"""Where a run's table is read: a small one in the flow's process, and a large one by workers."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import pandas as pd
from upath import UPath

from seaglass import limits
from seaglass.errors import InputError
from seaglass.io.files import explained
from seaglass.io.pieces import cells_in
from seaglass.io.stored import TableFile, files_of
from seaglass.locations import resolved
from seaglass_flows.dask.fan_out import Workers, dask_workers
from seaglass_flows.dask.shuffle import shuffle
from seaglass_tasks.runs.gathering import Load, Subjects, boundaries, without_shuffle
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.locking import Busy, exclusive
from seaglass_tasks.runs.partitions import InFiles
from seaglass_tasks.runs.storage import (
    digest,
    fingerprint,
    hashed_by,
    lies_within,
    make_private,
    read_json,
    read_parquet,
    remove,
    write_json,
)

logger = logging.getLogger("seaglass.reading")
PARTITION_CELLS = 8_000_000  # a worker then holds about 1 GB
SMALL = 5  # partitions: with no more, workers take longer to start than they save


@dataclass(frozen=True)
class Spread:
    """A large table's files, and the workers that read them."""

    workers: Workers
    files: list[TableFile]
    is_folder: bool
    cells: int
    """Of one partition."""
    folder: UPath
    """For its rows. After an interruption, the same command finds it again."""
    scratch: UPath

    def call(self, calls: Sequence[Callable[[], Any]]) -> list[Any]:
        """Each call's result, from the workers."""
        return self.workers.call(calls, "Partitions")

    def table(self, loaders: Sequence[Load]) -> InFiles[pd.DataFrame]:
        """The table of these partitions."""
        return InFiles(loaders, self.call, self.scratch)

    def shuffled(self) -> tuple[InFiles[pd.DataFrame], dict[str, Any]] | None:
        """The table and the `notes` of `gather`, if an earlier attempt got past the shuffle."""
        if not (done := read_json(self.folder / "shuffled.json")):
            return None
        return self.table(self._loaders(done["partitions"])), done["notes"]

    def gather(
        self,
        pieces: Sequence[Load],
        found: Sequence[Subjects],
        like: pd.DataFrame,
        subject: str,
        **notes: Any,
    ) -> InFiles[pd.DataFrame]:
        """The pieces' rows, in partitions of whole subjects. `like` has their columns."""
        if loaders := without_shuffle(pieces, found, subject):
            return self.table(loaders)
        firsts = boundaries(found, len(pieces))
        count = len(firsts) + 1
        shuffle(self.workers, pieces, like, subject, firsts, self._files(count))
        write_json(self.folder / "shuffled.json", {"partitions": count, "notes": notes})
        return self.table(self._loaders(count))

    def _files(self, count: int) -> list[UPath]:
        return [self.folder / f"rows-{number}.parquet" for number in range(count)]

    def _loaders(self, count: int) -> list[Load]:
        return [partial(read_parquet, file) for file in self._files(count)]


class Cluster:
    """A run's workers, which start when they are first needed."""

    def __init__(self, settings: Any, stack: ExitStack) -> None:
        self.settings, self._stack = settings, stack
        self._workers: Workers | None = None

    def workers(self, jobs: int) -> Workers:
        """Those that read the table, or else enough for about this many jobs."""
        if self._workers is None:
            self._workers = self._stack.enter_context(dask_workers(self.settings, jobs))
        return self._workers

    def is_small(self, growth: float = 1) -> bool:
        """Whether DATA is best read by this process, if each of its cells becomes so many."""
        files, _ = self._files
        return files[0].format == "workbook" or self._partitions(growth) < SMALL

    def spread(self, growth: float = 1, jobs: int = 1, state: str = "") -> Spread | None:
        """None if DATA is small, or out of the workers' reach: this process then reads it.

        A cell of DATA becomes `growth` cells, and a partition gives so many `jobs`. `state` is
        whatever else decides how the table is read, besides the settings and their files.
        """
        if self.is_small(growth):
            return None
        settings, cells = self.settings, _partition_cells(growth)
        workers = self.workers(min(self._partitions(growth) * jobs, max(limits.MEMORY // 2**31, 2)))
        inputs = [resolved(location) for location in settings.inputs]
        with self._folder(uuid4().hex) as probe:
            write_json(probe / "probe.json", {})
            unseen = workers.unseen([*inputs, probe / "probe.json"])
        if unseen:
            self._warn_unseen(unseen)
            return None
        self._stack.enter_context(hashed_by(partial(workers.call, what="Hashing"), inputs))
        key = digest([settings.identity, settings.out, fingerprint(inputs), cells, state])[:32]
        try:
            folder = self._stack.enter_context(self._folder(key))
        except Busy:
            folder = self._stack.enter_context(self._folder(uuid4().hex))
        remove(folder / "scratch")
        return Spread(workers, *self._files, cells, folder, folder / "scratch" / uuid4().hex)

    @cached_property
    def _files(self) -> tuple[list[TableFile], bool]:
        with explained(self.settings.data, private=True):
            return files_of(self.settings.data)

    @cached_property
    def _cells(self) -> int:
        return sum(map(cells_in, self._files[0]))

    def _partitions(self, growth: float) -> int:
        return self._cells // _partition_cells(growth)

    @contextmanager
    def _folder(self, name: str) -> Iterator[UPath]:
        """It is deleted, unless running again could finish the run."""
        make_private(folder := work_root() / f"table-{name}")
        with exclusive(folder):
            try:
                yield folder
            except InputError:
                remove(folder)
                raise
        with suppress(FileNotFoundError):
            remove(folder)

    def _warn_unseen(self, path: UPath) -> None:
        place = "SEAGLASS_WORK" if lies_within(path, work_root()) else str(path)
        if not self.settings.private:  # or the line would tell of the table's size
            logger.warning(
                "Workers cannot read %s, so this process reads the whole table. To spread that "
                "work, put it on storage that they share.",
                place,
            )


def _partition_cells(growth: float) -> int:
    most = int(os.environ.get("SEAGLASS_PARTITION_CELLS") or PARTITION_CELLS)
    return max(int(min(most, limits.CELLS / SMALL / 2) / growth), 1)


@contextmanager
def open_cluster(settings: Any) -> Iterator[Cluster]:
    """For the settings of a flow that has `data` and a `cluster`."""
    with ExitStack() as stack:
        yield Cluster(settings, stack)
