"""Arrays in a work folder, by which the flow and its workers hand things over."""

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.sequences import Sequences
from seaglass_tasks.runs.storage import writing


def write_arrays(path: UPath, **arrays: NDArray) -> None:
    """Store named arrays in one safetensors file."""
    with writing(path) as file:
        file.write(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))


def read_arrays(path: UPath) -> dict[str, NDArray]:
    """The arrays that `write_arrays` stored."""
    return safetensors.numpy.load(path.read_bytes())


def write_sequences(path: UPath, sequences: Sequences) -> None:
    """Store encoded series, for a worker to read."""
    write_arrays(path, **vars(sequences))


def read_sequences(path: UPath) -> Sequences:
    """The series that `write_sequences` stored."""
    return Sequences(**read_arrays(path))


def require_staged(path: UPath) -> None:
    """For a task about to write. If its input is gone, the folder is no longer its run's."""
    if not path.exists():
        raise FileNotFoundError(f"{path} was removed.")
