"""DP-SGD's linear fit on a blend's summaries, worked out once for a few rows a subject."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.running import Clock
from seaglass.models.loss import step_losses
from seaglass.models.networks import logits_of
from seaglass.models.summaries import add_linear, summaries
from seaglass.privacy.dp_sgd.basis import Basis
from seaglass.privacy.dp_sgd.pieces import LabelledRows
from seaglass.privacy.dp_sgd.plan import DpSgdPlan

LATE = 0.2  # an exponent that moves the rows of a label by subject towards the last
GOLDEN = (5**0.5 - 1) / 2
HEAVIEST = 4.0  # a subject's weight, where one of the usual length has 1
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Sampling:
    """Which rows stand for a subject, and how much it weighs. No other subject has a say."""

    blend: Blend
    label: Label
    rows: int  # of each subject
    usual_length: float | None  # from public rows

    def features(
        self, sequences: Sequences, through: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """(subjects, rows, …): `through` of the summaries and logits, and `Linear`'s targets."""
        outputs = len(self.label.outputs)
        width = 4 * sequences.x.shape[1] + Clock.width + outputs
        x = torch.empty(len(sequences), self.rows, through(torch.zeros(width)).numel())
        y = torch.empty(len(sequences), self.rows, 2 + outputs)
        at_once = ROWS_AT_ONCE // self.rows
        for first in range(0, len(sequences), at_once):
            some = sequences.take(np.arange(first, min(first + at_once, len(sequences))))
            features, targets = self._of(some)
            x[first : first + at_once] = through(features).unflatten(0, (-1, self.rows))
            y[first : first + at_once] = targets.unflatten(0, (-1, self.rows))
        return x, y

    def _of(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        # Evenly spread, but with no period that a label's own could fall in step with.
        slots = np.arange(self.rows)
        places = (slots + (0.5 + slots * GOLDEN) % 1) / self.rows
        places **= LATE if self.label.by_subject else 1
        rows = LabelledRows(sequences).at(np.arange(len(sequences))[:, None], places).ravel()
        logits = torch.zeros(len(rows), len(self.label.outputs))
        if any(layer.weight.any() for layer in self.blend.output_layers()):
            logits = logits_of(self.blend, sequences)[rows]
        # Labels by step are scored by row, so a subject weighs as its rows do, up to a point.
        weights = np.ones(len(sequences))
        if self.usual_length and not self.label.by_subject:
            weights = np.minimum(sequences.lengths / self.usual_length, HEAVIEST)
        targets = np.column_stack([sequences.y[rows], weights.repeat(self.rows)])
        return (
            torch.cat([summaries(self.blend, sequences, rows), logits], 1),
            torch.cat([torch.from_numpy(targets).float(), logits], 1),
        )


class Linear(nn.Module):
    """What is added to `kept` times a blend's logits, from coordinates in a `Basis`.

    Until the intercept is right, the common class fills every gradient. So it moves faster than
    the weights, without taking more of a gradient's length.
    """

    def __init__(self, coordinates: int, label: Label, plan: DpSgdPlan, kept: float) -> None:
        super().__init__()
        self.task, self.kept = label.task, kept
        self.layer = nn.Linear(coordinates, len(label.outputs))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        # Most units' gradients should reach the clip, since the noise is as large if they do not.
        regression = label.task == "regression"
        self.scale: float = 2.5 if regression else 5  # of the coordinates
        self.gain = 1 if regression else 5  # of the loss
        reach = 2 if regression else 12  # of the intercept, as `WANDER` is of a weight
        distance = reach / math.sqrt(plan.mechanism.repeats) if plan.optimiser == "adam" else 0.1
        self.speed = max(1, distance / plan.learning_rate)

    def forward(self, coordinates: Tensor) -> Tensor:
        """Logits (subjects, rows, outputs)."""
        return self.layer(self.scale * coordinates) + (self.speed - 1) * self.layer.bias.detach()

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each subject's. A row's `targets` are its label, its weight, and the blend's logits."""
        y, weights, before = targets[..., 0], targets[..., 1], targets[..., 2:]
        losses = step_losses(logits + self.kept * before, y.nan_to_num(), self.task)
        return self.gain * (losses * weights * ~y.isnan()).mean(1)

    @torch.no_grad()
    def added_to(self, blend: Blend, basis: Basis) -> Blend:
        """A blend that gives the sum, and is as quick to run and to explain as any other."""
        blend, outputs = copy.deepcopy(blend), self.layer.out_features
        weights = basis.axes @ self.layer.weight.T * self.scale
        mixing = weights[-outputs:].T + self.kept * torch.eye(outputs)
        for parameter in (p for layer in blend.output_layers() for p in layer.parameters()):
            by_output = parameter.view(len(parameter) // outputs, outputs, -1)
            by_output.copy_(mixing @ by_output)
        add_linear(blend, weights[:-outputs], self.speed * self.layer.bias - basis.centre @ weights)
        return blend
