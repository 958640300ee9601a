"""The sizes past which Seaglass refuses, before it allocates. docs/files.md lists them."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from seaglass.errors import InputError


def _memory() -> int:
    """In bytes: what SEAGLASS_MEMORY_GB says, or else the machine's or its container's."""
    if stated := os.environ.get("SEAGLASS_MEMORY_GB"):
        return int(float(stated) * 2**30)
    sizes = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2, and v1
        with suppress(OSError, ValueError):  # no container, or "max"
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)


# What one process may hold. With the copies that reading, sorting and encoding make, a cell takes
# about 40 bytes.
MEMORY = _memory()
CELLS = MEMORY // 40
ROWS = CELLS // 4
PANEL_CELLS = CELLS // 3  # times × entities × fields

STEPS = 100_000  # of one subject
FEATURES = 5_000  # columns of a table
CATEGORIES = 200  # classes of a label; a column keeps this many of its levels, the commonest
PLAYERS = 8_192  # in one game
BASELINE_SIZE = 15_000  # the lesser of a tensor run's training windows and the cells of one

IN_PARTITIONS = "The flows take a larger table in parts, if it is Parquet or many files."


def require_room(cells: float, what: str, remedy: str) -> None:
    """Refuse to hold so many cells at once. `what` makes them, as "The rows and inputs" do."""
    if cells > CELLS:
        raise InputError(f"{what} do not fit in {memory_in_words()}. {remedy}")


def memory_in_words() -> str:
    """Such as "the 16 GB of memory here"."""
    return f"the {MEMORY / 2**30:.3g} GB of memory here"
