"""The student. It sees only public inputs and noisy answers, so it costs no privacy."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.sequences import Sequences
from seaglass.models.batch_norm import steady_batch_norms
from seaglass.models.networks import adapt, logits_of, parts_of_batch
from seaglass.models.seeding import seeded
from seaglass.privacy.pate.learning import (
    Schedule,
    batch_of,
    class_scores,
    descend,
    encoded,
    learned_part,
    small_batches,
    with_answers,
)
from seaglass.privacy.pate.score_sum import centred

ANSWERS = Schedule(steps=300, batch_size=32, learning_rate=0.005)
OWN_LABELS = Schedule(steps=150, batch_size=32, learning_rate=0.003)
SHARPNESS = 2  # the teachers' shares understate how sure their majority is
SPREAD = 0.5  # of the targets from a sum of scores, without their noise
LEAST_SIGNAL = 0.1  # of the noise's variance, so that a sum of mere noise is not blown up


def train_student(
    student: nn.Module,
    public: Sequences,
    questions: NDArray,
    answers: NDArray,
    by_subject: bool,
    seed: int,
) -> nn.Module:
    """Train `student` on the `answers` to these public rows, then on its own view of all rows."""
    taught = with_answers(public, questions, answers, by_subject)
    adapt(student, public)
    network = learned_part(student)
    with seeded(seed):
        # Squared error is the likelihood of Gaussian noise, and lets it average out unbiased.
        _fit(network, encoded(student, taught), _squared_error, ANSWERS)
        most = OWN_LABELS.steps * OWN_LABELS.batch_size
        rest = encoded(student, public.take(torch.randperm(len(public))[:most]))
        own = _own_labels(network, rest, answers.shape[1])
        _fit(network, replace(rest, y=own), _cross_entropy, OWN_LABELS)
    return student.eval()


def train_student_on_scores(
    student: nn.Module,
    public: Sequences,
    questions: NDArray,
    answers: NDArray,
    noise: float,
    by_subject: bool,
    seed: int,
) -> nn.Module:
    """Train `student` on a sum of scores with this much `noise`. It then needs calibrating."""
    signal = max(np.square(answers).mean() - noise**2, LEAST_SIGNAL * noise**2) ** 0.5
    taught = with_answers(public, questions, SPREAD * centred(answers) / signal, by_subject)
    adapt(student, public)
    with seeded(seed):
        _fit(learned_part(student), encoded(student, taught), _score_error, ANSWERS)
    return student.eval()


def _score_error(scores: Tensor, targets: Tensor) -> Tensor:
    """A regression has one target, for the network's own output, which is the last score."""
    scores = scores[:, -1:] if targets.shape[1] == 1 else scores - scores.mean(1, keepdim=True)
    return (scores - targets).square().sum()


def _own_labels(network: nn.Module, public: Sequences, classes: int) -> NDArray[np.float32]:
    labels = np.empty((len(public.x), classes), np.float32)
    for subjects in small_batches(network, public):
        scores = class_scores(logits_of(network.eval(), public.take(subjects)))[:, 0]
        labels[public.rows_of(subjects)] = (SHARPNESS * scores).softmax(-1).numpy()
    return labels


def _squared_error(scores: Tensor, shares: Tensor) -> Tensor:
    return (scores.softmax(-1) - shares).square().sum()


def _cross_entropy(scores: Tensor, shares: Tensor) -> Tensor:
    return -(scores.log_softmax(-1) * shares).sum()


def _fit(
    network: nn.Module,
    examples: Sequences,
    error: Callable[[Tensor, Tensor], Tensor],
    schedule: Schedule,
) -> None:
    labelled = ~np.isnan(examples.y[:, 0])

    def losses() -> Iterator[Tensor]:
        subjects = torch.randint(len(examples), (schedule.batch_size,)).numpy()
        for part in parts_of_batch(network, examples, subjects):
            x, y = batch_of(examples, part)
            logits = network(x)
            scores = class_scores(logits)
            y = y[:, -scores.shape[1] :]
            known = ~y[..., 0].isnan()
            rows = examples.ends[subjects] - 1 if logits.ndim == 2 else examples.rows_of(subjects)
            yield error(scores[known], y[known]) / max(1, labelled[rows].sum())

    if examples:
        with steady_batch_norms(network.train()):
            for _ in descend(network.parameters(), losses, schedule):
                pass
