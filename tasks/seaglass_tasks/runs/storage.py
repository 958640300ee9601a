"""Writing files whole or not at all, and recognising them again, on disks and object stores."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast
from uuid import uuid4

import fsspec.config
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from seaglass.errors import InputError
from seaglass.models import saved

HASHING_CALLS = 256
_known_hashes: ContextVar[dict[str, str]] = ContextVar("known_hashes")

# Other machines write to a run's folder, and a remembered listing would hide their parts.
for protocol in ("s3", "gcs", "abfs"):
    fsspec.config.conf.setdefault(protocol, {})["use_listings_cache"] = False


def lies_within(path: UPath, folder: UPath) -> bool:
    """False for two places in different stores, which `is_relative_to` cannot compare."""
    alike = path.protocol == folder.protocol or (is_local(path) and is_local(folder))
    return alike and PurePosixPath(path.path).is_relative_to(folder.path)


def is_local(path: UPath) -> bool:
    """Whether a path is on this machine's file system."""
    return path.protocol in ("", "file", "local")


@contextmanager
def writing(path: UPath) -> Iterator[BinaryIO]:
    """A binary file that appears at `path` only when the block ends without an error."""
    if not is_local(path):
        with tempfile.NamedTemporaryFile() as copy:
            yield cast(BinaryIO, copy.file)
            copy.flush()
            path.fs.put_file(copy.name, path.path)  # an object appears whole
        return
    target = Path(path.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid4().hex}")  # Parquet readers skip dot files
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def written_as(draft: UPath) -> UPath | None:
    """The file that `writing` meant this to become, if it is one of its drafts."""
    named = re.fullmatch(r"\.(.+)\.[0-9a-f]{32}", draft.name)
    return draft.with_name(named[1]) if named else None


def write_table(path: UPath, table: pd.DataFrame) -> None:
    """Write a table as Parquet, whole or not at all."""
    with writing(path) as file:
        table.to_parquet(file, index=False)


def write_frames(path: UPath, frames: Iterable[pd.DataFrame]) -> None:
    """Write frames that have the same columns as one table, holding one at a time."""
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with writing(path) as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def read_parquet(path: UPath, **options: Any) -> pd.DataFrame:
    """A table of our own. Users' files go through `seaglass.read_table`."""
    return pd.read_parquet(path.path, filesystem=None if is_local(path) else path.fs, **options)


def write_json(path: UPath, content: object) -> None:
    """Write strict JSON, whole or not at all."""
    with writing(path) as file:
        file.write(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode())


def read_json(path: UPath) -> Any:
    """The file's content, or None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise InputError(
            f"{path} is damaged: it is not whole JSON. Restore it, or use another folder."
        ) from None


def make_private(folder: UPath) -> None:
    """Make a local folder that only this user may enter."""
    if is_local(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.fs.chmod(folder.path, 0o700)


def remove(path: UPath) -> None:
    """Delete a file or a folder, if it is there."""
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def copy_model(source: UPath, target: UPath) -> None:
    """Only the model's own files: the user may keep others beside them."""
    for name in saved.FILES:
        with writing(target / name) as file:
            file.write((source / name).read_bytes())


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def fingerprint(locations: Iterable[str | UPath]) -> str:
    """A hash of every byte of these files and folders, and of the names within folders."""
    hashes, known = [], _known_hashes.get({})
    for path in map(UPath, locations):
        names = _names_in(path)
        root, is_folder = path.fs.info(path.path)["name"].rstrip("/"), path.is_dir()
        for name in names:
            url = path.fs.unstrip_protocol(name)
            hashes.append(known.get(url) or _hashes(path.fs, [name])[url])
            if is_folder:  # a file's name may be its subject's, or hold a column's value
                hashes.append(name.removeprefix(root))
    return digest(hashes)


@contextmanager
def hashed_by(calling: Callable[[list], list], locations: Sequence[UPath]) -> Iterator[None]:
    """Have workers hash these files and folders, so that `fingerprint` need not read them."""
    calls = [
        partial(_hashes, path.fs, names[first::HASHING_CALLS])
        for path, names in zip(locations, map(_names_in, locations), strict=True)
        for first in range(min(len(names), HASHING_CALLS))
    ]
    token = _known_hashes.set({url: each for some in calling(calls) for url, each in some.items()})
    try:
        yield
    finally:
        _known_hashes.reset(token)


def same_content(one: str, other: str) -> bool:
    """Whether two files or folders hold the same. Their sizes usually tell."""
    sizes = {sum(map(path.fs.size, _names_in(path))) for path in map(UPath, (one, other))}
    return len(sizes) == 1 and fingerprint([one]) == fingerprint([other])


def _names_in(path: UPath) -> list[str]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check its name.")
    return sorted(path.fs.find(path.path))


def _hashes(store: fsspec.AbstractFileSystem, names: Sequence[str]) -> dict[str, str]:
    found = {}
    for name in names:
        with store.open(name, "rb") as file:
            found[store.unstrip_protocol(name)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
