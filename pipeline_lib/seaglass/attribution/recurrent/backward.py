"""Quick gradients through a module's LSTM, GRU and RNN layers. The rest stays with autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seaglass.attribution.arrays import as_array
from seaglass.attribution.recurrent import cell, through_time
from seaglass.attribution.recurrent.operations import KINDS, Operation
from seaglass.attribution.recurrent.recurrence import Layer


class QuickGradients(TorchFunctionMode):
    """Inside it, recurrent layers give gradients by their inputs and states, but not by weights.

    Call the module in eval mode. What our own cell cannot run is left to torch.
    """

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        if func in KINDS and not kwargs:
            operation = Operation.decode(func, args)
            # Torch has a fused kernel of its own, as quick as ours, for an LSTM that is not packed.
            fused = func is torch.lstm and operation.batch_sizes is None
            # A weight that a module computes may depend on the input.
            constant = all(weight.is_leaf for weight in operation.weights)
            if constant and not fused and operation.suits_our_cell:
                return _stack(operation)
        return func(*args, **(kwargs or {}))


def _stack(operation: Operation) -> tuple[Tensor, ...]:
    x, kind, h0, c0 = operation.x, KINDS[operation.func], operation.state[0], operation.state[-1]
    u, rows, weights = x.reshape(-1, x.shape[-1]), h0.shape[1], operation.layer_weights
    flat = np.arange(len(u))
    places = flat.reshape(rows, -1).T if operation.batch_first else flat.reshape(-1, rows)
    last = []
    for level in operation.levels:
        directions = []
        for i, order in zip(level, (1, -1), strict=False):
            out, *state = _Layer.apply(kind, weights[i], places[::order].copy(), u, h0[i], c0[i])
            directions.append(out)
            last.append(state[: len(operation.state)])
        u = torch.cat(directions, dim=1) if operation.bidirectional else directions[0]
    return u.view(*x.shape[:-1], -1), *map(torch.stack, zip(*last, strict=True))


class _Layer(torch.autograd.Function):
    """One direction of one layer, on flat inputs: see `through_time`."""

    @staticmethod
    def forward(
        ctx: Any, kind: int, weights: list[Tensor], places: NDArray, u: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        layer, (h, c) = Layer.of(kind, weights), (as_array(part).copy() for part in state)
        out, derivatives = through_time.forward(
            kind, layer.w_in, layer.w_rec, _contiguous(u), places, h, c
        )
        ctx.set_materialize_grads(False)
        ctx.kind, ctx.weights, ctx.places, ctx.state_shape = kind, weights, places, h.shape
        ctx.save_for_backward(torch.from_numpy(derivatives))  # so that autograd frees it
        return tuple(map(torch.from_numpy, (out, h, c)))

    @staticmethod
    def backward(ctx: Any, by_out: Tensor | None, *by_state: Tensor | None) -> tuple:
        by_h, by_c = (
            np.zeros(ctx.state_shape, cell.F) if part is None else as_array(part).copy()
            for part in by_state
        )
        w_in, w_rec, derivatives = map(_contiguous, [*ctx.weights[:2], *ctx.saved_tensors])
        by_every_h = by_h[:0] if by_out is None else _contiguous(by_out)
        by_u = through_time.backward(
            ctx.kind, w_in, w_rec, derivatives, ctx.places, by_every_h, by_h, by_c
        )
        return None, None, None, *map(torch.from_numpy, (by_u, by_h, by_c))


def _contiguous(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(as_array(tensor))
