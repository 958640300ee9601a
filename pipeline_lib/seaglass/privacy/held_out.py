"""Scores on held-out private units, released as noisy sums."""

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.data.columns import Label
from seaglass.models.networks import logits_of
from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.noise import add_noise

SHARE = 0.1  # of the units
EDGES = np.array([-5, -4, -3, -2.5, -2, -1.5, -1, -0.5, 0, 1, 2, 4])  # of the logit, for the AUC
LARGEST_SQUARE = 4.0  # of an error or a label, in the label's public variances
# Each task's sums fall into this many sets, and a unit adds at most 1 in all to each set.
SETS = {"multiclass": 1, "binary": 2, "regression": 4}


def scores_mechanism(label: Label, epsilon: float, delta: float) -> Gaussian:
    """The least noise at which the sums for this label cost at most ε."""

    def build(noise: float) -> Gaussian:
        purpose = "the sums behind the scores on held-out units"
        return Gaussian(purpose=purpose, noise=noise, changed=SETS[label.task], part="held-out")

    return build(calibrate(lambda noise: [build(noise)], epsilon, delta))


def noisy_sums(network: nn.Module, data: PrivateData, label: Label, mechanism: Gaussian) -> NDArray:
    """The release from which `scores_from` estimates the scores."""
    return add_noise(exact_sums(network, data, label), mechanism)


def exact_sums(network: nn.Module, data: PrivateData, label: Label) -> NDArray:
    """Private. A unit's scored steps share a weight of 1."""
    sequences = data.sequences
    empty = np.empty((0, len(label.outputs)))
    logits = logits_of(network, sequences).double().numpy() if len(sequences) else empty
    rows = sequences.ends - 1 if label.by_subject else np.arange(len(logits))
    rows = rows[np.isfinite(sequences.y[rows]) & np.isfinite(logits[rows]).all(1)]
    units = np.unique(data.units, return_inverse=True)[1].repeat(sequences.lengths)[rows]
    weights = 1 / np.bincount(units)[units]
    logits, y = logits[rows], sequences.y[rows].astype(float)

    if label.task == "regression":
        level = np.clip(y / LARGEST_SQUARE**0.5, -1, 1)
        error = np.minimum((logits[:, 0] - y) ** 2 / LARGEST_SQUARE, 1)
        return np.stack([np.ones_like(y), level, level**2, error]) @ weights
    guess = logits[:, 0] > 0 if label.task == "binary" else logits.argmax(1)
    wrong_and_right = np.bincount(guess == y, weights, 2)
    if label.task == "multiclass":
        return wrong_and_right
    bins = len(EDGES) + 1
    by_class = np.bincount(np.digitize(logits[:, 0], EDGES) + bins * (y == 1), weights, 2 * bins)
    return np.concatenate([wrong_and_right, by_class])


def scores_from(sums: NDArray, label: Label, noise: float) -> dict[str, float]:
    """The scores that the noisy sums can carry: one that is mostly noise is left out."""
    least = 5 * noise
    if label.task == "regression":
        if sums[0] < 4 * least:
            return {}
        level, square, error = sums[1:] / sums[0]
        error, variance = max(error, 0), square - level**2
        rmse = {"rmse": float((error * LARGEST_SQUARE) ** 0.5 * label.scale)}
        return rmse | ({"r2": float(1 - error / variance)} if variance * sums[0] > least else {})
    if sums[:2].sum() < least:
        return {}
    found = {"accuracy": float(np.clip(sums[1] / sums[:2].sum(), 0, 1))}
    if label.task == "binary":
        negative, positive = sums[2:].reshape(2, -1)
        if min(negative.sum(), positive.sum()) > 2 * least:
            pairs = positive @ (negative.cumsum() - negative / 2)
            found["auc"] = float(np.clip(pairs / (negative.sum() * positive.sum()), 0, 1))
    return found
