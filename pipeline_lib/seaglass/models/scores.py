"""How well a network does on labelled sequences."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from torch import nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.evaluation.metrics import main_scores
from seaglass.evaluation.resampling import Resamples
from seaglass.models.networks import logits_of


def to_predictions(logits: NDArray, label: Label) -> NDArray[np.float64]:
    """Probabilities, or values in the label's units."""
    logits = logits.astype(float)
    if label.task == "regression":
        return logits * label.scale + label.mean
    return expit(logits) if label.task == "binary" else softmax(logits, axis=-1)


def labelled_rows(sequences: Sequences, label: Label) -> NDArray[np.int64]:
    """The rows that count in a score: a subject's last, or all where labels are by step."""
    rows = sequences.ends - 1 if label.by_subject else np.arange(len(sequences.y))
    return rows[~np.isnan(sequences.y[rows])]


def scored_rows(network: nn.Module, sequences: Sequences, label: Label) -> tuple[NDArray, NDArray]:
    """The `labelled_rows` at which the network has an output, and its predictions there."""
    logits, rows = logits_of(network, sequences).numpy(), labelled_rows(sequences, label)
    rows = rows[~np.isnan(logits[rows, 0])]
    return rows, to_predictions(logits[rows], label)


def scores(network: nn.Module, sequences: Sequences, label: Label) -> dict[str, float]:
    """Scores at each subject's last step if it has one label, otherwise at every labelled step.

    A score that these labels leave undefined, such as the AUC of one class, is left out.
    """
    rows, predicted = scored_rows(network, sequences, label)
    if not len(rows):
        return {}
    y = sequences.y[rows].astype(float)
    if label.task == "regression":
        y = y * label.scale + label.mean
    found = main_scores(label.task, y, predicted, Resamples.none(len(y)))
    return {name: float(score[0]) for name, score in found.items() if not np.isnan(score[0])}
