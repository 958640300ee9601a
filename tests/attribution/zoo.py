"""Modules as users write them. Each is built for some features and has two outputs."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seaglass.models.architectures.recurrent import Recurrent

UNITS = 9  # not a multiple of any vector width


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def around(function, layer=nn.LSTM, width=UNITS, parts=lambda features: {}, **options):
    """A builder of `function(module, x)`, where the module has `rnn`, `head` and more parts."""
    options = {"batch_first": True} | options
    return lambda features: Function(
        function,
        rnn=layer(features, UNITS, **options),
        head=nn.Linear(width, 2),
        **parts(features),
    )


class Packed(nn.Module):
    def __init__(self, features, bidirectional=False):
        super().__init__()
        self.rnn = nn.LSTM(features, UNITS, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(UNITS * (1 + bidirectional), 2)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        states, last = self.rnn(packed)
        return self.head(pad_packed_sequence(states, batch_first=True)[0]).softmax(-1), last


def reversed_batch(m, x):
    return plain(m, x.flip(0)).flip(0)


def plain(m, x):
    return m.head(m.rnn(x)[0])


def attend(m, x):
    states = m.rnn(x)[0]
    return m.head((states * states.sum(2, keepdim=True).softmax(1)).sum(1))


def causal_convolution(m, x):
    return plain(m, m.conv(nn.functional.pad(x.mT, (2, 0))).mT)


def hold_on_empty_rows(m, x):
    """A row of zeros is taken for padding, and repeats the output before it."""
    y = plain(m, x)
    return torch.where((x == 0).all(2, keepdim=True), y.roll(1, 1), y) if x.shape[1] > 1 else y


def learnt_start(m, x):
    return m.head(m.rnn(x, m.start.expand(-1, len(x), -1).contiguous())[0])


def start_from_first_row(m, x):
    return m.head(m.rnn(x, m.start(x[:, 0]).tanh()[None])[0])


def loop_of(*cells, before=lambda state, row: state, **options):
    """A builder of a module that steps through its own stack of cells."""

    def function(m, x):
        states, outputs = [None] * len(m.cells), []
        for row in x.unbind(1):
            for depth, cell in enumerate(m.cells):
                states[depth] = cell(row, before(states[depth], row))
                row = states[depth][0] if isinstance(cell, nn.LSTMCell) else states[depth]
            outputs.append(row)
        return m.head(torch.stack(outputs, 1))

    return lambda features: Function(
        function,
        cells=nn.ModuleList(
            cell(UNITS if depth else features, UNITS, **options) for depth, cell in enumerate(cells)
        ),
        head=nn.Linear(UNITS, 2),
    )


def cell_as_a_function(m, x):
    state = x.new_zeros(len(x), UNITS)
    for row in x.unbind(1):
        state = torch.rnn_tanh_cell(row, state, m.enter.weight, m.keep.weight, None, None)
    return m.head(state)


def decay(state, row):
    return None if state is None else state * row[:, :1].sigmoid()


def mixing(features):
    return {"mix": nn.Linear(features, features), "conv": nn.Conv1d(features, features, 3)}


# Their recurrent layers are their only memory.
CARRIED = {
    "gru": lambda features: Recurrent("gru", features, 2, UNITS, dropout=0.5),
    "two lstm layers": lambda features: Recurrent("lstm", features, 2, UNITS, layers=2),
    "rnn": lambda features: Recurrent("rnn", features, 2, UNITS),
    "relu without bias": around(plain, nn.RNN, nonlinearity="relu", bias=False),
    "float64": lambda features: Recurrent("lstm", features, 2, UNITS).double(),
    "projections": around(plain, width=4, proj_size=4),
    "packed": Packed,
    "time-major": around(lambda m, x: plain(m, x.swapaxes(0, 1)).swapaxes(0, 1), batch_first=False),
    "last state": around(lambda m, x: m.head(m.rnn(x)[1][-1]).sigmoid(), nn.GRU, num_layers=2),
    "last memory": around(lambda m, x: m.head(m.rnn(x)[1][1][0])),
    "input layer": around(lambda m, x: plain(m, m.mix(x).relu()), parts=mixing),
    "writes to its input": around(lambda m, x: plain(m, x.mul_(2))),
    "codes and gaps": around(
        lambda m, x: plain(m, torch.where(x == -9, 0, x) + m.codes((x[..., 0] > 0).long())),
        parts=lambda features: {"codes": nn.Embedding(2, features)},
    ),
    "skip connection": around(lambda m, x: plain(m, x) * x[..., :1]),
    "two submodules": around(
        lambda m, x: m.head(m.top(m.rnn(x)[0])[0]),
        parts=lambda _: {"top": nn.GRU(UNITS, UNITS, batch_first=True)},
    ),
    "learnt start": around(
        learnt_start, nn.GRU, parts=lambda _: {"start": nn.Parameter(torch.randn(1, 1, UNITS))}
    ),
    "lstm cell": loop_of(nn.LSTMCell),
    "three cells without bias": loop_of(nn.GRUCell, nn.RNNCell, nn.LSTMCell, bias=False),
    "float64 cell": lambda features: loop_of(nn.LSTMCell, nn.GRUCell)(features).double(),
    "cell as a function": lambda features: Function(
        cell_as_a_function,
        enter=nn.Linear(features, UNITS),
        keep=nn.Linear(UNITS, UNITS),
        head=nn.Linear(UNITS, 2),
    ),
    "no memory": lambda features: nn.Sequential(nn.Linear(features, 2), nn.Tanh()),
}
# They have a step game, but mix steps elsewhere too.
REPLAYED = {
    "causal convolution": around(causal_convolution, parts=mixing),
    "reorders its batch": around(reversed_batch),
    "cell whose state decays": loop_of(nn.GRUCell, before=decay),
    "running sum": around(lambda m, x: plain(m, x).cumsum(1)),
    "attention pooling": around(attend),
    "position": around(lambda m, x: plain(m, x + torch.arange(x.shape[1]).to(x)[:, None] / 3)),
    "holds on empty rows": around(hold_on_empty_rows),
    "start from the first row": around(
        start_from_first_row, nn.GRU, parts=lambda features: {"start": nn.Linear(features, UNITS)}
    ),
}
LOOKING_AHEAD = {
    "bidirectional": around(plain, nn.GRU, 2 * UNITS, bidirectional=True, num_layers=2),
    "packed bidirectional": lambda features: Packed(features, bidirectional=True),
    "convolution": lambda features: Function(
        lambda m, x: m.conv(x.mT).mT.tanh(), conv=nn.Conv1d(features, 2, 3, padding=1)
    ),
    "transformer": lambda features: nn.Sequential(
        nn.Linear(features, 8),
        nn.TransformerEncoderLayer(8, 2, 8, batch_first=True),
        nn.Linear(8, 2),
    ),
}
EVERY = CARRIED | REPLAYED | LOOKING_AHEAD


def build(name, features, gain=2):
    """In training mode, and with larger weights than torch's, so that players interact."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = EVERY[name](features)
    for weight in module.parameters():
        weight.data *= gain
    return module


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def fall(x, steps=1):
    """How far each column has fallen over so many steps."""
    return torch.cat([x[:, :steps], x[:, :-steps]], 1) - x


class Window(nn.Module):
    """A Transformer of six steps, with one output a sequence."""

    def __init__(self, features=3):
        super().__init__()
        self.enter, self.positions = nn.Linear(features, 8), nn.Parameter(torch.randn(6, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x, padding_mask=None):
        states = self.enter(x) + self.positions[None].expand(len(x), *x.shape[1:2], -1)
        states = self.layer(states, src_key_padding_mask=padding_mask)
        real = torch.ones_like(x[..., :1]) if padding_mask is None else ~padding_mask[..., None]
        return self.head((states * real).sum(1) / real.sum(1))

    def of_rows(self, rows):
        """The output for one short sequence, as its author would get it."""
        x = torch.tensor(np.pad(rows, [(0, 6 - len(rows)), (0, 0)]), dtype=torch.float32)
        return self.eval()(x[None], torch.arange(6)[None] >= len(rows)).item()
