"""GRU, LSTM and plain RNN, with an output at every step."""

import torch
from torch import Tensor, nn

CELLS: dict[str, type[nn.GRU] | type[nn.LSTM] | type[nn.RNN]] = {
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "rnn": nn.RNN,
}


def is_recurrent(module: nn.Module) -> bool:
    return any(isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in module.modules())


class Recurrent(nn.Module):
    """(batch, steps, inputs) to logits (batch, steps, outputs). Padding at the end is harmless."""

    def __init__(
        self, cell: str, inputs: int, outputs: int, hidden: int, layers: int = 1, dropout: float = 0
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.rnn = CELLS[cell](inputs, hidden, num_layers=layers, batch_first=True)
        self.head = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.dropout.p:
            # Some inputs go missing for a whole sequence, so that no single one is relied on.
            x = x * (torch.rand_like(x[:, :1]) >= self.dropout.p / 2)
        states, _ = self.rnn(x)
        return self.head(self.dropout(states))
