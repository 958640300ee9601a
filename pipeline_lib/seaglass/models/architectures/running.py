"""Layers that learn nothing, and remember the past: a fading total and a clock.

Each is a ReLU RNN with set weights, because an explanation can carry a recurrent layer's state
from row to row, and run it in the compiled cell. `cumsum` and `diff` would replay every row.
"""

import torch
from torch import Tensor, nn

FADE = 1 / 20  # of a total, each row
BEYOND_ANY_TIME = 1e30
ELAPSED_PIECES, GAP_PIECES = 16, 8


class FadingTotal(nn.Module):
    """(batch, steps, width) to the same: the rows so far, added up with weights that fade.

    The weights total 1 in the end, so a long series looks like the windows that it was trained in.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        each = torch.eye(2 * width)
        self.rnn = _set_rnn(FADE * each, (1 - FADE) * each)

    def forward(self, x: Tensor) -> Tensor:
        """A ReLU keeps only what is positive, so each sign has its own total."""
        totals, _ = self.rnn(torch.cat([x, -x], -1).relu())
        positive, negative = totals.chunk(2, -1)
        return positive - negative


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

    def ignore_elapsed(self) -> None:
        """Keep the pieces of the elapsed time at 0, so that only gaps count."""
        self.longest[0] = torch.inf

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
