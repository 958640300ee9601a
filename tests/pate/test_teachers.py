"""One unit reaches one teacher, and one teacher reaches one vote."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.privacy.pate import teachers
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.teachers import (
    ValidationSet,
    asking,
    assign_teachers,
    shards_of,
    tally,
    teach,
)

SCHEDULE = Schedule(steps=6, batch_size=4, learning_rate=0.05)
MODULES = {
    "gaf-cnn": lambda: GafCnn(5, 2, 3, hidden=4),
    "dropout and batch norm": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(10, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3)
    ),
    "gru": lambda: Recurrent("gru", 2, 3, hidden=4, dropout=0.3),
}


def cohort(subjects, seed, ragged=False):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 9, subjects) if ragged else np.full(subjects, 5)
    x = rng.normal(size=(lengths.sum(), 2)).astype(np.float32)
    return Sequences(x, rng.integers(3, size=subjects).repeat(lengths).astype(np.float32), lengths)


def questions(ragged=False):
    public = cohort(200, 99, ragged)
    return asking(public, public.ends - 1)


@given(st.sets(st.text(), min_size=2, max_size=60), st.integers(2, 9))
def test_a_new_subject_changes_exactly_one_shard(ids, count):
    ids, data = sorted(ids), cohort(len(ids), 0)
    before, after = (
        list(
            shards_of(
                data.take(np.arange(first, len(ids))),
                assign_teachers(ids[first:], b"key", count),
                range(count),
            )
        )
        for first in (1, 0)
    )
    assert sum(not np.array_equal(a.x, b.x) for a, b in zip(before, after, strict=True)) == 1
    assert sorted(np.concatenate([shard.x[:, 0] for shard in after])) == sorted(data.x[:, 0])


def test_shards_are_even_and_follow_the_key():
    first, other = (assign_teachers(range(5000), key, 10) for key in (b"one", b"two"))
    assert np.ptp(np.bincount(first)) < 120
    assert 0.07 < (first == other).mean() < 0.13


def test_broken_and_unlabelled_subjects_are_in_no_shard():
    data = cohort(4, 0)
    data.x[6, 1], data.y[10:15] = np.inf, np.nan
    (shard,) = shards_of(data, np.zeros(4), [0])
    np.testing.assert_array_equal(shard.x, data.take([0, 3]).x)


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("change", ["larger", "empty", "nan"])
def test_one_shard_never_affects_the_other_teachers(name, change, monkeypatch):
    trained = []

    def record(group, _):
        trained.extend(w.detach().clone() for w in group.weights)
        return np.zeros((1, 1))

    def weights(shards):
        trained.clear()
        teach(MODULES[name], shards, questions(ragged), SCHEDULE, seed=0)
        return torch.cat([w.flatten(1) for w in trained], dim=1)

    monkeypatch.setattr(teachers, "_votes", record)
    ragged = name == "gru"
    shards = [cohort(10, seed, ragged) for seed in range(3)]
    changed = cohort({"larger": 300, "empty": 0, "nan": 10}[change], 7, ragged)
    if change == "nan":
        changed.x.fill(np.nan)
    before, after = weights(shards), weights([shards[0], changed, shards[2]])
    assert torch.equal(before[[0, 2]], after[[0, 2]])
    assert not torch.equal(before[1], after[1])


def test_a_stack_learns_what_a_plain_loop_does():
    shards, asked = [cohort(10 + seed, seed) for seed in range(3)], questions()
    schedule = SCHEDULE.model_copy(update={"optimiser": "momentum"})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        networks = [MODULES["gaf-cnn"]() for _ in shards]
        draws = [torch.rand(4, 3, dtype=torch.float64) for _ in range(schedule.steps)]
    expected = []
    for teacher, (network, shard) in enumerate(zip(networks, shards, strict=True)):
        x, y = map(torch.from_numpy, shard.padded())
        network.adapt(torch.from_numpy(asked.padded()[0]))
        optimiser = torch.optim.SGD(network.parameters(), schedule.learning_rate, momentum=0.9)
        for draw in draws:
            batch = (draw[:, teacher] * len(shard)).long()
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch, -1].long()).backward()
            optimiser.step()
        expected.append(network(torch.from_numpy(asked.padded()[0])).argmax(1))
    votes, validated = teach(
        MODULES["gaf-cnn"], shards, asked, schedule, 0, ValidationSet(asked, checkpoints=3)
    )
    np.testing.assert_array_equal(votes, torch.stack(expected))
    np.testing.assert_array_equal(validated[:, -1], votes)
    assert (validated[:, 0] != votes).any()


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("subjects", [0, 30])
def test_an_exam_changes_no_vote(name, subjects):
    lesson = MODULES[name], [cohort(10, seed) for seed in range(3)], questions(), SCHEDULE, 0
    validation = ValidationSet.on(cohort(subjects, 5), by_subject=True, checkpoints=2)
    np.testing.assert_array_equal(teach(*lesson, validation)[0], teach(*lesson)[0])


def test_votes_come_in_the_order_of_the_rows_asked():
    class Sign(nn.Linear):
        def forward(self, x):
            return x[..., :1] + 0 * super().forward(x)

    public = cohort(40, 1, ragged=True)
    rows = np.arange(0, len(public.x), 3)
    votes = teach(lambda: Sign(2, 1), [cohort(5, 0)] * 2, asking(public, rows), SCHEDULE, seed=0)
    np.testing.assert_array_equal(votes[0], [public.x[rows, 0] > 0] * 2)


def test_the_tally_keeps_classes_that_nobody_chose():
    np.testing.assert_array_equal(tally(np.array([[0, 1], [0, 0]]), 3), [[2, 0, 0], [1, 1, 0]])
