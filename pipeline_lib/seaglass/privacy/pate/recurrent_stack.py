"""Several GRUs, LSTMs or RNNs trained as one, on subjects of any lengths.

A batch is as long as its longest subject, who belongs to one teacher. To keep that from the others,
even from their rounding, time is cut into chunks and every operation has one chunk's fixed shape.
A chunk past the end of a teacher's subjects then adds exact zeros to its gradient.
"""

import copy
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.privacy.pate.learning import Loss

CHUNK = 8  # steps
WIDTH = 8  # subjects of each teacher that run together
LONGEST = 1_024  # steps, which bounds the memory
MOST_PADDING = 8  # times the public subjects' mean length

State = tuple[Tensor, Tensor]  # the output, and an LSTM's cell


class RecurrentStack:
    """Each network keeps its own weights and dropout masks. Those given are unchanged."""

    def __init__(self, networks: list[nn.Module]) -> None:
        self.network = cast(Recurrent, copy.deepcopy(networks[0]))
        self.state = stack_module_state(networks)[0]
        self.weights = list(self.state.values())

    @staticmethod
    def fits(shard: Sequences, questions: Sequences) -> bool:
        """Whether no subject is so long that the whole stack would wait for it."""
        return bool((shard.lengths <= min(LONGEST, MOST_PADDING * questions.lengths.mean())).all())

    def __call__(self, x: Tensor) -> Tensor:
        """Each network's logits for one input. Torch's own kernels suit a vote's large batches."""
        own = (dict(zip(self.state, w, strict=True)) for w in zip(*self.weights, strict=True))
        return torch.stack([functional_call(self.network, weights, (x,)) for weights in own], 1)

    def losses(self, data: Sequences, subjects: NDArray, loss: Loss) -> Iterator[Tensor]:
        """The total loss of `subjects` (batch, networks), in parts of similar lengths."""
        ordered = np.take_along_axis(subjects, data.lengths[subjects].argsort(0, "stable"), 0).T
        for first in range(0, len(subjects), WIDTH):
            yield self._loss(data, ordered[:, first : first + WIDTH], loss)

    def _loss(self, data: Sequences, subjects: NDArray, loss: Loss) -> Tensor:
        """Here and below, tensors are (networks, steps, subjects, ...)."""
        lengths, ends = data.lengths[subjects][:, None], data.ends[subjects][:, None]
        steps = np.arange(math.ceil(lengths.max() / CHUNK) * CHUNK)[:, None]
        rows = np.minimum(ends - lengths + steps, ends - 1)  # padding repeats the own last row
        y = torch.from_numpy(np.where(steps < lengths, data.y[rows], np.float32("nan")))
        labels = (~y.isnan()).sum(1).flatten().clamp(min=1)
        inputs = (
            torch.from_numpy(np.take(data.x, rows[:, first : first + CHUNK], axis=0))
            for first in range(0, len(steps), CHUNK)
        )
        total = torch.zeros(())
        for logits, truth in zip(self._logits(inputs), y.split(CHUNK, 1), strict=True):
            means = loss(*(part.transpose(1, 2).flatten(0, 1) for part in (logits, truth)))
            total = total + (means * (~truth.isnan()).sum(1).flatten() / labels).sum()
        return total

    def _logits(self, chunks: Iterator[Tensor]) -> Iterator[Tensor]:
        """`Recurrent.forward` in training, a chunk at a time."""
        rnn, dropout = self.network.rnn, self.network.dropout.p
        # More chunks draw more masks, which must not shift the draws of later batches.
        masks = torch.Generator().manual_seed(int(torch.randint(2**62, ()))) if dropout else None
        states: list[State] = []
        for x in chunks:
            if not states:
                zeros = x.new_zeros(len(x), x.shape[2], rnn.hidden_size)
                states = [(zeros, zeros)] * rnn.num_layers
                if masks:
                    kept = torch.rand(x[:, :1].shape, generator=masks) >= dropout / 2
            if masks:
                x = x * kept
            for layer, state in enumerate(states):
                x, states[layer] = self._layer(layer, x, state)
            if masks:
                x = x * (torch.rand(x.shape, generator=masks) >= dropout) / (1 - dropout)
            yield _linear(x, self.state["head.weight"], self.state["head.bias"])

    def _layer(self, layer: int, x: Tensor, state: State) -> tuple[Tensor, State]:
        """One layer's outputs over a chunk, and its last state."""
        w_ih, w_hh, b_ih, b_hh = (
            self.state[f"rnn.{name}_l{layer}"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        mode, recurrent = self.network.rnn.mode, w_hh.detach().mT.contiguous()
        history: list[Tensor] = []
        if mode == "GRU":  # its reset gate needs the state's term apart from the input's
            given = _linear(x, w_ih, b_ih)
            offsets, apart = b_hh[:, None, None].expand_as(given), given.unbind(1)
        else:
            offsets, apart = _linear(x, w_ih, b_ih + b_hh), ()
        outputs = []
        for step, offset in enumerate(_WeightGradient.apply(offsets, w_hh, history).unbind(1)):
            history.append(state[0].detach())
            gates = torch.baddbmm(offset, state[0], recurrent)
            state = _gru(apart[step], gates, state) if apart else _CELLS[mode](gates, state)
            outputs.append(state[0])
        return torch.stack(outputs, 1), state


class _WeightGradient(torch.autograd.Function):
    """Passes on the `offsets` of each step's `offset + state @ weight.T`, whose weight is detached.

    Their gradient gives the weight's in one product, where autograd would take one a step.
    `history` is filled with the states afterwards.
    """

    @staticmethod
    def forward(ctx: Any, offsets: Tensor, weight: Tensor, history: list[Tensor]) -> Tensor:
        ctx.history = history
        return offsets

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, gradient.flatten(1, 2).mT @ torch.cat(ctx.history, 1), None


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias[:, None], x.flatten(1, 2), weight.mT).unflatten(1, x.shape[1:3])


def _gru(given: Tensor, gates: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    (given, given_new), (gates, new) = given.split(sizes, -1), gates.split(sizes, -1)
    reset, update = (given + gates).sigmoid_().chunk(2, -1)
    return torch.lerp(torch.addcmul(given_new, reset, new).tanh_(), state[0], update), state[1]


def _lstm(gates: Tensor, state: State) -> State:
    admit, forget, new, emit = gates.chunk(4, -1)
    cell = torch.addcmul(forget.sigmoid() * state[1], admit.sigmoid(), new.contiguous().tanh())
    return emit.sigmoid() * cell.tanh(), cell


def _rnn(gates: Tensor, state: State) -> State:
    return gates.tanh_(), state[1]


_CELLS = {"LSTM": _lstm, "RNN_TANH": _rnn}
