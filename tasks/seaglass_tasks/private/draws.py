"""A run's noisy results in its work folder, where a retry finds them."""

from collections.abc import Iterator, MutableMapping

import numpy as np
from upath import UPath

from seaglass.privacy.accounting.mechanisms import RECORDS, Mechanism
from seaglass.privacy.run import Release
from seaglass_tasks.runs.storage import remove, writing


class StoredDraws(MutableMapping[str, tuple[list[Mechanism], Release]]):
    """A file for each draw, with the mechanisms that were charged for it."""

    def __init__(self, folder: UPath) -> None:
        self.folder = folder

    def __getitem__(self, name: str) -> tuple[list[Mechanism], Release]:
        if not self._file(name).exists():
            raise KeyError(name)
        with self._file(name).open("rb") as file:
            arrays = dict(np.load(file))
        return RECORDS.validate_json(arrays.pop("_mechanisms").item()), arrays

    def __setitem__(self, name: str, draw: tuple[list[Mechanism], Release]) -> None:
        arrays: Release = {name: np.asarray(values) for name, values in draw[1].items()}
        with writing(self._file(name)) as file:
            np.savez(file, _mechanisms=RECORDS.dump_json(draw[0]), **arrays)

    def __delitem__(self, name: str) -> None:
        remove(self._file(name))

    def __iter__(self) -> Iterator[str]:
        return (file.stem for file in self.folder.glob("*.npz"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _file(self, name: str) -> UPath:
        return self.folder / f"{name}.npz"
