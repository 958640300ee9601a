"""Teachers that learn from a handful of subjects, and their student. Both are in closed form.

They are linear in the summaries of a `Blend`. So few subjects cannot show how the summaries vary
together, but the public rows can: a teacher is a ridge regression that takes their covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend
from seaglass.models.networks import logits_of
from seaglass.models.summaries import add_linear, summaries
from seaglass.privacy.pate.plan import question_rows
from seaglass.privacy.pate.score_sum import ScoreSum, centred
from seaglass.privacy.pate.teachers import shards_of

LEAST_SPREAD = 0.5  # so that a summary which hardly varies is not blown up
RIDGE = 0.006  # a teacher's penalty, as a share of the summaries' total variance
MOST_ROWS = 2_000  # that one teacher learns from
TINY = 1e-12


@dataclass(frozen=True)
class Basis:
    """The principal axes of the summaries at the public questions.

    Linear scores of the questions, once centred, lie in the span of these axes. So a teacher
    gives its scores as coordinates there, which have the same length and are far fewer.
    """

    blend: Blend
    label: Label
    centre: NDArray  # (summaries,)
    spread: NDArray  # (summaries,)
    rotation: NDArray  # (summaries, axes), orthonormal
    variances: NDArray  # (axes,)

    @classmethod
    def of(cls, blend: Blend, label: Label, public: Sequences, questions: NDArray) -> "Basis":
        """From these rows of the public table."""
        found = summaries(blend, public, questions).double().numpy()
        centre, spread = found.mean(0), found.std(0) + LEAST_SPREAD
        _, lengths, axes = np.linalg.svd((found - centre) / spread, full_matrices=False)
        return cls(blend, label, centre, spread, axes.T, lengths**2 / len(found) + TINY)

    @cached_property
    def axes(self) -> NDArray:
        """From summaries as they are to their principal components."""
        return self.rotation / self.spread[:, None]

    @cached_property
    def gains(self) -> NDArray:
        """From each component's covariance with the label to a teacher's coordinate."""
        return self.variances**0.5 / (self.variances + RIDGE * self.variances.sum())

    def teacher(self, shard: Sequences) -> NDArray:
        """Private. The coordinates (axes, classes or 1) of the scores that this shard teaches."""
        classes = len(self.label.classes)
        rows = question_rows(shard, self.label.by_subject)
        rows = rows[np.isfinite(shard.y[rows])]
        if not len(rows):
            return np.zeros((len(self.variances), max(1, classes)))
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        y = shard.y[rows, None]
        targets = centred(y == np.arange(classes) if classes else y)
        covariances = summaries(self.blend, shard, rows).double().numpy().T @ targets
        return self.gains[:, None] * (self.axes.T @ covariances)

    def teachers(self, private: Sequences, assigned: NDArray, count: int) -> Iterator[NDArray]:
        """Private. `teacher` for each shard, one at a time."""
        return map(self.teacher, shards_of(private, assigned, range(count)))

    def noise_of(self, aggregator: ScoreSum) -> tuple[NDArray, float]:
        """The variance of each coordinate of the sum: from the shards' smallness, and from ε."""
        shares = self.gains**2 * self.variances
        by_chance = aggregator.teachers * shares / shares.sum() / max(1, len(self.label.classes))
        return by_chance, aggregator.answers.noise**2

    def student(self, answer: NDArray, aggregator: ScoreSum) -> NDArray:
        """The weights (summaries, outputs) that the noisy sum suggests, for scores of spread 1.

        It is a ridge regression too, with the penalty under which the sum is likeliest.
        """
        by_chance, added = self.noise_of(aggregator)
        noise, response = (by_chance + added)[:, None], (self.gains * self.variances)[:, None]

        def surprise(prior: float) -> float:
            variance = prior * response**2 + noise
            return float((np.log(variance) + answer**2 / variance).sum())

        prior = min(np.logspace(-3, 9, 100) * (noise / response**2).min(), key=surprise)
        weights = _as_outputs(answer * response / (prior * response**2 + noise), self.label)
        spread = np.sqrt((self.variances @ weights**2).mean())
        return self.axes @ weights / spread if spread else self.axes @ weights

    def worth(self, aggregator: ScoreSum) -> float:
        """The share of the private units that would teach as much without noise."""
        by_chance, added = self.noise_of(aggregator)
        return float(np.average(by_chance / (by_chance + added), weights=by_chance))


def _as_outputs(by_class: NDArray, label: Label) -> NDArray:
    """Columns for each class as a network's outputs, of which two classes have one."""
    if label.task == "regression":
        return by_class
    return np.diff(by_class) if label.task == "binary" else by_class - by_class.mean(1)[:, None]


@torch.no_grad()
def mix_in(basis: Basis, weights: NDArray, share: float, public: Sequences, rows: NDArray) -> None:
    """Make the student's `weights` this share of the basis's blend, which may be pre-trained."""
    before = logits_of(basis.blend, public)[rows].double().numpy()
    weights = share * (np.sqrt(before.var(0).mean()) or 1) * weights
    for layer in basis.blend.output_layers():
        for parameter in layer.parameters():
            parameter.mul_(1 - share)
    intercept = share * before.mean(0) - basis.centre @ weights
    add_linear(basis.blend, torch.tensor(weights).float(), torch.tensor(intercept).float())
