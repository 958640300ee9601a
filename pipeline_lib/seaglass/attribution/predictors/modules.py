"""Torch modules as predictors: borrowed for a while, and given back as they were."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import chain
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.attribution.arrays import Precision, as_array
from seaglass.attribution.chunks import NUMBERS
from seaglass.attribution.predictors.arguments import is_lengths
from seaglass.attribution.predictors.marking import Marks
from seaglass.attribution.predictors.outputs import Output
from seaglass.attribution.predictors.predictor import (
    REQUIRED,
    Arrays,
    Cells,
    Gradients,
    Predictor,
    Reach,
    named_parameters,
)
from seaglass.attribution.recurrent.backward import QuickGradients
from seaglass.attribution.recurrent.recurrence import Recurrence
from seaglass.errors import InputError
from seaglass.models.architectures.recurrent import is_recurrent
from seaglass.models.devices import without_cudnn

# Threads may share a module. The last one to finish gives it its modes back.
_LOCK = Lock()
_BORROWERS: Counter[nn.Module] = Counter()
_MODES: dict[nn.Module, bool] = {}


class ModulePredictor(Predictor):
    """A module, which gets tensors on its own device. Call it inside `evaluating(module)`."""

    model: nn.Module
    differentiable = True

    def __init__(self, module: nn.Module, output: Output, dtype: np.dtype) -> None:
        super().__init__(module, output)
        weight = _typical_weight(module)
        self._like = torch.from_numpy(np.empty(0, dtype)) if weight is None else weight
        self.eps, self.recurrent = torch.finfo(self._like.dtype).eps, is_recurrent(module)

    def __call__(self, arguments: Arrays, recurrence: Recurrence | None = None) -> NDArray:
        """With `recurrence`, that runs its recurrent layers."""
        tensors = self._tensors(arguments)
        with recurrence or nullcontext():
            y = self._call(tensors)
        return as_array(y)

    def gradients(self, arguments: Arrays, names: Collection[str], watched: Callable) -> Gradients:
        """By a backward pass for each output, which leaves the weights' `grad` alone."""
        try:
            with torch.inference_mode(False), torch.enable_grad():
                tensors = self._tensors(arguments)
                inputs = {n: tensors[n].requires_grad_() for n in names}
                with QuickGradients() if self.recurrent else nullcontext():
                    # The module may write to its arguments, which autograd allows only in copies.
                    y = self._call(tensors | {name: x.clone() for name, x in inputs.items()})
                places = watched(np.arange(y.numel()).reshape(y.shape))
                y = y.reshape(-1)[torch.from_numpy(places.copy())]
                return as_array(y), [_backward(output.sum(), inputs) for output in y.unbind(1)]
        except (InputError, RuntimeError, AttributeError):  # it detaches, or leaves torch
            return super().gradients(arguments, names, watched)

    def parameters(self) -> dict[str, Any]:
        """Those of `forward`."""
        if not isinstance(self.model, torch.jit.ScriptModule):
            return named_parameters(self.model.forward)
        listed = self.model.forward.schema.arguments[1:]  # type: ignore[attr-defined]
        return {a.name: a.default_value if a.has_default_value() else REQUIRED for a in listed}

    def size(self, steps: int, width: int) -> int:
        """Roughly the numbers in one of its layers, so that a batch stays in the cache."""
        size = steps * max(width, 64)
        # A recurrent layer is slow on a narrow batch, so long sequences get more memory.
        return min(size, max(NUMBERS // 128, size // 16)) if self.recurrent else size

    def reach(self, arguments: Arrays, cells: Cells, watched: Callable, carried: bool) -> Reach:
        """By following the module's operations."""
        if any(isinstance(part, torch.jit.ScriptModule) for part in self.model.modules()):
            return Reach.UNKNOWN  # its operations cannot be watched
        tensors = self._tensors(arguments)
        marks = Marks({tensors[name]: index for name, index in cells.items()}, carried)
        try:
            with marks:
                y = self._call(tensors)
        except InputError:
            return Reach.UNKNOWN
        return marks.reach(y, watched) if isinstance(y, Tensor) else Reach.UNKNOWN

    def _tensors(self, arguments: Arrays) -> dict[str, Tensor]:
        """Lengths stay on the CPU, where packing wants them."""
        tensors = {name: torch.from_numpy(array) for name, array in arguments.items()}
        for name, x in tensors.items():
            if x.is_floating_point():
                tensors[name] = x.to(self._like)
            elif not is_lengths(name):
                tensors[name] = x.to(self._like.device)
        return tensors


def _backward(y: Tensor, inputs: dict[str, Tensor]) -> Arrays:
    found = torch.autograd.grad(y, list(inputs.values()), retain_graph=True, allow_unused=True)
    return {name: as_array(g) for name, g in zip(inputs, found, strict=True) if g is not None}


@contextmanager
def evaluating(module: Callable) -> Iterator[None]:
    """Switch off dropout and gradients, then give each submodule its own mode back.

    Any other callable is left alone.
    """
    if not isinstance(module, nn.Module):
        yield
        return
    parts = list(module.modules())
    with _LOCK:
        _MODES.update({part: part.training for part in parts if part not in _BORROWERS})
        _BORROWERS.update(parts)
        module.eval()
    attributes = [dict(vars(part)) for part in parts]
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    try:
        with torch.no_grad(), without_cudnn():
            yield
    except InputError:
        # It may have been refused for keeping state, which our calls have moved.
        for part, before in zip(parts, attributes, strict=True):
            vars(part).update(before)
        for name, buffer in module.named_buffers():
            buffer.data = buffers.get(name, buffer)
        raise
    finally:
        with _LOCK:
            _BORROWERS.subtract(parts)
            for part in [part for part in parts if not _BORROWERS[part]]:
                part.training = _MODES.pop(part)
                del _BORROWERS[part]


def precision(model: Callable, x: Any) -> Precision:
    """A module's precision or, if it has no weights, that of x. None for any other callable."""
    if not isinstance(model, nn.Module):
        return None
    weight = _typical_weight(model)
    sources = [weight] if weight is not None else x.values() if isinstance(x, Mapping) else [x]
    double = any(str(getattr(source, "dtype", "")).endswith("float64") for source in sources)
    return np.float64 if double else np.float32


def _typical_weight(module: nn.Module) -> Tensor | None:
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)
