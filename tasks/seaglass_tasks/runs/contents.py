"""Which files of a folder a run wrote, so that no other is ever replaced or deleted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from upath import UPath

from seaglass.errors import InputError
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.results import FIRST_RESULTS, NESTED, any_results, results_of
from seaglass_tasks.runs.storage import digest, is_local, read_json, remove, written_as

FORMAT = 1
WORK = "_work"
JOURNAL = f"{WORK}/files.json"  # until run.json lists them, each file is named here beforehand


def read_run(folder: UPath) -> dict[str, Any] | None:
    """The content of run.json, if the folder holds a whole run."""
    if not (folder / "run.json").exists():
        return None
    match run := read_json(folder / "run.json"):
        case {"format": int(number)} if number > FORMAT:
            raise InputError(f"The run in {folder} is from a newer Seaglass. Upgrade to open it.")
        case {"format": int(), "flow": str(), "parameters": dict(), "key": str()}:
            return run
    raise InputError(f"The run.json in {folder} is not Seaglass's. Use another folder.")


def private_work(folder: UPath) -> UPath:
    """Where a private run in this folder keeps what it may not release."""
    return work_root() / digest(str(folder))[:32]


def is_interrupted(folder: UPath) -> bool:
    """Whether a run started in this folder and has not tidied up."""
    return (folder / JOURNAL).exists() or (folder / WORK / "key.json").exists()


def written_files(folder: UPath) -> list[str]:
    """What the folder's run, whole or interrupted, wrote. A nested run is one name."""
    if run := read_run(folder):
        if "files" not in run:
            return _matching(folder, _format_1_results(folder, run))
        names = run["files"]
    elif journal := read_json(folder / JOURNAL):
        names = journal["files"]
    elif is_interrupted(folder):
        # Before there were lists, a run started only where every result's name was free.
        return _matching(folder, any_results(FIRST_RESULTS))
    else:
        return []
    if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, names)):
        raise InputError(f"The run in {folder} lists files outside it. Use another folder.")
    return names


def owned_files(folder: UPath) -> Iterator[UPath]:
    """Those of them that exist, and those of nested runs."""
    for path in (folder / name for name in written_files(folder)):
        if path.is_dir():
            yield from owned_files(path)
        elif path.exists():
            yield path


def foreign_file(folder: UPath, patterns: Iterable[str]) -> UPath | None:
    """A file that no run wrote, where a run with these results would write."""
    owned = set(owned_files(folder))
    places = [re.sub(r"/part-.*", "", name) for name in patterns]  # other files spoil a table
    if not is_interrupted(folder):
        places.append(WORK)
    for place in _matching(folder, places):
        path = folder / place
        if place in NESTED:
            found = foreign_file(path, results_of(path.name, {"split_at": True}))
        else:
            visible = (file for file in [path, *path.rglob("*")] if not file.name.startswith("."))
            found = next((file for file in visible if file not in owned and file.is_file()), None)
        if found:
            return found
    blocking = (folder / parent for name in patterns for parent in PurePosixPath(name).parents)
    return next((path for path in blocking if path not in owned and path.is_file()), None)


def remove_files(folder: UPath, names: Iterable[str]) -> None:
    """Delete these files and nested runs, their drafts, and the folders that this empties."""
    paths = [folder / name for name in sorted(names, key=lambda name: name != "run.json")]
    for path in paths:  # run.json goes first, so that what is left never looks whole
        if path.is_dir():
            remove_files(path, [name for name in written_files(path) if name != "run.json"])
            remove(path / "run.json")  # last here: it is the nested run's only list
            remove_work(path)
            remove(path / ".lock")
            remove_if_empty(path)
        else:
            path.unlink(missing_ok=True)
    remove_drafts(paths)
    for parent in {path.parent for path in paths} - {folder}:
        remove_if_empty(parent)


def remove_drafts(paths: list[UPath]) -> None:
    """Delete what killed writers left of these files."""
    wanted = set(paths)
    for parent in {path.parent for path in paths}:
        for draft in parent.glob(".*"):
            if written_as(draft) in wanted:
                draft.unlink(missing_ok=True)


def remove_work(folder: UPath) -> None:
    """Delete a run's work in progress, with a private run's work folder elsewhere."""
    work = folder / WORK
    if (work / "key.json").exists() and not (work / "fingerprint.json").exists():
        remove(private_work(folder))  # only a private run keeps its fingerprint elsewhere
    if is_interrupted(folder):
        remove(work)


def remove_if_empty(folder: UPath) -> None:
    """Delete a local folder that holds nothing."""
    if is_local(folder):
        with suppress(OSError):
            folder.fs.rmdir(folder.path)


def _format_1_results(folder: UPath, run: dict[str, Any]) -> list[str]:
    """A run without a list wrote its flow's results, and of the figures those that it logged."""
    names = results_of(run["flow"], run["parameters"], FIRST_RESULTS)
    logged = (read_json(folder / "tracking.json") or {}).get("files", [])
    figures = [name for name in logged if re.fullmatch(r"figures/[^/]*", name)]
    return [name for name in names if not name.startswith("figures/")] + figures


def _matching(folder: UPath, patterns: Iterable[str]) -> list[str]:
    found = set()
    for pattern in patterns:
        if (folder / pattern).exists():
            found.add(pattern)
        elif re.search(r"[*[]", pattern):
            found |= {path.path[len(folder.path) :].lstrip("/") for path in folder.glob(pattern)}
    return sorted(found)
