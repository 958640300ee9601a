"""Progress of long work, in the terminal and in Prefect."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.logging import get_run_logger
from tqdm import tqdm

UPDATE_SECONDS = 5  # as often as Prefect's page reads the log


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[], None]]:
    """Call the result once for each of at most `total` things done. `total` is made public."""
    artifact = cast(UUID, create_progress_artifact(0, description=what))
    updated = time.monotonic()

    def advance() -> None:
        nonlocal updated
        bar.update()
        if time.monotonic() - updated > UPDATE_SECONDS:
            update_progress_artifact(artifact, min(100, 100 * bar.n / total))
            # The page reads artifacts only when it loads.
            get_run_logger().info("%s: %d of at most %d", what, bar.n, total)
            updated = time.monotonic()

    interval = 0.1 if sys.stderr.isatty() else 10  # a log file needs few lines
    with tqdm(desc=what, total=total, delay=1, mininterval=interval, leave=False) as bar:
        yield advance
    update_progress_artifact(artifact, 100)


@contextmanager
def private_progress(what: str, total: int) -> Iterator[Callable[[], object]]:
    """For work whose pace depends on private data: a terminal shows it, and no log or server."""
    with tqdm(desc=what, total=total, delay=1, leave=False, disable=None) as bar:
        yield bar.update
