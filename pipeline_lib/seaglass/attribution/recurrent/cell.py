"""The LSTM, GRU and RNN cells in float32, sharing work between the coalitions of a game."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from seaglass.attribution.compiled import compiled

LSTM, GRU, TANH, RELU = range(4)
CHUNK = 1024  # rows at once: BLAS repacks the weights for each product
F = np.float32
LARGEST_SHARED = F(100)  # a larger input would swamp the other rows' digits


@njit(inline="always")
def tanh(x: np.float32) -> np.float32:
    """A minimax rational fit, as good as float32. Unlike the library's tanh, it vectorises."""
    x = min(max(x, F(-8.6)), F(8.6))
    z = x * x
    p = F(0.1340955581) + z * (F(3.529525035e-3) + z * (F(2.11715281e-5) + z * F(1.414661947e-8)))
    q = F(0.4674288126) + z * (F(2.600593594e-2) + z * (F(3.341279324e-4) + z * F(8.09771179e-7)))
    return x * (F(1) + z * p) / (F(1) + z * q)


@njit(inline="always")
def sigmoid(x: np.float32) -> np.float32:
    """By way of `tanh`, so that it vectorises too."""
    return F(0.5) + F(0.5) * tanh(F(0.5) * x)


@compiled
def activate(
    kind: int,
    centre: NDArray,
    moves: NDArray,
    picks: NDArray,
    recurrent: NDArray,
    h: NDArray,
    c: NDArray,
) -> None:
    """Advance h and c in place. Gates are (rows, gates, units); `recurrent` may have one row.

    The input's part of a row's gates is centre + moves[m] for a pick of m, and centre − moves[m]
    for a pick of ~m.
    """
    units = c.shape[1]
    for row in range(len(h)):
        m, s = (picks[row], F(1)) if picks[row] >= 0 else (~picks[row], F(-1))
        r = row if len(recurrent) > 1 else 0
        if kind == LSTM:
            for k in range(units):
                enter = sigmoid(centre[0, k] + s * moves[m, 0, k] + recurrent[r, 0, k])
                keep = sigmoid(centre[1, k] + s * moves[m, 1, k] + recurrent[r, 1, k])
                new = tanh(centre[2, k] + s * moves[m, 2, k] + recurrent[r, 2, k])
                c[row, k] = keep * c[row, k] + enter * new
            for k in range(units):
                show = sigmoid(centre[3, k] + s * moves[m, 3, k] + recurrent[r, 3, k])
                h[row, k] = show * tanh(c[row, k])
        elif kind == GRU:
            for k in range(units):
                reset = sigmoid(centre[0, k] + s * moves[m, 0, k] + recurrent[r, 0, k])
                keep = sigmoid(centre[1, k] + s * moves[m, 1, k] + recurrent[r, 1, k])
                new = tanh(centre[2, k] + s * moves[m, 2, k] + reset * recurrent[r, 2, k])
                h[row, k] = new + keep * (h[row, k] - new)
        else:
            for k in range(units):
                total = centre[0, k] + s * moves[m, 0, k] + recurrent[r, 0, k]
                h[row, k] = tanh(total) if kind == TANH else max(total, F(0))


@njit(inline="always")
def copy_row(source: NDArray, i: int, target: NDArray, j: int, width: int) -> None:
    """One row. Numba's slice assignment is several times slower."""
    for k in range(width):
        target[j, k] = source[i, k]


@compiled
def _deviations(u: NDArray, middle: NDArray, out: NDArray, picks: NDArray) -> int:
    """Describe rows by their middle and as few deviations from it as will do; how many.

    A row that repeats the one before needs none of its own. Nor does a coalition's complement,
    which lies opposite it unless the module has mixed its columns by more than a linear map.
    """
    rows, width = u.shape
    for j in range(width):
        halfway = F(0.5) * (u[0, j] + u[min(1, rows - 1), j])
        middle[0, j] = halfway if abs(halfway) < LARGEST_SHARED else F(0)
    count = 0
    for i in range(rows):
        unequal = unpaired = 0
        for j in range(width):
            a, b = u[max(i - 1, 0), j], u[i, j]
            out[count, j] = b - middle[0, j]
            unequal += a != b
            unpaired += abs(F(0.5) * (a + b) - middle[0, j]) > F(2e-7) * (abs(a) + abs(b))
        if i and not unequal:
            picks[i] = picks[i - 1]
        elif i % 2 and not unpaired:
            picks[i] = ~picks[i - 1]
        else:
            picks[i] = count
            count += 1
    return count


@compiled
def run_layer(
    kind: int, w_in: NDArray, w_rec: NDArray, u: NDArray, h0: NDArray, c0: NDArray, block: int
) -> tuple[NDArray, NDArray]:
    """Every h (steps, rows, units) and the last c, for inputs u (steps, rows, width).

    Each `block` rows belong to one game. The first state has a row for each row or for each
    block. Weights are (inputs + 1, gates × units), with the bias last.
    """
    steps, rows, width = u.shape
    units = len(w_rec) - 1
    gates = w_in.shape[1] // units
    out = np.empty((steps, rows, units), F)
    last_c = np.empty((rows if kind == LSTM else 0, units), F)
    chunk = min(CHUNK, block)
    h, c = np.empty((chunk, units + 1), F), np.empty((chunk, units), F)
    h[:, units] = 1
    middle, deviations = np.ones((1, width + 1), F), np.empty((chunk, width), F)
    centre, picks = np.empty(gates * units, F), np.empty(chunk, np.int64)
    moves, recurrent = np.empty((chunk, gates * units), F), np.empty((chunk, gates * units), F)
    shared = len(h0) < rows
    for first in range(0, rows, block):
        for start in range(first, first + block, chunk):
            n = min(chunk, first + block - start)
            for i in range(n):
                source = first // block if shared else start + i
                copy_row(h0, source, h, i, units)
                copy_row(c0, source, c, i, units if kind == LSTM else 0)
            for t in range(steps):
                moved = _deviations(u[t, start : start + n], middle, deviations, picks)
                np.dot(middle[0], w_in, centre)
                np.dot(deviations[:moved], w_in[:width], moves[:moved])
                states = 1 if shared and t == 0 else n
                if states == 1:
                    np.dot(h[0], w_rec, recurrent[0])
                else:
                    np.dot(h[:n], w_rec, recurrent[:n])
                activate(
                    kind,
                    centre.reshape(gates, units),
                    moves[:moved].reshape(moved, gates, units),
                    picks,
                    recurrent[:states].reshape(states, gates, units),
                    h[:n],
                    c[:n],
                )
                for i in range(n):
                    copy_row(h, i, out[t], start + i, units)
            for i in range(n if kind == LSTM else 0):
                copy_row(c, i, last_c, start + i, units)
    return out, last_c
