"""The inner loops of backpropagation through time, for the inputs and never the weights.

The forward pass keeps each step's local derivatives, so the backward pass only multiplies.
Inputs and outputs are flat, (steps × rows, width), and `places` (steps, rows) says where each row
of each step lies. So no layout or direction needs a copy. Weights are as in `cell.run_layer`.
"""

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.compiled import compiled
from seaglass.attribution.recurrent.cell import GRU, LSTM, TANH, F, copy_row, sigmoid, tanh

CHUNK = 128  # rows at once, so that a step's gates stay in the cache
DERIVATIVES = (6, 5, 1, 1)  # kept for each unit, by the kind of cell
ONE = F(1)


@compiled
def forward(
    kind: int, w_in: NDArray, w_rec: NDArray, u: NDArray, places: NDArray, h: NDArray, c: NDArray
) -> tuple[NDArray, NDArray]:
    """Every h, and the derivatives (steps, rows, some, units). The states h and c move in place."""
    (steps, rows), width, units = places.shape, u.shape[1], h.shape[1]
    out = np.empty((len(u), units), F)
    derivatives = np.empty((steps, rows, DERIVATIVES[kind], units), F)
    for start in range(0, rows, CHUNK):
        n = min(CHUNK, rows - start)
        x, state = np.ones((n, width + 1), F), np.ones((n, units + 1), F)
        fed, recurrent = np.empty((n, w_in.shape[1]), F), np.empty((n, w_in.shape[1]), F)
        for i in range(n):
            copy_row(h, start + i, state, i, units)
        for t in range(steps):
            for i in range(n):
                copy_row(u, places[t, start + i], x, i, width)
            np.dot(x, w_in, fed)
            np.dot(state, w_rec, recurrent)
            a, b = fed.reshape(n, -1, units), recurrent.reshape(n, -1, units)
            _step(kind, a, b, state, c[start : start + n], derivatives[t, start : start + n])
            for i in range(n):
                copy_row(state, i, out, places[t, start + i], units)
        for i in range(n):
            copy_row(state, i, h, start + i, units)
    return out, derivatives


@compiled
def _step(kind: int, a: NDArray, b: NDArray, h: NDArray, c: NDArray, d: NDArray) -> None:
    """Advance h and c from the input's part `a` of the gates and the state's part `b`.

    Loops that write to few rows vectorise, so d first holds the gates, and then the derivatives.
    """
    rows, _, units = a.shape
    for i in range(rows):
        if kind == LSTM:
            for gate in (0, 1, 3):
                for k in range(units):
                    d[i, gate, k] = sigmoid(a[i, gate, k] + b[i, gate, k])
            for k in range(units):
                d[i, 2, k] = tanh(a[i, 2, k] + b[i, 2, k])
            for k in range(units):  # of the new c: by the old c, and by the first three gates
                keep = d[i, 5, k] = d[i, 1, k]
                d[i, 1, k] = c[i, k] * keep * (ONE - keep)
            for k in range(units):
                enter, new = d[i, 0, k], d[i, 2, k]
                c[i, k] = d[i, 5, k] * c[i, k] + enter * new
                d[i, 0, k], d[i, 2, k] = new * enter * (ONE - enter), enter * (ONE - new * new)
            for k in range(units):  # of h: by the last gate, and by the new c
                show, shown = d[i, 3, k], tanh(c[i, k])
                h[i, k] = show * shown
                d[i, 3, k], d[i, 4, k] = shown * show * (ONE - show), show * (ONE - shown * shown)
        elif kind == GRU:
            for k in range(units):
                d[i, 3, k] = sigmoid(a[i, 0, k] + b[i, 0, k])
            for k in range(units):
                d[i, 4, k] = sigmoid(a[i, 1, k] + b[i, 1, k])
            for k in range(units):
                d[i, 2, k] = tanh(a[i, 2, k] + d[i, 3, k] * b[i, 2, k])
            for k in range(units):  # of h: by the three gates; then come `reset` and `keep`
                keep, new = d[i, 4, k], d[i, 2, k]
                kept = keep * (h[i, k] - new)
                h[i, k] = new + kept
                d[i, 1, k], d[i, 2, k] = kept * (ONE - keep), (ONE - keep) * (ONE - new * new)
            for k in range(units):
                d[i, 0, k] = d[i, 2, k] * b[i, 2, k] * d[i, 3, k] * (ONE - d[i, 3, k])
        else:
            for k in range(units):
                total = a[i, 0, k] + b[i, 0, k]
                new = h[i, k] = tanh(total) if kind == TANH else max(total, F(0))
                d[i, 0, k] = ONE - new * new if kind == TANH else F(total > 0)


@compiled
def backward(
    kind: int,
    w_in: NDArray,
    w_rec: NDArray,
    derivatives: NDArray,
    places: NDArray,
    by_out: NDArray,
    by_h: NDArray,
    by_c: NDArray,
) -> NDArray:
    """The gradient by the inputs, from that by every h, which is empty if only the last counts.

    The gradients by the last h and c become those by the first, in place. The weights are
    torch's own: (gates × units, inputs).
    """
    (steps, rows), width, units = places.shape, w_in.shape[1], by_h.shape[1]
    by_u = np.empty((steps * rows, width), F)
    for start in range(0, rows, CHUNK):
        n = min(CHUNK, rows - start)
        h, c = by_h[start : start + n], by_c[start : start + n]
        flat, x, through = np.empty((n, len(w_in)), F), np.empty((n, width), F), np.empty_like(h)
        gates = flat.reshape(n, -1, units)
        for t in range(steps - 1, -1, -1):
            d = derivatives[t, start : start + n]
            for i in range(n):
                place = places[t, start + i]
                for k in range(units if len(by_out) else 0):
                    h[i, k] += by_out[place, k]
                for k in range(units if kind == LSTM else 0):
                    c[i, k] += h[i, k] * d[i, 4, k]
                for gate in range(gates.shape[1]):
                    source = c if kind == LSTM and gate < 3 else h
                    for k in range(units):
                        gates[i, gate, k] = source[i, k] * d[i, gate, k]
                for k in range(units if kind == LSTM else 0):
                    c[i, k] *= d[i, 5, k]
            np.dot(flat, w_in, x)
            for i in range(n):
                copy_row(x, i, by_u, places[t, start + i], width)
                for k in range(units if kind == GRU else 0):
                    gates[i, 2, k] *= d[i, 3, k]
            np.dot(flat, w_rec, through if kind == GRU else h)
            for i in range(n if kind == GRU else 0):
                for k in range(units):
                    h[i, k] = through[i, k] + h[i, k] * d[i, 4, k]
    return by_u
