"""A file behind a path or an fsspec URL, compressed or not."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

import fsspec
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from seaglass.errors import InputError

Source = str | os.PathLike[str]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_START = b"PAR1"


class Stored:
    def __init__(self, source: Source) -> None:
        try:
            self.store, self.path = fsspec.url_to_fs(str(source))
        except (ValueError, ImportError) as error:
            raise InputError(f"Its kind of URL is not available: {error}.") from error
        found = self.store.info(self.path)
        self.compression = infer_compression(self.path.lower())
        self.size: int | None = None if self.compression else found["size"]
        """The content's bytes, if that is known without reading it."""
        self.is_folder = found["type"] == "directory"
        self.is_workbook = self.path.lower().endswith(WORKBOOKS)
        self.is_parquet = (
            self.is_folder or self.store.cat_file(self.path, start=0, end=4) == PARQUET_START
        )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.compression != "zip":
            with OpenFile(self.store, self.path, compression=self.compression) as stream:
                yield stream
            return
        with self.store.open(self.path) as packed, zipfile.ZipFile(packed) as archive:
            files = [item.filename for item in archive.infolist() if not item.is_dir()]
            files = [name for name in files if not PurePosixPath(name).name.startswith(".")]
            tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
            if len(tables) != 1:
                raise InputError("The archive must hold one table. Unpack it, and name a file.")
            with archive.open(tables[0]) as stream:
                yield stream
