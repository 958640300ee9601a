"""One run at a time in a folder. A killed run's hold ends by itself."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from filelock import FileLock, Timeout
from upath import UPath

from seaglass.errors import InputError
from seaglass_tasks.runs.storage import is_local

RENEWAL_SECONDS = 3


class Busy(InputError):
    """Another run holds the folder."""

    def __init__(self, folder: UPath) -> None:
        super().__init__(
            f"Another run is writing to {folder}. Wait for it, or choose another `out`."
        )

    def __reduce__(self) -> tuple[type[InputError], tuple]:
        return InputError, self.args


@contextmanager
def exclusive(folder: UPath) -> Iterator[None]:
    """Hold a folder against other runs, or raise `Busy`."""
    if not is_local(folder):
        with _lease(folder):
            yield
        return
    lock = FileLock(f"{folder.path}/.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(folder) from None
    try:
        yield
    finally:
        (folder / ".lock").unlink(missing_ok=True)
        lock.release()


@contextmanager
def _lease(folder: UPath) -> Iterator[None]:
    """Object stores have no locks, so the holder rewrites a file; one that stays still is dead."""
    lease = folder / ".lock"
    _take(lease)
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                lease.write_bytes(uuid4().bytes)

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        lease.unlink(missing_ok=True)


def _take(lease: UPath) -> None:
    try:
        seen = lease.read_bytes()
    except FileNotFoundError:
        try:
            return lease.fs.pipe_file(lease.path, uuid4().bytes, mode="create")
        except FileExistsError:
            raise Busy(lease.parent) from None
    time.sleep(5 * RENEWAL_SECONDS)
    # Several may have waited for this lease. Only the holder of a second one may replace it.
    succession = lease.with_name(f"{lease.name}.next")
    _take(succession)
    try:
        with suppress(FileNotFoundError):
            if lease.read_bytes() == seen:
                lease.write_bytes(uuid4().bytes)
                return None
    finally:
        succession.unlink(missing_ok=True)
    if lease.exists():
        raise Busy(lease.parent)
    return _take(lease)
