"""Cutting work into batches of one shape and of bounded size."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

NUMBERS = 2**19  # in one batch: large enough to hide Python, small enough for the cache


@cache
def keep_freed_memory() -> None:
    """Call it before many batches, so that each can reuse the memory of the last.

    Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it hands
    every batch's arrays back to the system, and the page faults cost more than the arithmetic.
    """
    np.empty(30 * 2**20, np.uint8)


def blocks(count: int, size: int) -> Iterator[slice]:
    """Slices over `count` items of `size` numbers each."""
    step = max(NUMBERS // max(size, 1), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def alike(labels: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Each distinct label, with the positions that hold it."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
