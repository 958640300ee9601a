"""Training inputs, laid out so that a sweep over all modes reads them only twice."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seaglass.errors import InputError

# Past this many cells a pass is bound by memory, and single precision halves it.
DOUBLE_PRECISION_CELLS = 2**22


def are_windows(x: NDArray) -> bool:
    """Whether each sample is the one before it, moved one place along mode 0."""
    if x.ndim < 3 or min(x.shape[:2]) < 2:
        return False
    if x.strides[0] == x.strides[1]:
        return True
    return np.array_equal(x[1, :-1], x[0, 1:]) and np.array_equal(x[1:, :-1], x[:-1, 1:])


def windows_of(series: NDArray, length: int) -> NDArray:
    """(times, ...) as a view (windows, length, ...)."""
    return np.moveaxis(sliding_window_view(series, length, axis=0), -1, 1)


def khatri_rao(factors: list[NDArray], rank: int) -> NDArray:
    """Each component's outer product over these modes, flattened: (rank, cells)."""
    product = np.ones((rank, 1))
    for factor in factors:
        product = (product[:, :, None] * factor[:, None, :]).reshape(rank, -1)
    return product


def shares_of(
    count: int, rows: NDArray | None, sample_weight: NDArray | None
) -> tuple[NDArray, NDArray]:
    """Those of the rows that have any weight, and each one's share of it. By default all do."""
    rows = np.arange(count) if rows is None else rows
    weights = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
    if not weights.any():
        raise InputError(
            "The `sample_weight` of every training sample is zero. Give some a weight."
        )
    return rows[weights > 0], weights[weights > 0] / weights.sum(dtype=float)


class Samples:
    """The chosen rows of x, centred and scaled, each a matrix of outer modes by inner modes.

    Contracting one side of that matrix gives all that the other side's modes need. Rolling
    windows are kept as the series behind them.
    """

    def __init__(self, x: NDArray, rows: NDArray, shares: NDArray) -> None:
        self.shape = x.shape[1:]
        modes = list(range(len(self.shape)))
        x, rows = x[rows.min() : rows.max() + 1], rows - rows.min()
        chosen = slice(None) if np.array_equal(rows, np.arange(len(x))) else rows
        self._rows: NDArray | slice = slice(None)
        if are_windows(x):
            series, lagged = np.concatenate([x[:, 0], x[-1, 1:]])[:, None], modes[:1]
            # A time counts once for each window that holds it.
            shares = np.convolve(np.bincount(rows, shares), np.ones(x.shape[1]) / x.shape[1])
            self._rows = chosen
        else:
            series, lagged = x[chosen], []
        self.inner = _inner_modes(self.shape, modes[len(lagged) :])
        self.outer = [mode for mode in modes if mode not in self.inner]
        self._lags = self.shape[0] if lagged else 1

        series = series.transpose(0, *(mode + 1 for mode in self.outer + self.inner))
        self.dtype: np.dtype = np.dtype(
            float if series.size * self._lags <= DOUBLE_PRECISION_CELLS else np.float32
        )
        # Taking the first sample off before rounding keeps small changes on a large offset.
        cells = np.subtract(series, series[0].copy(), out=np.empty(series.shape, self.dtype))
        flat = cells.reshape(len(cells), -1)
        flat -= shares.astype(self.dtype) @ flat
        self.scale = math.sqrt(shares @ np.vecdot(flat, flat) / flat.shape[1]) or 1.0

        width = math.prod(self.shape[mode] for mode in self.inner)
        self._series = cells.reshape(len(cells), 1, -1, width)
        self._matrices = windows_of(self._series, self._lags).reshape(
            len(cells) - self._lags + 1, 1, -1, width
        )

    def keep(self, side: list[int], factors: list[NDArray]) -> NDArray:
        """Contract the other side's modes with each component: (samples, rank, cells of `side`)."""
        rank = len(factors[0])
        others = [factors[mode] for mode in self.outer + self.inner if mode not in side]
        weights = (khatri_rao(others, rank) / self.scale).astype(self.dtype)
        # A product for each sample and component stays in cache, and beats one thin product.
        if side == self.inner:
            kept = np.vecmat(weights, self._matrices)
        else:
            lagged = windows_of(np.matvec(self._series, weights), self._lags)
            kept = lagged.swapaxes(1, 2).reshape(len(lagged), rank, -1)
        return kept[self._rows]


def _inner_modes(shape: tuple[int, ...], candidates: list[int]) -> list[int]:
    """The largest mode, and as many more as keep the two sides near the same size."""
    largest, *rest = sorted(candidates, key=lambda mode: (shape[mode], mode), reverse=True)
    inner = [largest]
    for mode in rest:
        if math.prod(shape[m] for m in [*inner, mode]) ** 2 <= math.prod(shape):
            inner.append(mode)
    return sorted(inner)
