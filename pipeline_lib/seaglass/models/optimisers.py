"""The optimisers that the settings name."""

from collections.abc import Iterable

from torch import Tensor, optim

from seaglass.settings import OptimiserKind


def optimiser_for(
    weights: Iterable[Tensor], kind: OptimiserKind, rate: float, decay: float = 0
) -> optim.Optimizer:
    """Each kind treats every number alone, as stacked teachers and DP-SGD's one vector need."""
    if kind == "adam":
        return optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    return optim.SGD(weights, rate, momentum=0.9 if kind == "momentum" else 0, weight_decay=decay)
