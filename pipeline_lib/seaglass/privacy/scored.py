"""A network's logits on the private rows that count, for calibrating it and for scoring it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.networks import logits_of
from seaglass.privacy.inputs.intake import PrivateData


@dataclass(frozen=True, repr=False)
class Scored:
    """Private. The rows that have a label and finite logits, and each one's unit, from 0."""

    logits: NDArray
    y: NDArray
    units: NDArray

    @classmethod
    def of(cls, network: nn.Module, data: PrivateData, label: Label) -> "Scored":
        """A subject with one label gives only its last row."""
        sequences = data.sequences
        rows, logits = predicted_rows(network, sequences, label)
        units = np.unique(data.units, return_inverse=True)[1].repeat(sequences.lengths)[rows]
        known = np.isfinite(y := sequences.y[rows].astype(float))
        return cls(logits[known], y[known], units[known])


def predicted_rows(
    network: nn.Module, sequences: Sequences, label: Label
) -> tuple[NDArray, NDArray]:
    """The rows at which this label is predicted with finite logits, and those logits."""
    if not len(sequences):
        return np.empty(0, int), np.empty((0, len(label.outputs)))
    logits = logits_of(network, sequences).double().numpy()
    rows = sequences.ends - 1 if label.by_subject else np.arange(len(logits))
    rows = rows[np.isfinite(logits[rows]).all(1)]
    return rows, logits[rows]
