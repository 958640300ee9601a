"""Writing files whole or not at all, and recognising them again, on disks and object stores."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import fsspec.config
import pandas as pd
from upath import UPath

from seaglass.errors import InputError
from seaglass.models import saved

# Other machines write to a run's folder, and a remembered listing would hide their parts.
for protocol in ("s3", "gcs", "abfs"):
    fsspec.config.conf.setdefault(protocol, {})["use_listings_cache"] = False


def is_local(path: UPath) -> bool:
    """Whether a path is on this machine's file system."""
    return path.protocol in ("", "file", "local")


@contextmanager
def writing(path: UPath) -> Iterator[BinaryIO]:
    """A binary file that appears at `path` only when the block ends without an error."""
    if not is_local(path):
        buffer = io.BytesIO()
        yield buffer
        path.write_bytes(buffer.getvalue())  # an object appears whole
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
    hashes = []
    for path in map(UPath, locations):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check its name.")
        root = path.fs.info(path.path)["name"].rstrip("/")
        for name in sorted(path.fs.find(path.path)):
            with path.fs.open(name, "rb") as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
            if path.is_dir():  # a file's name may be its subject's, or hold a column's value
                hashes.append(name.removeprefix(root))
    return digest(hashes)
