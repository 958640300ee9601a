"""Torch's recurrent operations, and the one place that knows their positional arguments.

Torch does not document them. tests/attribution/test_operations.py fails when they change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seaglass.attribution.arrays import as_array
from seaglass.attribution.recurrent import cell

KINDS = {
    torch.lstm: cell.LSTM,
    torch.gru: cell.GRU,
    torch.rnn_tanh: cell.TANH,
    torch.rnn_relu: cell.RELU,
}
CELLS: dict[Callable, Callable] = {
    torch.lstm_cell: torch.lstm,
    torch.gru_cell: torch.gru,
    torch.rnn_tanh_cell: torch.rnn_tanh,
    torch.rnn_relu_cell: torch.rnn_relu,
}


class UnknownOperationError(RuntimeError):
    """Torch called a recurrent operation in a way that Seaglass does not know."""

    def __init__(self, func: Callable) -> None:
        super().__init__(
            f"Seaglass does not know how torch {torch.__version__} calls torch.{func.__name__}. "
            "Your model is not at fault. Upgrade Seaglass, or install an earlier torch."
        )


@dataclass(frozen=True)
class Operation:
    """One call of a stack of layers, or of a cell."""

    func: Callable
    x: Tensor
    state: list[Tensor]  # h, and for an LSTM c
    weights: list[Tensor]
    depth: int = 1
    bidirectional: bool = False
    batch_first: bool = False
    batch_sizes: Tensor | None = None  # of a packed input
    options: tuple = ()  # the arguments after the weights, as they came

    @classmethod
    def decode(cls, func: Callable, args: Sequence) -> "Operation":
        """From the arguments of one of KINDS or CELLS."""
        match args:
            case (Tensor() as x, state, Tensor(), Tensor(), *biases) if (
                func in CELLS and len(biases) <= 2
            ):
                return cls(func, x, _parts(state), [w for w in args[2:] if w is not None])
            # Has biases, layers, dropout, training, bidirectional and, unless packed, batch_first.
            case (x, state, [*weights], bool(), int(depth), _, bool(), bool(both), bool(first)):
                return cls(func, x, _parts(state), weights, depth, both, first, None, (*args[3:],))
            case (x, sizes, state, [*weights], bool(), int(depth), _, bool(), bool(both)):
                return cls(func, x, _parts(state), weights, depth, both, False, sizes, (*args[4:],))
        raise UnknownOperationError(func)

    @property
    def suits_our_cell(self) -> bool:
        """Whether the compiled cell can run this stack of layers."""
        return bool(
            self.x.dtype == torch.float32
            and self.x.device.type == "cpu"
            and self.state[0].shape == self.state[-1].shape  # no LSTM with projections
            and (self.batch_sizes is None or self.batch_sizes[-1] == self.state[0].shape[1])
            and np.isfinite(as_array(self.x)).all()  # our cell would hide a NaN
        )

    @property
    def levels(self) -> NDArray:
        """(depth, directions): the layers' places in the state."""
        return np.arange(len(self.state[0])).reshape(self.depth, -1)

    @property
    def layer_weights(self) -> list[list[Tensor]]:
        """The weights of each direction of each layer."""
        each = len(self.weights) // len(self.state[0])
        return [self.weights[i : i + each] for i in range(0, len(self.weights), each)]

    def as_layer(self) -> "Operation":
        """A cell's call, as that of one layer on one step."""
        options = len(self.weights) > 2, 1, 0.0, False, False, False
        state = [part[None] for part in self.state]
        return Operation(CELLS[self.func], self.x[None], state, self.weights, options=options)

    def run(self, state: list[Tensor]) -> tuple[Tensor, ...]:
        """Torch's own result for a stack of layers, from another state."""
        inputs = [self.x] if self.batch_sizes is None else [self.x, self.batch_sizes]
        start = state if self.func is torch.lstm else state[0]
        return self.func(*inputs, start, self.weights, *self.options)


def _parts(state: Any) -> list[Tensor]:
    return [state] if isinstance(state, Tensor) else list(state)
