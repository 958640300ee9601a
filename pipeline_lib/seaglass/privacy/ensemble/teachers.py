"""Teachers, each trained on its own shard. Everything here is as private as the data."""

import copy
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from seaglass.data.sequences import Sequences
from seaglass.models.loss import subject_losses
from seaglass.models.networks import similar_lengths
from seaglass.models.seeding import seeded
from seaglass.privacy.ensemble.learning import (
    MakeModule,
    Schedule,
    any_row,
    batch_of,
    class_scores,
    descend,
    encoded,
    labelled,
    learned_part,
)
from seaglass.settings import Task

GROUP = 25  # teachers that train as one; more would fall out of the processor's cache
VOTING_ROWS = 4096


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
    """The subjects that hold these rows, with those rows marked as questions."""
    marks = np.full(len(public.x), np.nan, np.float32)
    marks[rows] = 0
    return labelled(replace(public, y=marks))


def teach(
    make_module: MakeModule,
    shards: Sequence[Sequences],
    questions: Sequences,
    schedule: Schedule,
    seed: int,
    looks: int = 1,
) -> NDArray[np.int64]:
    """Train a teacher on each shard, and return their votes (looks, teachers, questions).

    A question is a labelled row of `questions`, whose inputs are public. The teachers vote at
    `looks` even intervals, the last at the end. One with an empty shard votes as it was born.
    """
    with seeded(seed):
        networks = [make_module() for _ in shards]
        questions = encoded(networks[0], questions)
        shards = [encoded(networks[0], shard) for shard in shards]
        networks = [learned_part(network) for network in networks]
        if len(networks) > 1 and _stackable(networks[0], questions):
            return _train(Stack(networks), shards, questions, schedule, looks)
        votes = []
        for network, shard in zip(networks, shards, strict=True):
            # Dropout draws more for longer sequences, so each teacher has its own stream.
            with seeded(int(torch.randint(2**31, ()))):
                votes.append(_train(Single(network), [shard], questions, schedule, looks))
        return np.concatenate(votes, axis=1)


def tally(votes: NDArray, classes: int) -> NDArray[np.int64]:
    """Votes (teachers, questions) as counts (questions, classes), unchosen classes included."""
    cells = votes + classes * np.arange(votes.shape[1])
    return np.bincount(cells.ravel(), minlength=votes.shape[1] * classes).reshape(-1, classes)


class Stack:
    """Networks of one shape, run as one. Inputs and logits are (batch, networks, ...)."""

    def __init__(self, networks: list[nn.Module]) -> None:
        self.network = networks[0]
        self.state = stack_module_state(networks)
        self.weights = list(self.state[0].values())

    def __call__(self, x: Tensor, shared: bool = False) -> Tensor:
        def one(state: tuple, x: Tensor) -> Tensor:
            return functional_call(self.network, state, (x,))

        return vmap(one, (0, None if shared else 1), 1, randomness="different")(self.state, x)


class Single:
    """A stack of one, for networks that vmap cannot run."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.weights = list(network.parameters())

    def __call__(self, x: Tensor, shared: bool = False) -> Tensor:
        return self.network(x if shared else x[:, 0])[:, None]


def _stackable(network: nn.Module, public: Sequences) -> bool:
    """Judged on public inputs. Recurrent layers, which take ragged batches, always train alone."""
    if any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in network.modules()):
        return False
    x, _ = batch_of(public, np.zeros(4, int))
    try:
        Stack([copy.deepcopy(network).train()] * 2)(x.unflatten(0, (2, 2)))
    except RuntimeError:
        return False
    return True


def _train(
    teachers: Stack | Single,
    shards: Sequence[Sequences],
    questions: Sequences,
    schedule: Schedule,
    looks: int,
) -> NDArray[np.int64]:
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

    moments = np.ceil(np.arange(1, looks + 1) * schedule.steps / looks)
    votes = []
    teachers.network.train()
    for done in descend(teachers.weights, loss, schedule):
        if done in moments:
            teachers.network.eval()
            votes += [_votes(teachers, questions)] * int((moments == done).sum())
            teachers.network.train()
    return np.stack(votes)


@torch.no_grad()
def _votes(teachers: Stack | Single, questions: Sequences) -> NDArray[np.int64]:
    rows, votes = [], []
    for subjects in similar_lengths(questions.lengths, VOTING_ROWS):
        x, y = batch_of(questions, subjects)
        logits = teachers(x, shared=True)
        chosen = class_scores(logits.flatten(0, 1)).argmax(-1).unflatten(0, logits.shape[:2])
        subject, step = (~y.isnan()).nonzero().T
        votes.append(chosen.expand(-1, -1, y.shape[1])[subject, :, step].numpy())
        rows.append((questions.ends - questions.lengths)[subjects[subject.numpy()]] + step.numpy())
    return np.concatenate(votes)[np.concatenate(rows).argsort()].T
