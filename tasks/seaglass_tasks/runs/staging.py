"""Arrays in a work folder, by which the flow and its workers hand things over."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.sequences import Sequences
from seaglass.data.stored_rows import StoredRows
from seaglass_tasks.runs.storage import read_json, write_json, writing


def write_arrays(path: UPath, **arrays: NDArray) -> None:
    """Store named arrays in one safetensors file."""
    with writing(path) as file:
        file.write(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))


def read_arrays(path: UPath) -> dict[str, NDArray]:
    """The arrays that `write_arrays` stored."""
    return safetensors.numpy.load(path.read_bytes())


def write_sequences(path: UPath, sequences: Sequences) -> None:
    """Store encoded series, for a worker to read. Inputs that are on disk are only pointed to."""
    arrays: dict[str, Any] = {"x": sequences.x, "y": sequences.y, "lengths": sequences.lengths}
    arrays |= {} if sequences.time is None else {"time": sequences.time}
    if isinstance(x := sequences.x, StoredRows):
        files = {"files": list(map(str, x.files)), "ends": x.ends.tolist(), "width": x.width}
        write_json(path.with_name(f"{path.name}.json"), files)
        arrays["x"] = x.rows
    write_arrays(path, **arrays)


def read_sequences(path: UPath, often: bool = True) -> Sequences:
    """The series that `write_sequences` stored. Their rows may be read `often`, or once."""
    arrays: dict[str, Any] = read_arrays(path)
    if arrays["x"].ndim == 1:
        stored = read_json(path.with_name(f"{path.name}.json"))
        files = list(map(UPath, stored["files"]))
        x = StoredRows(files, np.array(stored["ends"]), stored["width"], arrays["x"])
        arrays["x"] = x.nearby() if often else x
    return Sequences(**arrays)


def require_staged(path: UPath) -> None:
    """For a task about to write. If its input is gone, the folder is no longer its run's."""
    if not path.exists():
        raise FileNotFoundError(f"{path} was removed.")
