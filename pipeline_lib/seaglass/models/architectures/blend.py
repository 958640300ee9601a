"""A recurrent layer beside an additive model of running totals, both with a clock.

The two err differently, so each is fitted on its own (`models/blending.py`), and their logits are
added with weights. Either may also stand alone, as a network.
"""

from torch import Tensor, nn

from seaglass.models.architectures.contract import Architecture
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.architectures.running import Clock, FadingTotal
from seaglass.settings import Design


class Additive(nn.Module):
    """Linear in each input's value and size, both now and as a fading total.

    A flag's total says how often its column is measured. Totals and weights commute, so the rows
    are weighted first, and only one total is kept for each output.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.of_value = nn.Linear(inputs, 2 * outputs, bias=False)
        self.of_negative = nn.Linear(inputs, 2 * outputs, bias=False)
        self.total = FadingTotal(outputs)

    def add_weights(self, weights: Tensor) -> None:
        """Add these, shaped (now or total, value or size, inputs, outputs)."""
        value, size = weights.unbind(1)
        # |x| is x + 2·relu(−x). This form has the true slope at a flag's 0, for explanations.
        for layer, part in (self.of_value, value + size), (self.of_negative, 2 * size):
            layer.load_state_dict({"weight": layer.weight + part.mT.flatten(0, 1)})

    def forward(self, x: Tensor) -> Tensor:
        """Its part of the logits at each step."""
        now, kept = (self.of_value(x) + self.of_negative((-x).relu())).chunk(2, -1)
        return now + self.total(kept)


class Clocked(Architecture):
    """A recurrent network, with a curve by elapsed time and one by the gap added to its logits."""

    causal = timed = True

    def __init__(self, design: Design, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        smaller = design.model_copy(update={"hidden": design.hidden or 32})
        self.recurrent = Recurrent.build(smaller, inputs, outputs, None, dropout)
        self.clock = Clock()
        self.curves = nn.Linear(Clock.width, outputs)
        nn.init.zeros_(self.curves.weight)
        nn.init.zeros_(self.curves.bias)

    @classmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> "Clocked":
        """32 units by default."""
        return cls(design, inputs, outputs, dropout)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        """x (batch, steps, inputs) and time (batch, steps) to logits (batch, steps, outputs)."""
        # The recurrent layer runs first: explanations fit their control variates to the first one.
        return self.recurrent(x) + self.curves(self.clock(time))

    def output_layers(self) -> list[nn.Linear]:
        """The curves, and the recurrent network's head."""
        return [self.curves, self.recurrent.head]


class Blend(Clocked):
    """Both members. Their weights in the blend are folded into their last layers."""

    causal = True

    def __init__(self, design: Design, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(design, inputs, outputs, dropout)
        self.additive = Additive(inputs, outputs)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        """As `Clocked`, with the additive member's part."""
        return super().forward(x, time) + self.additive(x)

    def output_layers(self) -> list[nn.Linear]:
        """The additive member's totals are linear, so its layers count too."""
        return [*super().output_layers(), self.additive.of_value, self.additive.of_negative]
