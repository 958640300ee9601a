"""GRU, LSTM and plain RNN, with an output at every step."""

from torch import Tensor, nn

CELLS: dict[str, type[nn.GRU] | type[nn.LSTM] | type[nn.RNN]] = {
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "rnn": nn.RNN,
}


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
        states, _ = self.rnn(self.dropout(x))
        return self.head(self.dropout(states))
