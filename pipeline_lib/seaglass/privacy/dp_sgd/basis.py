"""The axes along which DP-SGD fits a linear model.

Every weight gets the same noise, and a gradient's length is limited. So no length should go to the
features' mean, which all units share, and the rest should go to few axes of like spread.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from seaglass.models.architectures.running import Clock
from seaglass.models.penalised import LEAST_SPREAD

# How much is expected of each kind of summary: value, size, their totals, and the clock.
EMPHASIS = torch.tensor([1, 0.6, 1.5, 0.9, 2])
FLOOR = 0.05  # of the whole variance: axes with less are stretched no further
ASSUMED_SPREAD, ASSUMED_SIZE = 0.4, 0.7  # of a summary, where no public rows show them
LOGIT_GAIN = 0.3


@dataclass(frozen=True)
class Basis:
    """Summaries, and then a network's logits, to centred coordinates of a length near 1."""

    centre: Tensor
    axes: Tensor  # (summaries + logits, coordinates)

    def __call__(self, features: Tensor) -> Tensor:
        """The coordinates of features (..., summaries + logits)."""
        return (features - self.centre) @ self.axes

    @classmethod
    def whitening(cls, features: Tensor, weights: Tensor, outputs: int, most: int) -> "Basis":
        """The `most` principal axes of public rows, which have these `weights`."""
        shares = weights / weights.sum()
        centre = shares @ features
        scaled = ((features - centre)[:, :-outputs] * shares.sqrt()[:, None]).double()
        scale = _emphasis(scaled.shape[1]) / (scaled.norm(dim=0) + LEAST_SPREAD)
        scaled *= scale
        variances, axes = (each[..., -most:] for each in torch.linalg.eigh(scaled.T @ scaled))
        stretch = (variances + FLOOR * scaled.square().sum() + 1e-9).rsqrt()
        stretch /= (variances * stretch**2).sum().clamp(min=1).sqrt()
        return cls(centre, _with_logits((scale[:, None] * axes * stretch).float(), outputs))

    @classmethod
    def around(cls, centre: Tensor, outputs: int) -> "Basis":
        """The features' own axes, for when only their mean is known."""
        emphasis = _emphasis(len(centre) - outputs)
        emphasis[-Clock.width :] /= 2  # a clock that is not fitted moves few of its pieces
        axes = torch.diag(emphasis / (ASSUMED_SPREAD * emphasis.norm()))
        return cls(centre, _with_logits(axes, outputs))


def bounded_sum(features: Tensor) -> Tensor:
    """Of (units, features) and a last column to count them. A unit adds a length of at most 1."""
    size = ASSUMED_SIZE * features.shape[1] ** 0.5
    counted = torch.cat([features.double() / size, torch.full((len(features), 1), 0.5)], 1)
    counted = counted[counted.isfinite().all(1)]
    return (counted / counted.norm(dim=1, keepdim=True).clamp(min=1)).sum(0)


def mean_from(sums: Tensor, noise: float) -> Tensor:
    """The mean that a noisy `bounded_sum` shows, drawn towards 0 if it is mostly noise."""
    size, count = ASSUMED_SIZE * (len(sums) - 1) ** 0.5, 2 * sums[-1].clamp(min=1)
    return (sums[:-1] * size * count / (count**2 + len(sums) * noise**2)).float()


def _emphasis(summaries: int) -> Tensor:
    inputs = (summaries - Clock.width) // 4
    return EMPHASIS.repeat_interleave(torch.tensor([inputs] * 4 + [Clock.width]))


def _with_logits(axes: Tensor, outputs: int) -> Tensor:
    """The logits keep axes of their own, as they alone may show what is not additive."""
    return torch.block_diag(axes, LOGIT_GAIN * torch.eye(outputs))
