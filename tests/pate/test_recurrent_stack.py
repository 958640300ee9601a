"""Recurrent teachers learn in a stack what they would alone, and nothing from one another."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import CELLS, Recurrent
from seaglass.models.loss import subject_losses
from seaglass.models.seeding import seeded
from seaglass.privacy.pate import teachers
from seaglass.privacy.pate.learning import Schedule, descend
from seaglass.privacy.pate.recurrent_stack import RecurrentStack
from seaglass.privacy.pate.stack import stack_for


def cohort(subjects, longest, seed, classes=2, dtype=np.float32):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, longest + 1, subjects)
    y = rng.integers(classes, size=lengths.sum()).astype(dtype)
    y[rng.random(len(y)) < 0.3] = np.nan
    return Sequences(rng.normal(size=(len(y), 3)).astype(dtype), y, lengths)


def loss(logits, y):
    return subject_losses(logits, y, "binary" if logits.shape[-1] == 1 else "multiclass")


@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    layers=st.integers(1, 2),
    outputs=st.sampled_from([1, 3]),
    longest=st.integers(1, 20),
    batch=st.integers(1, 11),
    seed=st.integers(0, 99),
)
def test_a_stack_learns_what_a_loop_does(cell, layers, outputs, longest, batch, seed):
    data = cohort(12, longest, seed, max(outputs, 2), np.float64)
    drawn = np.random.default_rng(seed).integers(12, size=(3, batch, 3))
    schedule = Schedule(steps=3, batch_size=batch, learning_rate=0.05)
    with seeded(seed):
        networks = [Recurrent(cell, 3, outputs, 5, layers).double() for _ in range(3)]
    stack, batches = RecurrentStack(networks), iter(drawn)
    list(descend(stack.weights, lambda: stack.losses(data, next(batches), loss), schedule))

    def alone(network, batches):
        def losses():
            x, y = map(torch.from_numpy, data.take(next(batches)).padded())
            yield loss(network(x), y).sum()

        list(descend(network.parameters(), losses, schedule))
        return network(asked)

    asked = torch.from_numpy(data.padded()[0])
    expected = [alone(network, iter(drawn[..., i])) for i, network in enumerate(networks)]
    torch.testing.assert_close(stack(asked), torch.stack(expected, 1))


@pytest.mark.parametrize("cell", CELLS)
def test_only_lstms_on_uneven_public_lengths_train_alone(cell):
    network = Recurrent(cell, 3, 1, 5)
    even, uneven = (
        Sequences(np.zeros((20, 3)), np.zeros(20), np.array(lengths))
        for lengths in ([4, 5, 5, 6], [1, 1, 1, 17])
    )
    assert stack_for(network, even) is RecurrentStack
    assert stack_for(network, uneven) is (None if cell == "lstm" else RecurrentStack)


def test_dropout_is_as_strong_as_the_network_s_own():
    data = cohort(1, 1, 0)
    with seeded(0), torch.no_grad():
        network, seen = Recurrent("gru", 3, 1, 5, dropout=0.5), []
        own = network(torch.from_numpy(data.x).expand(8000, 1, 3))

        def record(logits, y):
            seen.append(logits[:, 0])
            return loss(logits, y)

        stack = RecurrentStack([copy.deepcopy(network)] * 100)
        list(stack.losses(data, np.zeros((80, 100), int), record))
    assert torch.cat(seen).mean().item() == pytest.approx(own.mean().item(), abs=0.01)
    assert torch.cat(seen).std().item() == pytest.approx(own.std().item(), rel=0.05)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("change", ["longer", "too long", "larger", "empty", "nan", "bad label"])
def test_one_shard_changes_no_bit_of_another_teacher(cell, change, monkeypatch):
    public, stacked = cohort(20, 19, 9), []
    questions = teachers.asking(public, public.ends - 1)
    schedule = Schedule(steps=3, batch_size=9, learning_rate=0.05)

    def weights_as_votes(group, _):
        stacked.append(isinstance(group, RecurrentStack))
        return torch.cat([w.detach().view(3 if stacked[-1] else 1, -1) for w in group.weights], 1)

    def weights(middle):
        stacked.clear()
        shards = [cohort(10, 11, 0), middle, cohort(10, 5, 2)]
        make = lambda: Recurrent(cell, 3, 3, 5, layers=2, dropout=0.3)  # noqa: E731
        return teachers.teach(make, shards, questions, schedule, 0)[0]

    monkeypatch.setattr(teachers, "_votes", weights_as_votes)
    size = {"larger": 200, "empty": 0}.get(change, 4)
    changed = cohort(size, {"longer": 50, "too long": 200}.get(change, 7), 7)
    if change == "nan":
        changed.x.fill(np.nan)
    if change == "bad label":
        changed.y.fill(9)
    before, after = weights(cohort(10, 7, 1)), weights(changed)
    np.testing.assert_array_equal(before[[0, 2]], after[[0, 2]])
    assert not np.array_equal(before[1], after[1])
    assert all(stacked) == (change not in ("too long", "bad label"))
