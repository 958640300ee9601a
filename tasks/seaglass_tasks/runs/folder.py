"""Which folder a run gets, and whether it may write there."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

from prefect.client.schemas.objects import FlowRun
from pydantic import ValidationError
from upath import UPath

from seaglass.errors import InputError
from seaglass_tasks.runs import contents
from seaglass_tasks.runs.contents import JOURNAL, WORK, read_run
from seaglass_tasks.runs.home import runs_root
from seaglass_tasks.runs.locking import Busy, exclusive
from seaglass_tasks.runs.results import any_results, results_of
from seaglass_tasks.runs.storage import (
    digest,
    is_local,
    lies_within,
    make_private,
    read_json,
    remove,
    write_json,
)
from seaglass_tasks.settings.run import RunSettings

# What the work folder keeps of finished tuning trials, folds, study arms and grid searches.
KEPT_WORK = ["trial-*.json", "fold-*.parquet", "arm-*.json", "*trial*.parquet"]


class FolderLost(OSError):
    """Something removed a run's folder, or a file in it, during the run."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} was removed while the run was writing there. "
            "Run the same command again."
        )


@dataclass(frozen=True)
class Claim:
    """A run's right to a folder. The same settings on the same data make the same claim."""

    folder: UPath
    settings: RunSettings
    fingerprint: str
    files: set[str] = field(default_factory=set)
    """What the run has written, or is about to."""
    attempt: str = field(default_factory=lambda: uuid4().hex)

    @property
    def work(self) -> UPath:
        """Where work in progress goes. For a private run that is outside the folder."""
        return contents.private_work(self.folder) if self.settings.private else self.folder / WORK

    @property
    def key(self) -> str:
        """A hash of the settings that decide the result."""
        return digest(self.settings.identity)

    def is_finished(self) -> bool:
        """A private run keeps no fingerprint, so a finished one is never known again."""
        run = read_run(self.folder)
        if not run or (run["flow"], run.get("fingerprint")) != (
            self.settings.flow,
            self.fingerprint,
        ):
            return False
        if "files" in run:
            whole = all((self.folder / name).exists() for name in run["files"])
            return whole and run["key"] == self.key
        with suppress(ValidationError):  # before there were lists, the key covered defaults too
            return type(self.settings)(**run["parameters"]).identity == self.settings.identity
        return False

    def is_started(self) -> bool:
        """Whether the folder holds an unfinished run of the same settings and inputs."""
        return (
            not (self.folder / "run.json").exists()
            and read_json(self.folder / WORK / "key.json") == self.key
            and read_json(self.work / "fingerprint.json") == self.fingerprint
        )

    def is_held(self) -> bool:
        """False once somebody has removed the folder."""
        return (read_json(self.folder / JOURNAL) or {}).get("attempt") == self.attempt

    def has_finished_work(self) -> bool:
        """Whether there are results or finished parts that clearing would lose."""
        results = any((self.folder / name).exists() for name in self.files)
        return results or any(any(self.work.rglob(pattern)) for pattern in KEPT_WORK)

    def start(self, reading: list[UPath]) -> None:
        """Empty the folder of an earlier run, if the user asked for that, and mark it as ours."""
        earlier = read_run(self.folder) or contents.is_interrupted(self.folder)
        self._refuse_foreign_files([] if earlier else any_results())
        if earlier and not self.settings.overwrite:
            raise InputError(
                f"{self.folder} holds another run (other settings, data or code, a finished "
                "private run, or one that has lost files). Choose another `out`, or add "
                "`overwrite` to replace it."
            )
        replaced = [*contents.owned_files(self.folder), self.folder / WORK]
        if any(_overlap(source, path) for source in reading for path in replaced):
            raise InputError(
                f"This run reads what it would replace in {self.folder}. Change `out`."
            )
        self.files.update(contents.written_files(self.folder))
        self._write_journal()  # so that the earlier run's files stay known if this one is killed
        self.clear()
        remove(self.work)
        self._write_journal()
        make_private(self.work)
        write_json(self.work / "fingerprint.json", self.fingerprint)
        write_json(self.folder / WORK / "key.json", self.key)

    def resume(self) -> None:
        """Take over the files of the interrupted run."""
        self._refuse_foreign_files()
        self.files.update(contents.written_files(self.folder))
        self._write_journal()

    def reserve(self, *names: str) -> None:
        """List these files before they are written, so that they are known after a kill too."""
        if not self.is_held():
            raise FolderLost(self.folder)
        for path in (self.folder / name for name in names if name not in self.files):
            if path.is_file():
                raise _taken(path)
        self.files.update(names)
        self._write_journal()

    def check_whole(self) -> None:
        """Raise `FolderLost` if a file that the run wrote is gone."""
        for path in (self.folder / name for name in self.files - {"run.json", "tracking.json"}):
            if not path.exists():
                raise FolderLost(path)

    def clear(self) -> None:
        """Delete the run's own files and its work in progress, and nothing else."""
        contents.remove_files(self.folder, self.files)
        contents.remove_work(self.folder)
        self.files.clear()

    def remove_work(self) -> None:
        """Delete half-written files and work in progress, and keep the results."""
        contents.remove_drafts([self.folder / name for name in self.files])
        contents.remove_work(self.folder)

    def abandon(self) -> None:
        """Delete what was written after the folder was removed, unless another run has it now."""
        if not (self.folder / "run.json").exists() and not contents.is_interrupted(self.folder):
            self._write_journal()
            self.clear()

    def _refuse_foreign_files(self, also: Sequence[str] = ()) -> None:
        results = [*results_of(self.settings.flow, dict(self.settings)), *also]
        if path := contents.foreign_file(self.folder, results):
            raise _taken(path)

    def _write_journal(self) -> None:
        write_json(self.folder / JOURNAL, {"attempt": self.attempt, "files": sorted(self.files)})


def _taken(path: UPath) -> InputError:
    return InputError(
        f"No run wrote {path}, and it lies where results go. Move it, or choose another `out`."
    )


def _overlap(one: UPath, other: UPath) -> bool:
    return lies_within(one, other) or lies_within(other, one)


@contextmanager
def claimed(
    settings: RunSettings, reading: list[UPath], fingerprint: str, flow_run: FlowRun
) -> Iterator[Claim]:
    """Hold the run's folder against other runs."""
    *earlier, last = _candidates(settings, flow_run)
    for source in reading:
        if lies_within(last.resolve(), source):
            raise InputError(
                f"The results would go inside {source}, which this run reads, and spoil it. "
                "Choose an `out` outside it."
            )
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
                    stack.callback(contents.remove_if_empty, last)
                stack.enter_context(exclusive(last))
            except OSError as error:
                raise InputError(
                    f"Cannot write to {last}: {error}. Choose another `out`."
                ) from None
        yield claim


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
