"""Linear regression on the flattened tensor, with any number of ridges for the price of one."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from seaglass.tensor.regression.own_inputs import OwnInputs

PIECE_CELLS = 2**22  # copied out of a view of windows at a time


def ridge_path(
    x: NDArray, y: NDArray, rows: NDArray, ridges: Sequence[float], target_mode: int | None = None
) -> list[tuple[NDArray, float | NDArray]]:
    """Weights and intercept that minimise mean squared error + ridge · ‖w‖², for each ridge.

    A ridge of 0 gives the shortest least-squares solution. The smaller of the two Gram matrices
    is decomposed, once. With `target_mode`, each entry of that mode has a regression of its own.
    """
    if target_mode is not None:
        return OwnInputs(x, y, rows, None, target_mode).ridge_path(list(ridges))
    flat = x.reshape(len(x), -1)
    target = y[rows] - y[rows].mean()
    dual = len(rows) < flat.shape[1]
    sums = [flat[part].sum(0, dtype=float) for part in _split(rows, flat.shape[1])]
    mean = np.sum(sums, axis=0) / len(rows)

    def pieces() -> Iterator[NDArray]:
        """The centred design, or its transpose for the dual, a few rows at a time."""
        if not dual:
            return (flat[part] - mean for part in _split(rows, flat.shape[1]))
        columns = (slice(c[0], c[-1] + 1) for c in _split(np.arange(flat.shape[1]), len(rows)))
        return ((flat[rows, part] - mean[part]).T for part in columns)

    values, vectors = linalg.eigh(sum(piece.T @ piece for piece in pieces()), driver="evd")
    real = values > 1e-12 * values[-1]
    values, vectors = values[real], vectors[:, real]
    if not dual:
        parts = zip(_split(target, flat.shape[1]), pieces(), strict=True)
        target = sum(part @ piece for part, piece in parts)
    solutions = vectors @ ((target @ vectors) / (values + len(rows) * np.c_[list(ridges)])).T
    if dual:
        solutions = np.vstack([piece @ solutions for piece in pieces()])
    return [(w.reshape(x.shape[1:]), float(y[rows].mean() - mean @ w)) for w in solutions.T]


def _split(items: NDArray, width: int) -> list[NDArray]:
    return np.array_split(items, min(len(items), len(items) * width // PIECE_CELLS + 1))
