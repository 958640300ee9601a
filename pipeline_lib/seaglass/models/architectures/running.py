"""Layers that learn nothing, and remember the past: running summaries and a clock.

Each is a ReLU RNN with set weights, because an explanation can carry a recurrent layer's state
from row to row, and run it in the compiled cell. `cummax` and `diff` would replay every row.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from seaglass.data.columns import SQUASH_LIMIT

MEAN_ROWS = 32  # over which a row's weight in a mean fades
FADE = 0.005  # of a peak or a trough, each row
INPUTS_AT_ONCE = 16  # one layer for all inputs would cost the square of their number
BEYOND_ANY_TIME = 1e30
ELAPSED_PIECES, GAP_PIECES = 16, 8


class Summaries(nn.Module):
    """Each input's value and size now, and its mean, peak and trough so far.

    For a flag, the mean is how often its column is measured, and the peak how lately. The past
    fades, so that a long series looks like the windows that it was trained in.
    """

    count = 5
    start: Tensor

    def __init__(self) -> None:
        super().__init__()
        # For each input: the latest value, a fading total, and the distances to peak and trough.
        # Two more units serve them all: the total of the weights, and a constant.
        keep = 1 - 1 / MEAN_ROWS
        from_input = torch.tensor([[1], [1 - keep], [-1], [1]])
        from_state = torch.tensor([[0, 0, 0, 0], [0, keep, 0, 0], [1, 0, 1, 0], [-1, 0, 0, 1]])
        each = torch.eye(INPUTS_AT_ONCE)
        from_input = functional.pad(from_input.kron(each), (0, 0, 0, 2))
        from_state = torch.block_diag(
            from_state.kron(each), torch.tensor([[keep, 1 - keep], [0, 1]])
        )
        from_state[2 * INPUTS_AT_ONCE : -2, -1] = -FADE
        self.rnn = _set_rnn(from_input, from_state)
        start = torch.zeros(len(from_state))
        start[:INPUTS_AT_ONCE], start[-1] = SQUASH_LIMIT, 1  # peak and trough start from x = 0
        self.register_buffer("start", start)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, steps, inputs) to (batch, steps, `count` × inputs)."""
        return torch.cat([s for some in x.split(INPUTS_AT_ONCE, -1) for s in self._of(some)], -1)

    def _of(self, x: Tensor) -> list[Tensor]:
        inputs = x.shape[-1]
        raised = functional.pad(x + SQUASH_LIMIT, (0, INPUTS_AT_ONCE - inputs))  # a ReLU keeps it
        states, _ = self.rnn(raised, self.start.repeat(1, len(x), 1))
        units = states[..., :-2].unflatten(-1, (4, -1))[..., :inputs]
        _, total, below_peak, above_trough = units.unbind(-2)
        mean = total / states[..., -2:-1] - SQUASH_LIMIT
        return [x, x.abs(), mean, (x + below_peak).relu(), (above_trough - x).relu()]


class Clock(nn.Module):
    """Times (batch, steps) to the time since the first row, and since the row before.

    Each is cut into pieces of equal length on a log scale. A piece's input rises from 0 to 1 across
    it, so a linear layer can draw any curve, which is flat beyond the times seen in training.
    """

    width = ELAPSED_PIECES + GAP_PIECES
    unit: Tensor
    longest: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("longest", torch.ones(2))  # elapsed time and gap, on the log scale
        now, before, started, had_started, if_first, first_before = range(6)
        from_input, from_state = torch.zeros(6, 2), torch.zeros(6, 6)
        from_input[[now, if_first], 0] = from_input[started, 1] = 1
        from_state[before, now] = from_state[had_started, started] = 1
        from_state[if_first, started] = -BEYOND_ANY_TIME
        from_state[first_before, [if_first, first_before]] = 1
        self.rnn = _set_rnn(from_input, from_state)

    def adapt(self, time: Tensor) -> None:
        """Fit the scales to training subjects' times, end to end. Each subject's start at 0."""
        gaps = time.diff()
        if len(gaps := gaps[gaps > 0]):
            self.unit.copy_(gaps.kthvalue(1 + len(gaps) // 20).values)
            self.longest.copy_((torch.stack([time.max(), gaps.max()]) / self.unit).asinh())

    def forward(self, time: Tensor) -> Tensor:
        """(batch, steps, `width`): the pieces of the elapsed time, then those of the gap."""
        time = time / self.unit
        if self.training:  # a window of a long series keeps the time since that series began
            return self.pieces(time, time.diff(prepend=time[:, :1]))
        # Both follow from the rows that are there, so they stay right when occlusion deletes one.
        states, _ = self.rnn(torch.stack([time, torch.ones_like(time)], -1))
        now, before, _, had_started, if_first, first_before = states.unbind(-1)
        return self.pieces(now - if_first - first_before, (now - before) * had_started)

    def pieces(self, elapsed: Tensor, gap: Tensor) -> Tensor:
        """`forward`, for times in `unit`s."""
        shares = elapsed.asinh() / self.longest[0], gap.asinh() / self.longest[1]
        return torch.cat([_ramps(shares[0], ELAPSED_PIECES), _ramps(shares[1], GAP_PIECES)], -1)


def _ramps(share: Tensor, pieces: int) -> Tensor:
    return (pieces * share[..., None] - torch.arange(pieces).to(share)).clamp(0, 1)


def _set_rnn(from_input: Tensor, from_state: Tensor) -> nn.RNN:
    units, inputs = from_input.shape
    rnn = nn.RNN(inputs, units, nonlinearity="relu", bias=False, batch_first=True)
    rnn.load_state_dict({"weight_ih_l0": from_input, "weight_hh_l0": from_state})
    return rnn.requires_grad_(False)
