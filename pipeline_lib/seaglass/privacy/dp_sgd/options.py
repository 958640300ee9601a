"""The settings of DP-SGD."""

from pydantic import Field

from seaglass.settings import OptimiserKind, Settings

CLIP = 3.0  # a tighter clip mutes a rare class, whose gradients are the large ones


class Descent(Settings):
    """How DP-SGD trains. What is left open follows from ε and the number of units."""

    epochs: int | None = Field(default=None, ge=1)
    """Expected passes over the data. More passes need more noise in each step."""
    batch_size: int | None = Field(default=None, ge=1)
    """The expected number of units in a step's Poisson sample."""
    clip: float = Field(default=CLIP, gt=0)
    """The most that one unit's gradient may measure."""
    optimiser: OptimiserKind = "adam"
    """Adam with averaged weights, SGD with momentum 0.9 as in the paper, or plain SGD."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The optimiser's step size."""


class DpSgd(Descent):
    """How DP-SGD trains one of Seaglass's networks on a table."""

    blend: bool = True
    """For gru, lstm and rnn: fit an additive model, and add the layer if ε and the size allow."""
