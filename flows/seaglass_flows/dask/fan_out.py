"""Running tasks on Dask workers, and failing clearly when the cluster does."""

import logging
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

import distributed
from prefect import Task
from prefect.settings import get_current_settings
from upath import UPath

from seaglass.errors import InputError
from seaglass_flows.dask.client import TaskClient
from seaglass_flows.dask.cluster import Profile, connecting, find_profile
from seaglass_tasks.calls import StandIns, make, packed
from seaglass_tasks.runs.progress import private_progress, progress
from seaglass_tasks.settings.run import ClusterSettings

logger = logging.getLogger("seaglass.workers")
R = TypeVar("R")
TASKS_A_WORKER, MOST_TASKS = 8, 256


class ClusterFailure(ConnectionError):
    """The cluster failed, and not the task, so running again may succeed."""

    def __str__(self) -> str:
        return f"{self.args[0]} Finished parts are kept: run the same command again, or Retry."


class Workers:
    """A cluster's workers. `most_tasks` is how many tasks a flow should cut its work into."""

    def __init__(self, profile: Profile, count: int, client: Callable[[], TaskClient]) -> None:
        self._profile, self._client = profile, client
        # Prefect costs 0.2 s a task. Another cluster's size is unknown, and may grow.
        self.most_tasks = TASKS_A_WORKER * count if profile.kind == "local" else MOST_TASKS
        self._stand_ins: StandIns = []
        self._warned: set[str] = set()

    @property
    def have_gpus(self) -> bool:
        """Whether the profile asks for workers that have one."""
        return "GPU" in self._profile.resources

    def map(
        self,
        task: Task[..., R],
        jobs: Sequence[dict[str, Any]],
        what: str,
        shared: UPath | None = None,
        on_result: Callable[[R], None] | None = None,
    ) -> list[R]:
        """The task's result for each job's arguments, in order. Put the longest jobs first.

        `shared` is a folder, with something in it, that the workers must be able to read.
        """
        if not jobs:
            return []

        def submit(job: dict[str, Any]) -> Any:
            return self._client().submit(
                task, parameters=job, return_type="state", **self._profile.placement
            )

        with progress(what, len(jobs)) as advance, self._running(submit, jobs, shared) as futures:
            for future in self._as_completed(futures):
                result = self._result(future)
                if on_result:
                    on_result(result)
                advance()
            return [self._result(future) for future in futures]

    def run_privately(
        self, task: Task[..., None], jobs: Sequence[dict[str, Any]], what: str, shared: UPath
    ) -> None:
        """Run each job unseen by Prefect, which would record how long its private rows took."""
        self.call([partial(task.fn, **job) for job in jobs], what, shared)

    def call(
        self, calls: Sequence[Callable[[], R]], what: str, shared: UPath | None = None
    ) -> list[R]:
        """Each call's result, in order. Prefect sees none of them, so each costs milliseconds."""
        if not calls:
            return []

        def submit(call: Callable[[], R]) -> Any:
            return self._client().submit(
                make, packed(call, self._stand_ins), **self._profile.placement
            )

        with (
            private_progress(what, len(calls)) as advance,
            self._running(submit, calls, shared) as futures,
        ):
            outcomes = {}
            for future in self._as_completed(futures):
                outcomes[future.key] = outcome = self._patiently(future.result)
                if outcome.error:
                    raise outcome.error
                for warning in set(outcome.warnings) - self._warned:
                    logger.warning("%s", warning)
                self._warned.update(outcome.warnings)
                advance()
            return [outcomes[future.key].result for future in futures]

    def compute(self, collection: Any) -> None:
        """Run a Dask collection's tasks."""

        def submit(each: Any) -> Any:
            return self._client().compute(each, priority=self._profile.priority)

        with self._running(submit, [collection], None) as (future,):
            self._patiently(future.result)

    def stand_in(self, ours: object, load: Callable[[], object]) -> None:
        """From now on, a `call` that refers to this object gets what `load` gives on the worker."""
        self._stand_ins.append((ours, load))

    def unseen(self, paths: Sequence[UPath]) -> UPath | None:
        """The first of these files or folders that some worker cannot find."""

        def missing() -> list[bool]:
            found = []
            for path in paths:
                found.append(True)
                with suppress(Exception):
                    found[-1] = not path.exists()
            return found

        with _explaining_failures():
            self._await_workers()
            self._check_workers(None)
            answers = self._client().run(missing, on_error="ignore").values()
        return next((path for n, path in enumerate(paths) if any(a[n] for a in answers)), None)

    @contextmanager
    def _running(
        self, submit: Callable[[Any], Any], jobs: Sequence[Any], shared: UPath | None
    ) -> Iterator[list[Any]]:
        with _explaining_failures():
            self._await_workers()
            self._require_resources()
            self._check_workers(shared)
            futures = [submit(job) for job in jobs]
            try:
                yield futures
            finally:
                for future in futures:
                    future.release()

    def _as_completed(self, futures: list[Any]) -> Iterator[Any]:
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(lambda _, future=future: done.put(future))
        for _ in futures:
            yield self._patiently(done.get)

    def _result(self, future: Any) -> Any:
        # A finished task runs again if its worker dies before we have its result.
        return self._patiently(future.result).result()

    def _patiently(self, wait: Callable[..., R]) -> R:
        """Wait for as long as the cluster has workers."""
        while True:
            try:
                return wait(timeout=2)
            except (queue.Empty, TimeoutError):
                self._await_workers()

    def _await_workers(self) -> None:
        deadline = time.monotonic() + self._profile.wait
        client = self._client()
        while client.status != "running" or not client.nthreads():
            if client.status != "running":
                raise ClusterFailure("The connection to the Dask scheduler was lost.")
            if time.monotonic() > deadline:
                raise ClusterFailure(f"Dask has had no worker for {self._profile.wait:g} seconds.")
            time.sleep(0.5)

    def _require_resources(self) -> None:
        """Dask would wait for ever for a worker that has them."""
        if not (wanted := self._profile.resources):
            return
        offered = [
            each["resources"] for each in self._client().scheduler_info(-1)["workers"].values()
        ]
        if not any(all(has.get(name, 0) >= wanted[name] for name in wanted) for has in offered):
            raise InputError(
                f"No Dask worker has the profile's resources, {wanted}. Start workers with "
                "--resources, or correct the profile."
            )

    def _check_workers(self, shared: UPath | None) -> None:
        if self._profile.kind == "local":
            return
        api, ours = get_current_settings().api.url, version("seaglass")
        folder = str(shared) if shared else None

        def fault() -> str | None:  # nested, so that it travels whole to a worker without Seaglass
            try:
                import httpx
                from upath import UPath

                from seaglass import __version__
            except ImportError as error:
                return f"lacks the package {error.name}. Install Seaglass {ours} there"
            if __version__ != ours:
                return f"has Seaglass {__version__}. Install {ours} there"
            try:
                httpx.get(f"{api}/health", timeout=10)
            except httpx.TransportError:
                return "cannot reach Prefect. Set PREFECT_API_URL to an address that it can reach"
            with suppress(Exception):
                if not folder or UPath(folder).exists():
                    return None
            return (
                f"cannot read {folder}. Put `out` (and SEAGLASS_WORK, for a private run) on "
                "storage that workers share, and give them its credentials"
            )

        for worker, found in self._client().run(fault, on_error="ignore").items():
            if found:
                raise InputError(f"The Dask worker at {worker} {found}.")


@contextmanager
def dask_workers(settings: ClusterSettings, jobs: int) -> Iterator[Workers]:
    """The chosen cluster, for about this many jobs."""
    profile = find_profile(settings.cluster)
    with connecting(profile, settings.workers, jobs) as client:
        if jobs and profile.kind == "existing":
            client()  # refused, if unreachable, before a run opens
        yield Workers(profile, profile.count(settings.workers, jobs), client)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise ClusterFailure("A task killed its workers, probably for lack of memory.") from None
    except (CancelledError, distributed.comm.CommClosedError):
        raise ClusterFailure("The connection to the Dask scheduler was lost.") from None
