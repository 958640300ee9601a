"""Subjects of different lengths: none affects another's output, and memory follows the rows."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models.loss import step_losses, step_weights
from seaglass.models.networks import logits_of
from seaglass.models.scores import scores
from seaglass.models.seeding import seeded
from seaglass.models.training import fit, mean_loss
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.pate import student
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.teachers import asking, teach
from seaglass.settings import Training
from tests.architectures import (
    FIXED_LENGTH,
    NETWORKS,
    Pooling,
    neighbours,
    network_of,
    sequences_of,
)

LABEL = SimpleNamespace(task="binary", by_subject=True)
ONE_STEP = Schedule(steps=1, batch_size=32, learning_rate=0.01)
RAGGED = [name for name in NETWORKS if name not in FIXED_LENGTH]


def each_alone(cohort):
    for subject in range(len(cohort)):
        yield map(torch.from_numpy, cohort.take([subject]).padded())


def weighted_loss(logits, y, weights):
    if logits.ndim == 2:
        logits, y, weights = logits[:, None], y[:, -1:], torch.ones(1)
    return (
        step_losses(logits, y.nan_to_num(), "binary") * ~y.isnan() * weights[: y.shape[1]]
    ).sum()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_prediction_depends_on_no_other_subject(name):
    network, cohort = network_of(name, 2).eval(), neighbours(name, 0)[0]
    alone = torch.cat([logits_of(network, cohort.take([i])) for i in range(len(cohort))])
    torch.testing.assert_close(logits_of(network, cohort), alone, equal_nan=True)


@pytest.mark.parametrize("name", RAGGED)
def test_an_update_is_from_each_subjects_own_gradient(name, monkeypatch):
    network, cohort = network_of(name, 1), neighbours(name, 1)[0]
    weights = torch.from_numpy(step_weights(cohort, by_subject=True))
    loss = sum(weighted_loss(network(x), y, weights) for x, y in each_alone(cohort)) / len(cohort)
    expected = torch.autograd.grad(loss, list(network.parameters()))
    assert mean_loss(network, cohort, LABEL) == pytest.approx(loss.item(), rel=1e-5)

    found = []
    monkeypatch.setattr(
        nn.utils, "clip_grad_norm_", lambda ws, *_, **__: found.extend(w.grad.cpu() for w in ws)
    )
    fit(network, cohort, None, LABEL, Training(epochs=1, batch_size=len(cohort)))
    torch.testing.assert_close(found, list(expected))


def teach_and_vote(network, cohort, monkeypatch):
    teach(lambda: network, [cohort, cohort], asking(cohort, cohort.ends - 1), ONE_STEP, 0)


def train_a_student(network, cohort, monkeypatch):
    monkeypatch.setattr(student, "ANSWERS", ONE_STEP)
    monkeypatch.setattr(student, "OWN_LABELS", ONE_STEP)
    student.train_student(network, cohort, cohort.ends - 1, np.full((len(cohort), 2), 0.5), True, 0)


def train_plainly(network, cohort, monkeypatch):
    fit(network, cohort, cohort, LABEL, Training(epochs=1, batch_size=32))


def predict(network, cohort, monkeypatch):
    logits_of(network, cohort)


def sample_for_dp_sgd(network, cohort, monkeypatch):
    for x, _ in UnitSampler(cohort, np.arange(len(cohort)), causal=True).sample(1):
        network(x)


@pytest.mark.parametrize("use", [teach_and_vote, train_a_student])
def test_pate_pads_nobody_for_a_network_that_looks_ahead(use, monkeypatch):
    padded = []

    class Watching(Pooling):
        def forward(self, x):
            padded.append(not x.any(-1).all())
            return super().forward(x)

    use(Watching(1), neighbours("pooling", 0)[0], monkeypatch)
    assert padded and not any(padded)


@pytest.mark.parametrize(
    "use", [train_plainly, predict, sample_for_dp_sgd, teach_and_vote, train_a_student]
)
def test_one_long_subject_pads_no_crowd(use, monkeypatch):
    rows = []

    def forward(self, x):
        rows.append(x.shape[0] * x.shape[1])
        return self.head(x)

    network = network_of("gru", 1)
    monkeypatch.setattr(type(network), "forward", forward)  # the same shapes, much sooner
    cohort = sequences_of([10] * 7 + [50_000])
    use(network, cohort, monkeypatch)
    assert 50_000 <= max(rows) <= 2 * len(cohort.x)


def levels(lengths, seed):
    """The label is whether a subject's level is high."""
    cohort = sequences_of(lengths, seed)
    return Sequences(0.1 * cohort.x + 1 + 0.5 * cohort.y[:, None], cohort.y, cohort.lengths)


class Normalising(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(4), nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.norm(x.mT).mT)


@pytest.mark.parametrize(
    ("make", "lengths"),
    [
        (Normalising, [5] * 64),
        (Normalising, range(1, 65)),
        (lambda: Pooling(1, nn.BatchNorm1d), [5] * 65),
        (lambda: Pooling(1, nn.BatchNorm1d), range(1, 65)),
        (lambda: Pooling(1), range(1, 65)),
    ],
    ids=["norm", "norm, ragged", "pooled norm, a batch of one", "pooled norm, ragged", "pooled"],
)
def test_batch_norm_and_one_output_a_sequence_are_trained(make, lengths):
    training = Training(epochs=25, batch_size=16, learning_rate=0.03)
    with seeded(0):
        network = fit(make(), levels(lengths, 0), None, LABEL, training)
    before = copy.deepcopy(network.state_dict())
    assert scores(network, levels(lengths, 1), LABEL)["accuracy"] > 0.95
    torch.testing.assert_close(network.state_dict(), before)
