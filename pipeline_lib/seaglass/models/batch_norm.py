"""Batch normalisation for ragged data, where few subjects may share a length, and so a batch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm
ENOUGH = 8  # subjects; the mean of fewer would take away what tells them from the others


@contextmanager
def steady_batch_norms(network: nn.Module) -> Iterator[None]:
    """While training, a small batch adds to the running statistics and is normalised by them."""
    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, BatchNorm) and layer.track_running_stats and layer.training:
                hooks.enter_context(layer.register_forward_pre_hook(_before))
                hooks.callback(layer.train)
        yield


def _before(layer: BatchNorm, inputs: tuple[Tensor]) -> None:
    (x,) = inputs
    training = torch.is_grad_enabled()
    layer.train(training and len(x) >= ENOUGH)
    if training and not layer.training:
        assert layer.running_mean is not None and layer.running_var is not None
        values = x.detach().movedim(1, -1).flatten(0, -2)
        share = (layer.momentum or 0.1) * len(x) / ENOUGH
        squares = (values - layer.running_mean).square()
        layer.running_var = layer.running_var.lerp(squares.mean(0), share)
        layer.running_mean = layer.running_mean.lerp(values.mean(0), share)
