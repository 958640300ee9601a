"""Gramian angular fields: a series as an image, and back."""

import torch
from torch import Tensor


def to_unit(x: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    """Scale to [0, 1] along `dim`. A flat series has no range, and lies in the middle."""
    low = x.amin(dim, keepdim=True)
    span = x.amax(dim, keepdim=True) - low
    flat = span == 0
    return torch.where(flat, 0.5, (x - low) / span.masked_fill(flat, 1))


def gaf(unit: Tensor) -> Tensor:
    """(..., steps) in [0, 1] to (..., steps, steps): cos(φᵢ + φⱼ), where φ = arccos(x)."""
    # The floor keeps the root's gradient finite at x = 1.
    sine = (1 - unit.square()).clamp(min=torch.finfo(unit.dtype).tiny).sqrt()
    image = unit[..., :, None] * unit[..., None, :]
    return image.addcmul_(sine[..., :, None], -sine[..., None, :])


def inverse_gaf(image: Tensor) -> Tensor:
    """The scaled series, read from the image's diagonal."""
    return ((image.diagonal(dim1=-2, dim2=-1) + 1) / 2).clamp(0, 1).sqrt()


def culr_images(bars: Tensor) -> Tensor:
    """The paper's images of OHLC bars: close, upper and lower shadow, body, each scaled alone."""
    opening, high, low, close = bars.unbind(-1)
    upper, lower = high - opening.maximum(close), opening.minimum(close) - low
    return gaf(to_unit(torch.stack([close, upper, lower, close - opening], -2), -1))
