"""Which folder a run gets, and whether it may write there."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from prefect.client.schemas.objects import FlowRun
from upath import UPath

from seaglass.errors import InputError
from seaglass_tasks.home import runs_root, work_root
from seaglass_tasks.locking import Busy, exclusive
from seaglass_tasks.settings.run import RunSettings
from seaglass_tasks.storage import digest, is_local, read_json, remove, write_json

FORMAT = 1
# All that a run writes in its folder, and so all that it may ever delete there.
TABLES = (
    "cohort predictions attributions steps drivers windows private public test comparison trials"
)
RESULTS = [
    *["run.json", "tracking.json", "privacy.json", "privacy.md", "report.html"],
    *["model", "figures", "demo-runs", "_work"],
    *(f"{table}.parquet" for table in TABLES.split()),
]


def read_run(folder: UPath) -> dict[str, Any] | None:
    """The content of run.json, if the folder holds a whole run."""
    run = read_json(folder / "run.json")
    if run and run.get("format", FORMAT) > FORMAT:
        raise InputError(f"The run in {folder} is from a newer Seaglass. Upgrade to open it.")
    return run


@dataclass(frozen=True)
class Claim:
    """A run's right to a folder. The same settings on the same data make the same claim."""

    folder: UPath
    settings: RunSettings
    fingerprint: str

    @property
    def work(self) -> UPath:
        if self.settings.private:
            return work_root() / digest(str(self.folder))[:32]
        return self.folder / "_work"

    @property
    def key(self) -> str:
        return digest(self.settings.identity)

    def is_finished(self) -> bool:
        """A private run keeps no fingerprint, so a finished one is never known again."""
        run = read_run(self.folder) or {}
        return (run.get("key"), run.get("fingerprint")) == (self.key, self.fingerprint)

    def is_started(self) -> bool:
        return (
            not (self.folder / "run.json").exists()
            and read_json(self.folder / "_work" / "key.json") == self.key
            and read_json(self.work / "fingerprint.json") == self.fingerprint
        )

    def start(self, reading: list[UPath]) -> None:
        """Empty the folder of an earlier run, if the user asked for that, and mark it as ours."""
        held = [self.folder / name for name in RESULTS if (self.folder / name).exists()]
        if held and not (read_run(self.folder) or (self.folder / "_work").exists()):
            raise InputError(
                f"{self.folder} holds a {held[0].name} that no run wrote, and a run may need that "
                "name. Choose another --out."
            )
        if held and not self.settings.overwrite:
            raise InputError(
                f"{self.folder} holds {held[0].name} from another run (other settings or data, or "
                "a finished private run). Choose another --out, or add --overwrite to replace it."
            )
        if any(source.is_relative_to(result) for source in reading for result in held):
            raise InputError(
                f"This run reads what it would replace in {self.folder}. Change --out."
            )
        self.clear()
        if is_local(self.work):
            self.work.mkdir(mode=0o700, parents=True)
        write_json(self.work / "fingerprint.json", self.fingerprint)
        write_json(self.folder / "_work" / "key.json", self.key)

    def clear(self) -> None:
        for name in RESULTS:  # run.json goes first, so that what is left never looks whole
            remove(self.folder / name)
        remove(self.work)

    def remove_work(self) -> None:
        remove(self.work)
        remove(self.folder / "_work")


@contextmanager
def claimed(settings: RunSettings, fingerprint: str, flow_run: FlowRun) -> Iterator[Claim]:
    """Hold the run's folder against other runs."""
    *earlier, last = _candidates(settings, flow_run)
    with ExitStack() as stack:
        for claim in (Claim(folder, settings, fingerprint) for folder in earlier):
            with suppress(Busy):
                if claim.is_started():
                    stack.enter_context(exclusive(claim.folder))
                    break
        else:
            claim = Claim(last, settings, fingerprint)
            try:
                if is_local(last) and not last.is_dir():
                    last.mkdir(parents=True, exist_ok=True)
                    stack.callback(_remove_if_empty, last)
                stack.enter_context(exclusive(last))
            except OSError as error:
                raise InputError(
                    f"Cannot write to {last}: {error}. Choose another --out."
                ) from None
        yield claim


def _remove_if_empty(folder: UPath) -> None:
    with suppress(OSError):
        folder.rmdir()


def _candidates(settings: RunSettings, flow_run: FlowRun) -> list[UPath]:
    """Folders where this run may have been interrupted, then the one that it takes otherwise."""
    out = UPath(settings.out).expanduser() if settings.out else None
    if flow_run.deployment_id and not (out and (out.protocol or out.is_absolute())):
        # A deployment runs in a temporary folder, and on a work pool in a temporary machine.
        if flow_run.work_pool_id and not os.environ.get("SEAGLASS_RUNS"):
            raise InputError(
                "On a work pool these results would be lost with the job. Give `out` as a URL or "
                "an absolute path, or set SEAGLASS_RUNS on the worker."
            )
        out = out and runs_root() / out
    key = digest(settings.identity)[:8]
    if flow_run.auto_scheduled and flow_run.expected_start_time:
        series = out or runs_root() / f"{settings.flow}-{str(flow_run.deployment_id)[:8]}"
        return [series / f"{flow_run.expected_start_time.astimezone(UTC):%Y-%m-%d_%H%M%S}"]
    if out:
        return [out.resolve()]
    new = f"{settings.flow}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{flow_run.id.hex[-4:]}-{key}"
    return [*sorted(runs_root().glob(f"{settings.flow}-*-{key}")), runs_root() / new]
