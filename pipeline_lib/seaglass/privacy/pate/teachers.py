"""Teachers, each trained on its own shard. Everything here is as private as the data."""

import copy
import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.sequences import Sequences
from seaglass.models.batch_norm import steady_batch_norms
from seaglass.models.loss import subject_losses
from seaglass.models.networks import adapt
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.tokens import clamp_tokens
from seaglass.privacy.pate.learning import (
    MakeModule,
    Schedule,
    any_row,
    batch_of,
    class_scores,
    descend,
    encoded,
    learned_part,
    small_batches,
    with_answers,
)
from seaglass.privacy.pate.plan import question_rows
from seaglass.privacy.pate.stack import AnyStack, Single, stack_for
from seaglass.settings import Task

GROUP = 25  # teachers that train as one; more would fall out of the processor's cache

Votes = tuple[NDArray, NDArray[np.int64]]
Train = Callable[[AnyStack, Sequence[Sequences]], Votes]


@dataclass(frozen=True)
class ValidationSet:
    """Labelled rows on which the teachers also vote, for diagnostics. It affects no training."""

    sequences: Sequences
    checkpoints: int = 1  # at even intervals, the last at the end of training

    @classmethod
    def on(cls, sequences: Sequences, by_subject: bool, checkpoints: int = 1) -> "ValidationSet":
        """The labelled ones among the rows that could be questions."""
        rows = question_rows(sequences, by_subject)
        return cls(with_answers(sequences, rows, sequences.y[rows]), checkpoints)

    @property
    def truth(self) -> NDArray[np.float32]:
        """The labels, in the order of the votes."""
        return self.sequences.y[~np.isnan(self.sequences.y)]


def assign_teachers(units: Iterable[object], key: bytes, teachers: int) -> NDArray[np.int64]:
    """Each unit's teacher. It follows from the unit's id and the secret key, and nothing else."""
    digests = (hashlib.blake2b(ascii(str(unit)).encode(), key=key, digest_size=8) for unit in units)
    return np.array([int.from_bytes(d.digest()) % teachers for d in digests], np.int64)


def shards_of(
    private: Sequences, assigned: NDArray, teachers: Iterable[int]
) -> Iterator[Sequences]:
    """These teachers' data, less the subjects that have no label or an input that is not finite."""
    for teacher in teachers:
        shard = private.take(np.flatnonzero(assigned == teacher)).loaded()
        usable = any_row(shard, ~np.isnan(shard.y)) & ~any_row(shard, ~np.isfinite(shard.x))
        yield shard if usable.all() else shard.take(np.flatnonzero(usable))


def groups_of(teachers: int) -> list[range]:
    """The teachers' numbers, in groups that train together."""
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
    validation: ValidationSet | None = None,
) -> Votes:
    """Train a teacher on each shard. One whose shard is empty votes with its first weights.

    The votes are (teachers, questions) on the public `questions`, and (teachers, checkpoints, rows)
    on `validation`. Nothing in one shard, be it a length or an error, reaches another's teacher.
    If the schedule's `output` is no vote, the first have a last axis of scores: zeros, if empty.
    """
    with seeded(seed):
        networks = [clamp_tokens(copy.deepcopy(make_module()).cpu()) for _ in shards]
        adapt(networks[0], questions)
        encode = partial(encoded, networks[0])
        questions, shards = encode(questions), [encode(shard) for shard in shards]
        validation = validation and replace(validation, sequences=encode(validation.sequences))
        networks = [learned_part(network) for network in networks]
        train = partial(_train, questions=questions, schedule=schedule, validation=validation)
        stacked = _in_a_stack(train, networks, shards, questions)
        # Dropout draws more for longer sequences, so each teacher has its own stream.
        seeds = torch.randint(2**31, (len(shards),)).tolist()
        return joined(
            stacked.get(i) or _alone(train, networks[i], shard, seeds[i])
            for i, shard in enumerate(shards)
        )


def _in_a_stack(
    train: Train, networks: list[nn.Module], shards: Sequence[Sequences], questions: Sequences
) -> dict[int, Votes]:
    """The votes of the teachers that can train together. Each one's own shard decides if it can.

    The others keep their places, with nothing to learn from, so that no random draw shifts.
    """
    if len(networks) == 1 or not (stack := stack_for(networks[0], questions)):
        return {}

    def votes_of(chosen: list[int]) -> dict[int, Votes]:
        given = [shard if i in chosen else _emptied(shard) for i, shard in enumerate(shards)]
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            votes, validated = train(stack(networks), given)
            return {i: (votes[i : i + 1], validated[i : i + 1]) for i in chosen}
        return {}

    fitting = [i for i, shard in enumerate(shards) if stack.fits(shard, questions)]
    if not fitting:
        return {}
    return votes_of(fitting) or {
        i: found for one in fitting for i, found in votes_of([one]).items()
    }


