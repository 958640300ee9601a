"""GRU, LSTM and plain RNN, with an output at every step."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from seaglass.models.architectures.contract import Architecture, Range
from seaglass.settings import Design

CELLS: dict[str, type[nn.GRU] | type[nn.LSTM] | type[nn.RNN]] = {
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "rnn": nn.RNN,
}


def is_recurrent(module: nn.Module) -> bool:
    """Whether it holds one of torch's recurrent layers or cells."""
    return any(isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in module.modules())


class Recurrent(Architecture):
    """(batch, steps, inputs) to logits (batch, steps, outputs). Padding at the end is harmless."""

    causal = True
    search_space: ClassVar[dict[str, Range]] = {
        "hidden": Range(16, 192, log=True),
        "layers": Range(1, 2),
        "dropout": Range(0.0, 0.5),
    }

    def __init__(
        self, cell: str, inputs: int, outputs: int, hidden: int, layers: int = 1, dropout: float = 0
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.rnn = CELLS[cell](inputs, hidden, num_layers=layers, batch_first=True)
        self.head = nn.Linear(hidden, outputs)

    @classmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> Self:
        """64 units by default."""
        hidden = design.hidden or 64
        return cls(design.architecture, inputs, outputs, hidden, design.layers, dropout)

    @classmethod
    def private_design(cls, design: Design) -> Design:
        """Every weight gets noise, so there are fewer units."""
        return design.model_copy(update={"hidden": design.hidden or 32})

    def forward(self, x: Tensor) -> Tensor:
        """Logits at each step."""
        if self.training and self.dropout.p:
            # Some inputs go missing for a whole sequence, so that no single one is relied on.
            x = x * (torch.rand_like(x[:, :1]) >= self.dropout.p / 2)
        states, _ = self.rnn(x)
        return self.head(self.dropout(states))
