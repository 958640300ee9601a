"""Reaching the hidden layers of a module's head, as RNN cells without a state."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from seaglass.attribution.arrays import as_array
from seaglass.attribution.recurrent import cell
from seaglass.attribution.recurrent.recurrence import Layer, RunLayer

ACTIVATIONS: dict[Callable, int] = {
    **dict.fromkeys([functional.relu, torch.relu, Tensor.relu], cell.RELU),
    **dict.fromkeys([torch.tanh, Tensor.tanh], cell.TANH),
}
MOST_UNITS = 512  # a layer's slopes cost the square of its units


class DenseLayers(TorchFunctionMode):
    """Inside it, `run_layer` runs each linear map that goes straight into a ReLU or a tanh.

    The games never see this: it serves only to fit their surrogates.
    """

    def __init__(self, run_layer: RunLayer) -> None:
        super().__init__()
        self._run_layer = run_layer
        self._linear: tuple[Tensor, Sequence] | None = None  # the last one's result and arguments

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        if func in ACTIVATIONS and args and self._linear and args[0] is self._linear[0]:
            return self._run(ACTIVATIONS[func], *self._linear[1]).view_as(args[0])
        result = func(*args, **(kwargs or {}))
        if func is functional.linear and not kwargs and args[1].dim() == 2:
            suits = result.dtype == torch.float32 and result.device.type == "cpu"
            suits &= result.numel() > 0 and result.shape[-1] <= MOST_UNITS
            self._linear = (result, args) if suits else None
        return result

    def _run(self, kind: int, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        units, inputs = weight.shape
        zeros = weight.new_zeros(units)
        parameters = weight, zeros.expand(units, units), zeros if bias is None else bias, zeros
        u = as_array(x).reshape(1, -1, inputs)
        state = np.zeros((1, units), cell.F)
        h, _ = self._run_layer(Layer.of(kind, parameters), u, state, state, u.shape[1])
        return torch.from_numpy(h)
