"""Borrowing a user's module, and giving it back as it was."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seaglass.errors import InputError
from seaglass.models.devices import without_cudnn

# Threads may share a module. The last one to finish gives it its modes back.
_LOCK = Lock()
_BORROWERS: Counter[nn.Module] = Counter()
_MODES: dict[nn.Module, bool] = {}


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch off dropout and gradients, then give each submodule its own mode back."""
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


def typical_weight(module: nn.Module) -> Tensor | None:
    if not isinstance(module, nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}.")
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


def precision(module: nn.Module, x: Any) -> type[np.floating]:
    """The module's precision or, if it has no weights, that of x."""
    weight = typical_weight(module)
    dtype = getattr(x if weight is None else weight, "dtype", None)
    return np.float64 if str(dtype).endswith("float64") else np.float32
