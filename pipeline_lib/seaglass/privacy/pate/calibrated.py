"""Giving a level and a scale to a user's module that learnt from a sum of scores."""

import copy
import warnings
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.privacy import calibration
from seaglass.privacy.dp_sgd.tokens import clamp_tokens
from seaglass.privacy.pate.learning import class_scores
from seaglass.privacy.run import PrivateRun, Release
from seaglass.privacy.scored import Scored


class Calibrated(nn.Module):
    """The outputs of `module`, times `scale`, plus a `shift` for each."""

    scale: Tensor
    shift: Tensor

    def __init__(self, module: nn.Module, scale: float, shift: NDArray) -> None:
        super().__init__()
        self.module = module
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        self.register_buffer("shift", torch.tensor(shift, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        """Logits, or a regression's values in the label's units."""
        return self.scale * self.module(x) + self.shift


def fitted_line(
    run: PrivateRun,
    size: int,
    student: nn.Module,
    label: Label,
    private: Sequences,
    units: list[str] | None,
    public: Sequences,
) -> tuple[float, NDArray]:
    """The scale and the shift for `Calibrated`, paid for with all that `run` has left."""
    network = clamp_tokens(copy.deepcopy(student)).eval()
    many_rows = not label.by_subject or units is not None
    noise = calibration.calibration_mechanism(run.mechanisms, many_rows, run.epsilon, run.delta)

    def fit() -> Release:
        chosen = np.random.default_rng(0).permutation(len(public))[: calibration.REFERENCE_ROWS]
        known = _logits(network, public.take(chosen), label)
        known = known[np.isfinite(known).all(1)]
        steps = 1 if label.by_subject else int(public.lengths[0])
        reference = calibration.Reference.of(label.task, known, steps)
        logits = _logits(network, private, label)
        y = private.y[private.ends - 1] if label.by_subject else private.y
        owners = np.unique(units or np.arange(len(private)), return_inverse=True)[1].repeat(steps)
        usable = np.isfinite(y) & np.isfinite(logits).all(1)
        scored = Scored(logits[usable], y[usable].astype(float), owners[usable])
        scale, shift = calibration.noisy_line(scored, reference, size, noise)
        return {"scale": scale, "shift": shift}

    with warnings.catch_warnings(action="ignore"):  # one could tell of a record
        line = run.draw("calibration", [noise], fit)
    return label.scale * float(line["scale"]), label.scale * line["shift"] + label.mean


@torch.no_grad()
def _logits(network: nn.Module, examples: Sequences, label: Label) -> NDArray:
    """(labels, outputs). Each example runs alone, so that it cannot affect or stop another."""
    steps = 1 if label.by_subject or not examples else examples.lengths[0]
    outputs = len(label.outputs)
    logits = np.full((len(examples), steps, outputs), np.nan)
    for example, (end, length) in enumerate(zip(examples.ends, examples.lengths, strict=True)):
        with suppress(Exception):
            x = torch.tensor(examples.x[end - length : end])[None]
            logits[example] = class_scores(network(x))[0, -steps:, -outputs:].numpy()
    return logits.reshape(-1, outputs)
