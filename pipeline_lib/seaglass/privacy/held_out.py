"""Scores on held-out private units: noisy sums, and intervals that include the noise."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from seaglass.data.columns import Label
from seaglass.evaluation.resampling import TAIL
from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.noise import add_noise
from seaglass.privacy.scored import Scored

SHARE = 0.1  # of the units
EDGES = np.array([-5, -4, -3, -2.5, -2, -1.5, -1, -0.5, 0, 1, 2, 4])  # of the logit, for the AUC
BINS = len(EDGES) + 1
LARGEST = 2.0  # of an error or a label, in the label's public standard deviations
SHARES = {"multiclass": 2, "binary": 4, "regression": 4}  # how many `_shares` gives
CLEAR = 5  # standard deviations of noise, above which a total counts as seen
SIMULATIONS = 1000
PIECES = 4  # of a bin, along which precision is interpolated


def scores_mechanism(label: Label, epsilon: float, delta: float) -> Gaussian:
    """The least noise at which the sums for this label cost at most ε."""

    def build(noise: float) -> Gaussian:
        purpose = "the sums behind the scores on held-out units"
        changed = 1 + (label.task == "binary")
        return Gaussian(purpose=purpose, noise=noise, changed=changed, part="held-out")

    return build(calibrate(lambda noise: [build(noise)], epsilon, delta))


def noisy_sums(scored: Scored, label: Label, mechanism: Gaussian) -> NDArray:
    """The release from which `estimates` finds the scores."""
    return add_noise(exact_sums(scored, label), mechanism)


def exact_sums(scored: Scored, label: Label) -> NDArray:
    """Private. The units, their `_shares`, and for two classes each one's histogram of logits.

    A unit's rows share a weight of 1, so it moves the histograms, and the rest, by a length of 1.
    """
    weights = 1 / np.bincount(scored.units)[scored.units]
    # Shares are centred, which halves the noise that each one's mean gets.
    centred = np.stack([np.ones_like(weights), *(2 * s - 1 for s in _shares(scored, label))])
    sums = centred @ weights / len(centred) ** 0.5
    if label.task != "binary":
        return sums
    cells = np.digitize(scored.logits[:, 0], EDGES) + BINS * (scored.y == 1)
    return np.r_[sums, np.bincount(cells, weights, 2 * BINS)]


def estimates(sums: NDArray, label: Label, noise: float) -> pd.DataFrame:
    """`value, low, high` for each score that the noisy sums can carry, by name.

    The 95% intervals come from simulating both the noise and the sampling of units.
    """
    found, size = {}, 1 + SHARES[label.task]
    if sums[0] > CLEAR * noise:
        random = np.random.default_rng(0)
        errors = random.standard_normal((2, 1 + SIMULATIONS, len(sums)))
        errors[:, 0] = 0  # the first row is the release itself
        drawn, units = sums + noise * errors[0], sums[0] * size**0.5
        means = (1 + drawn[:, 1:size] / drawn[:, :1]) / 2
        # No share varies more than a coin with its mean does, and no bin more than a Poisson count.
        usual = means[0].clip(1 / (units + 2), 1 - 1 / (units + 2))
        means += errors[1, :, 1:size] * (usual * (1 - usual) / units) ** 0.5
        found = _from_means(means.clip(0, 1).T, label, CLEAR * noise / sums[0] / 2)
        if label.task == "binary" and sums[size:].reshape(2, -1).sum(1).min() > 2 * CLEAR * noise:
            counts = drawn[:, size:] + errors[1, :, size:] * sums[size:].clip(0) ** 0.5
            found |= _from_histograms(*np.split(counts, 2, axis=1))
    rows = {name: [v[0], *np.quantile(v[1:], [TAIL, 1 - TAIL])] for name, v in found.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["value", "low", "high"])


def _shares(scored: Scored, label: Label) -> list[NDArray]:
    """Numbers from 0 to 1 for each row, whose means give the scores."""
    logits, y = scored.logits, scored.y
    if label.task == "binary":
        risk = expit(logits[:, 0])
        return [(risk > 0.5) == y, (risk - y) ** 2, risk, y]
    if label.task == "multiclass":
        misses = softmax(logits, axis=1) - (y[:, None] == np.arange(logits.shape[1]))
        return [logits.argmax(1) == y, (misses**2).sum(1) / 2]
    level, predicted, error = (np.array([y, logits[:, 0], logits[:, 0] - y]) / LARGEST).clip(-1, 1)
    return [error**2, level**2, (1 + predicted) / 2, (1 + level) / 2]


def _from_means(means: NDArray, label: Label, least: float) -> dict[str, NDArray]:
    """`least` is the smallest share that shows through the noise."""
    if label.task == "binary":
        return dict(
            zip(["accuracy", "brier", "mean_predicted", "mean_observed"], means, strict=True)
        )
    if label.task == "multiclass":
        return {"accuracy": means[0], "brier": 2 * means[1]}
    (error, square), (predicted, level) = means[:2], 2 * means[2:] - 1
    unit, variance = LARGEST * label.scale, square - level**2
    found = {
        "rmse": unit * error**0.5,
        "mean_predicted": unit * predicted + label.mean,
        "mean_observed": unit * level + label.mean,
    }
    return found | ({"r2": 1 - error / variance.clip(1e-3)} if variance[0] > least else {})


def _from_histograms(negative: NDArray, positive: NDArray) -> dict[str, NDArray]:
    """Each is (simulations, bins), from the lowest risk up. Within a bin, the order is random."""
    pairs = (positive * (negative.cumsum(1) - negative / 2)).sum(1)
    auc = pairs / (negative.sum(1) * positive.sum(1))
    new, others = (counts[:, ::-1].repeat(PIECES, 1) / PIECES for counts in (positive, negative))
    true, false = ((each.cumsum(1) - each / 2).clip(1e-9) for each in (new, others))
    auprc = (new * true / (true + false)).sum(1) / new.sum(1)
    return {"auc": auc.clip(0, 1), "auprc": auprc.clip(0, 1)}
