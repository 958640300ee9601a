"""A file or a folder behind a path or an fsspec URL, compressed or not."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import unquote

import fsspec
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from seaglass.errors import InputError

Source = str | os.PathLike[str]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT = r"(?i)(.+)\.({})(\.(gz|bz2|xz|zip))?"
# A folder's table is in the first of these kinds of file that it has. Other files are notes.
_PARTS = {
    r"(?i).*\.(parquet|parq|pq)(\.\w+)?": "parquet",
    _TEXT.format("csv|tsv|psv"): "text",
    r"(?!README|LICENSE)[^.]+": "parquet",
    _TEXT.format("txt"): "text",
}


@dataclass(frozen=True)
class TableFile:
    """A file that holds a table or a part of one, as text, parquet or a workbook."""

    store: fsspec.AbstractFileSystem
    path: str
    format: str
    size: int
    subject: str | None = None
    """Whose rows a text file in a folder holds: its name."""
    keys: dict[str, str | None] = field(default_factory=dict)
    """The values in the names of its folders, such as year=2024."""
    span: tuple[int, int] | None = None
    """The rows of Parquet, or the bytes of text, that are meant. By default all."""

    @property
    def compression(self) -> str | None:
        """As the name of a text file shows it, if at all."""
        return infer_compression(self.path.lower()) if self.format == "text" else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The whole file's bytes, unpacked."""
        if self.compression != "zip":
            with OpenFile(self.store, self.path, compression=self.compression) as stream:
                yield stream
            return
        with self.store.open(self.path) as packed, zipfile.ZipFile(packed) as archive:
            files = [item.filename for item in archive.infolist() if not item.is_dir()]
            files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
            tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
            if len(tables) != 1:
                raise InputError("The archive must hold one table. Unpack it, and name its folder.")
            with archive.open(tables[0]) as stream:
                yield stream

    @contextmanager
    def open_span(self) -> Iterator[IO[bytes]]:
        """The bytes of a text file's `span`."""
        if self.span:
            yield io.BytesIO(self.store.cat_file(self.path, *self.span))
            return
        with self.open() as stream:
            yield stream


def files_of(source: Source) -> tuple[list[TableFile], bool]:
    """The files that hold a table, and whether they are a folder's."""
    try:
        store, path = fsspec.url_to_fs(str(source))
    except (ValueError, ImportError) as error:
        raise InputError(f"Its kind of URL is not available: {error}.") from error
    if (found := store.info(path))["type"] == "directory":
        is_meds = store.isdir(f"{path}/data") and store.isdir(f"{path}/metadata")
        return _parts(store, f"{path.rstrip('/')}/data" if is_meds else path), True
    kind = "workbook" if path.lower().endswith(WORKBOOKS) else "text"
    kind = "parquet" if store.cat_file(path, start=0, end=4) == b"PAR1" else kind
    return [TableFile(store, path, kind, found["size"])], False


def _parts(store: fsspec.AbstractFileSystem, folder: str) -> list[TableFile]:
    listed = store.find(folder, detail=True)
    by_number = sorted(listed, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
    for pattern, kind in _PARTS.items():
        parts = []
        for path in by_number:
            *folders, name = steps = PurePosixPath(path).relative_to(folder).parts
            if (match := re.fullmatch(pattern, name)) and all(s[0] not in "._" for s in steps):
                pairs = (map(unquote, step.split("=", 1)) for step in folders if "=" in step)
                keys = {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs}
                subject = match[1] if kind == "text" else None
                parts.append(TableFile(store, path, kind, listed[path]["size"], subject, keys))
        if parts:
            return parts
    raise InputError("It is a folder with no Parquet or text file of a table in it. Name one file.")
