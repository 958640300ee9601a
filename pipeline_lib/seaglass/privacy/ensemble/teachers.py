"""Teachers, each trained on its own shard. Everything here is as private as the data."""

import copy
import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seaglass.data.sequences import Sequences
from seaglass.models.loss import subject_losses
from seaglass.models.seeding import seeded
from seaglass.privacy.ensemble.learning import (
    MakeModule,
    Schedule,
    adapt,
    any_row,
    batch_of,
    class_scores,
    descend,
    encoded,
    learned_part,
    small_batches,
    with_answers,
)
from seaglass.privacy.ensemble.plan import question_rows
from seaglass.privacy.ensemble.stack import Single, Stack, stackable
from seaglass.settings import Task

GROUP = 25  # teachers that train as one; more would fall out of the processor's cache

Votes = tuple[NDArray[np.int64], NDArray[np.int64]]


@dataclass(frozen=True)
class Exam:
    """Labelled rows on which the teachers also vote, for diagnostics. It affects no training."""

    sequences: Sequences
    looks: int = 1  # at even intervals, the last at the end of training

    @classmethod
    def on(cls, sequences: Sequences, by_subject: bool, looks: int = 1) -> "Exam":
        rows = question_rows(sequences, by_subject)
        return cls(with_answers(sequences, rows, sequences.y[rows]), looks)

    @property
    def truth(self) -> NDArray[np.float32]:
        return self.sequences.y[~np.isnan(self.sequences.y)]


def assign_teachers(units: Iterable[object], key: bytes, teachers: int) -> NDArray[np.int64]:
    """Each unit's teacher. It follows from the unit's id and the secret key, and nothing else."""
    digests = (hashlib.blake2b(ascii(str(unit)).encode(), key=key, digest_size=8) for unit in units)
    return np.array([int.from_bytes(d.digest()) % teachers for d in digests], np.int64)


def shards_of(private: Sequences, assigned: NDArray, teachers: Iterable[int]) -> list[Sequences]:
    """These teachers' data, less the subjects that have no label or an input that is not finite."""
    usable = any_row(private, ~np.isnan(private.y)) & ~any_row(private, ~np.isfinite(private.x))
    return [private.take(np.flatnonzero(usable & (assigned == teacher))) for teacher in teachers]


def groups_of(teachers: int) -> list[range]:
    return [range(first, min(first + GROUP, teachers)) for first in range(0, teachers, GROUP)]


def asking(public: Sequences, rows: NDArray) -> Sequences:
    """The subjects that hold these rows, with a label on those rows to mark them as questions."""
    return with_answers(public, rows, np.zeros(len(rows)))


def teach(
    make_module: MakeModule,
    shards: Sequence[Sequences],
    questions: Sequences,
    schedule: Schedule,
    seed: int,
    exam: Exam | None = None,
) -> Votes:
    """Train a teacher on each shard. One whose shard is empty votes with its first weights.

    The votes are (teachers, questions) on the public `questions`, and (teachers, looks, rows) on
    the exam.
    """
    with seeded(seed):
        networks = [copy.deepcopy(make_module()).cpu() for _ in shards]
        adapt(networks[0], questions)
        encode = partial(encoded, networks[0])
        questions, shards = encode(questions), [encode(shard) for shard in shards]
        exam = exam and replace(exam, sequences=encode(exam.sequences))
        networks = [learned_part(network) for network in networks]
        if len(networks) > 1 and stackable(networks[0], batch_of(questions, np.zeros(4, int))[0]):
            return _train(Stack(networks), shards, questions, schedule, exam)
        votes = []
        for network, shard in zip(networks, shards, strict=True):
            # Dropout draws more for longer sequences, so each teacher has its own stream.
            with seeded(int(torch.randint(2**31, ()))):
                votes.append(_train(Single(network), [shard], questions, schedule, exam))
        return joined(votes)


def poll(
    make_module: MakeModule,
    private: Sequences,
    units: Iterable[object],
    teachers: int,
    questions: Sequences,
    schedule: Schedule,
    seed: int,
    exam: Exam | None = None,
) -> Votes:
    """Shard by a new secret key and `teach` every group, all in this process."""
    assigned = assign_teachers(units, secrets.token_bytes(32), teachers)
    return joined(
        teach(make_module, shards_of(private, assigned, g), questions, schedule, seed + g[0], exam)
        for g in groups_of(teachers)
    )


def joined(groups: Iterable[Votes]) -> Votes:
    on_questions, on_exam = zip(*groups, strict=True)
    return np.concatenate(on_questions), np.concatenate(on_exam)


def tally(votes: NDArray, classes: int) -> NDArray[np.int64]:
    """Votes (teachers, questions) as counts (questions, classes), unchosen classes included."""
    cells = votes + classes * np.arange(votes.shape[1])
    return np.bincount(cells.ravel(), minlength=votes.shape[1] * classes).reshape(-1, classes)


def _train(
    teachers: Stack | Single,
    shards: Sequence[Sequences],
    questions: Sequences,
    schedule: Schedule,
    exam: Exam | None,
) -> Votes:
    blank = questions.take([0])
    blank.y.fill(np.nan)
    shards = [shard or blank for shard in shards]
    data = Sequences(
        np.concatenate([shard.x for shard in shards]),
        np.concatenate([shard.y for shard in shards]),
        np.concatenate([shard.lengths for shard in shards]),
    )
    sizes = np.array([len(shard) for shard in shards])
    firsts = sizes.cumsum() - sizes

    def loss() -> Tensor:
        # The draws are the same whatever the shards hold; each is then scaled to its own shard.
        draws = torch.rand(schedule.batch_size, len(shards), dtype=torch.float64).numpy()
        x, y = batch_of(data, (firsts + (draws * sizes).astype(int)).ravel())
        logits = teachers(x.unflatten(0, draws.shape)).flatten(0, 1)
        task: Task = "binary" if logits.shape[-1] == 1 else "multiclass"
        return subject_losses(logits, y, task).sum() / schedule.batch_size

    looks = exam.looks if exam and exam.sequences else 0
    examined = np.zeros((len(shards), looks, len(exam.truth) if exam else 0), np.int64)
    moments = np.ceil(np.linspace(0, schedule.steps, looks + 1)[1:])
    teachers.network.train()
    for done in descend(teachers.weights, loss, schedule):
        if exam and done in moments:
            examined[:, moments == done] = _votes(teachers, exam.sequences)[:, None]
            teachers.network.train()
    return _votes(teachers, questions), examined


@torch.no_grad()
def _votes(teachers: Stack | Single, questions: Sequences) -> NDArray[np.int64]:
    teachers.network.eval()
    rows, votes = [], []
    for subjects in small_batches(questions):
        x, y = batch_of(questions, subjects)
        logits = teachers(x, shared=True)
        chosen = class_scores(logits.flatten(0, 1)).argmax(-1).unflatten(0, logits.shape[:2])
        subject, step = (~y.isnan()).nonzero().T
        votes.append(chosen.expand(-1, -1, y.shape[1])[subject, :, step].numpy())
        rows.append((questions.ends - questions.lengths)[subjects[subject.numpy()]] + step.numpy())
    return np.concatenate(votes)[np.concatenate(rows).argsort()].T
