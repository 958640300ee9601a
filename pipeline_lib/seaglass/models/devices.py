"""Where networks run, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

_LOCK = Lock()
_SETTINGS: list[bool] = []  # the switch is the process's, so the last thread out restores it


def best_device() -> torch.device:
    """CUDA if it is there."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN rounds products to ten bits by default, and has no recurrent gradient in eval mode."""
    with _LOCK:
        _SETTINGS.append(torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        with _LOCK:
            torch.backends.cudnn.enabled = _SETTINGS.pop()
