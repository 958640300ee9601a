"""Reaching the LSTM, GRU and RNN layers and cells inside a module, without changing the module.

While a call runs, torch hands its recurrent operations to `Recurrence`, in this thread only. That
lets it start them from a carried state, and run them with a cell that shares work between rows.
"""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seaglass.attribution.arrays import as_array
from seaglass.attribution.recurrent import cell
from seaglass.attribution.recurrent.operations import CELLS, KINDS, Operation

SORTS = {torch.sort, torch.argsort, Tensor.sort, Tensor.argsort}


@dataclass(frozen=True)
class Layer:
    """One direction of one layer. Weights are (inputs + 1, gates × units), with the bias last."""

    kind: int
    w_in: NDArray
    w_rec: NDArray

    @classmethod
    def of(cls, kind: int, parameters: Sequence[Tensor]) -> "Layer":
        """From torch's weights and, if it has them, biases."""
        w_in, w_rec, *biases = map(as_array, parameters)
        b_in, b_rec = biases or np.zeros((2, len(w_in)), np.float32)
        stacked = (np.vstack([w_in.T, b_in]), np.vstack([w_rec.T, b_rec]))
        return cls(kind, *map(np.ascontiguousarray, stacked))

    def run(self, u: NDArray, h: NDArray, c: NDArray, block: int) -> tuple[NDArray, NDArray]:
        """Every h and the last c: see `cell.run_layer`."""
        u, h, c = map(np.ascontiguousarray, (u, h, c))
        return cell.run_layer(self.kind, self.w_in, self.w_rec, u, h, c, block)


RunLayer = Callable[[Layer, NDArray, NDArray, NDArray, int], tuple[NDArray, NDArray]]
Prepared = MutableMapping[tuple[Tensor, ...], list[Layer]]


class Recurrence(TorchFunctionMode):
    """For one call of the module.

    A state is (rows, numbers): the h and c of all layers, side by side. `state` replaces the first
    state that the module would use; it has a row for each row of the batch, or for each `block`
    rows. `run_layer` runs each layer that suits our own cell.
    """

    def __init__(
        self,
        prepared: Prepared,
        state: NDArray | None = None,
        block: int = 0,
        run_layer: RunLayer = Layer.run,
    ) -> None:
        super().__init__()
        self._prepared, self._state, self._block = prepared, state, block
        self._run_layer = run_layer
        self._read = 0
        self.before: list[Tensor] = []  # the states that the module asked to start from
        self.after: list[Tensor] = []

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        if func in SORTS and args and args[0].dim() == 1 and not args[0].is_floating_point():
            return _stable_sort(func, *args, **(kwargs or {}))
        if kwargs or not (func in KINDS or func in CELLS):
            return func(*args, **(kwargs or {}))
        operation = Operation.decode(func, args)
        if func in KINDS:
            return self._stack(operation)
        _, *last = self._stack(operation.as_layer())
        return tuple(part[0] for part in last) if len(last) > 1 else last[0][0]

    def _stack(self, operation: Operation) -> tuple[Tensor, ...]:
        own, rows = operation.state, operation.state[0].shape[1]
        start = own if self._state is None else [self._carried(like) for like in own]
        result = self._fused(operation, start, rows)
        if result is None:
            result = operation.run([s.repeat_interleave(rows // s.shape[1], dim=1) for s in start])
        self.before += own
        self.after += result[1:]
        return result

    def _carried(self, like: Tensor) -> Tensor:
        assert self._state is not None
        layers, _, units = like.shape
        part = self._state[:, self._read : self._read + layers * units]
        self._read += layers * units
        return torch.from_numpy(part.reshape(-1, layers, units)).to(like).transpose(0, 1)

    def _fused(
        self, operation: Operation, start: list[Tensor], rows: int
    ) -> tuple[Tensor, ...] | None:
        """The operation's result by our own cell, or None for a case that is left to torch."""
        x, kind, sizes = operation.x, KINDS[operation.func], operation.batch_sizes
        packed, batch_first = sizes is not None, operation.batch_first
        block = self._block if self._block and rows % self._block == 0 else rows
        if not operation.suits_our_cell or start[0].shape[1] not in (rows, rows // block):
            return None
        u = as_array(x)
        u = u.reshape(-1, rows, u.shape[1]) if packed else u.swapaxes(0, 1) if batch_first else u
        h0, c0 = as_array(start[0]), as_array(start[-1])
        layers = self._layers(kind, operation)
        last_h, last_c = [], []
        for level in operation.levels:
            directions = []
            for index, order in zip(level, (1, -1), strict=False):
                h, c = self._run_layer(layers[index], u[::order], h0[index], c0[index], block)
                directions.append(h[::order])
                last_h.append(h[-1])
                last_c.append(c)
            u = np.concatenate(directions, axis=2) if operation.bidirectional else directions[0]
        u = u.reshape(-1, u.shape[2]) if packed else u.swapaxes(0, 1) if batch_first else u
        last = [np.stack(last_h)]  # a copy, because the module may write to its outputs
        if kind == cell.LSTM:
            last.append(np.stack(last_c) if len(last_c) > 1 else last_c[0][None])
        return tuple(map(torch.from_numpy, [u, *last]))

    def _layers(self, kind: int, operation: Operation) -> list[Layer]:
        if (key := tuple(operation.weights)) not in self._prepared:  # tensors hash by identity
            self._prepared[key] = [Layer.of(kind, part) for part in operation.layer_weights]
        return self._prepared[key]


def _stable_sort(
    sort: Callable, input: Tensor, dim: int = -1, descending: bool = False, **rest: Any
) -> Any:
    """Packing sorts a batch by length. Ours are all equal, and must stay in line with the state."""
    return sort(input, dim=dim, descending=descending, **rest | {"stable": True})


def as_state(parts: list[Tensor], rows: int) -> NDArray:
    """The tensors (layers, rows, units) of a call, as one state."""
    layers = [layer for part in parts for layer in as_array(part)]
    return np.hstack(layers) if layers else np.empty((rows, 0), np.float32)