def _alone(train: Train, network: nn.Module, shard: Sequences, seed: int) -> Votes:
    """Subjects on which the network fails are left out, because an error would betray them."""

    def votes(subjects: Sequences) -> Votes:
        with seeded(seed), steady_batch_norms(teacher := copy.deepcopy(network).train()):
            return train(Single(teacher), [subjects])

    def runs(subject: int) -> bool:
        with suppress(Exception), seeded(seed), torch.no_grad():
            copy.deepcopy(network).eval()(batch_of(shard, np.full(2, subject))[0])
            return True
        return False

    with suppress(Exception):
        return votes(shard)
    with suppress(Exception):
        return votes(shard.take(np.flatnonzero([runs(subject) for subject in range(len(shard))])))
    return votes(_emptied(shard))  # if this fails too, no private record is the cause


def _emptied(shard: Sequences) -> Sequences:
    return shard.take(np.arange(0))


def poll(
    make_module: MakeModule,
    private: Sequences,
    units: Iterable[object],
    teachers: int,
    questions: Sequences,
    schedule: Schedule,
    seed: int,
    validation: ValidationSet | None = None,
) -> Votes:
    """Shard by a new secret key and `teach` every group, all in this process."""
    assigned = assign_teachers(units, secrets.token_bytes(32), teachers)
    return joined(
        teach(
            make_module,
            list(shards_of(private, assigned, g)),
            questions,
            schedule,
            seed + g[0],
            validation,
        )
        for g in groups_of(teachers)
    )


def joined(groups: Iterable[Votes]) -> Votes:
    """Several groups' votes as one group's."""
    on_questions, on_validation = zip(*groups, strict=True)
    return np.concatenate(on_questions), np.concatenate(on_validation)


def tally(votes: NDArray, classes: int) -> NDArray[np.int64]:
    """Votes (teachers, questions) as counts (questions, classes), unchosen classes included."""
    cells = votes + classes * np.arange(votes.shape[1])
    return np.bincount(cells.ravel(), minlength=votes.shape[1] * classes).reshape(-1, classes)


def _train(
    teachers: AnyStack,
    shards: Sequence[Sequences],
    questions: Sequences,
    schedule: Schedule,
    validation: ValidationSet | None,
) -> Votes:
    blank = questions.take([0])
    blank.y.fill(np.nan)
    taught = np.array([bool(shard) for shard in shards])
    shards = [shard or blank for shard in shards]
    data = Sequences(
        np.concatenate([shard.x for shard in shards]),
        np.concatenate([shard.y for shard in shards]),
        np.concatenate([shard.lengths for shard in shards]),
    )
    sizes = np.array([len(shard) for shard in shards])
    firsts = sizes.cumsum() - sizes

    def loss(logits: Tensor, y: Tensor) -> Tensor:
        task: Task = "binary" if logits.shape[-1] == 1 else "multiclass"
        return subject_losses(logits, y, "regression" if schedule.output == "value" else task)

    def losses() -> Iterator[Tensor]:
        # The draws are the same whatever the shards hold; each is then scaled to its own shard.
        draws = torch.rand(schedule.batch_size, len(shards), dtype=torch.float64).numpy()
        for part in teachers.losses(data, firsts + (draws * sizes).astype(int), loss):
            yield part / schedule.batch_size

    checkpoints = validation.checkpoints if validation and validation.sequences else 0
    validated = np.zeros(
        (len(shards), checkpoints, len(validation.truth) if validation else 0), np.int64
    )
    moments = np.ceil(np.linspace(0, schedule.steps, checkpoints + 1)[1:])
    teachers.network.train()
    for done in descend(teachers.weights, losses, schedule):
        if validation and done in moments:
            validated[:, moments == done] = _votes(teachers, validation.sequences)[:, None]
            teachers.network.train()
    if schedule.output == "vote":
        return _votes(teachers, questions), validated
    scores = np.where(taught[:, None, None], _scores(teachers, questions), 0)
    return scores[..., -1:] if schedule.output == "value" else scores, validated


def _votes(teachers: AnyStack, questions: Sequences) -> NDArray[np.int64]:
    return _scores(teachers, questions).argmax(-1)


@torch.no_grad()
def _scores(teachers: AnyStack, questions: Sequences) -> NDArray[np.float32]:
    """(teachers, questions, classes), as `class_scores`."""
    teachers.network.eval()
    rows, scores = [], []
    for subjects in small_batches(teachers.network, questions):
        x, y = batch_of(questions, subjects)
        logits = teachers(x)
        found = class_scores(logits.flatten(0, 1)).unflatten(0, logits.shape[:2])
        subject, step = (~y.isnan()).nonzero().T
        scores.append(found.expand(-1, -1, y.shape[1], -1)[subject, :, step].numpy())
        rows.append((questions.ends - questions.lengths)[subjects[subject.numpy()]] + step.numpy())
    return np.concatenate(scores)[np.concatenate(rows).argsort()].swapaxes(0, 1)
