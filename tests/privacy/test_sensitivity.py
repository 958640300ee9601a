"""One more subject moves the clipped sum by at most the clip, and changes at most one teacher.

An architecture joins these tests by being named in `ARCHITECTURES`.
"""

from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models import networks
from seaglass.models.loss import subject_losses
from seaglass.privacy.accounting.mechanisms import SampledGaussian
from seaglass.privacy.dp_sgd import clipping
from seaglass.privacy.dp_sgd.descent import descend
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.pate import teachers
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.teachers import asking, teach
from seaglass.settings import Task
from tests.architectures import FIXED_LENGTH, NETWORKS, WINDOW, neighbours, network_of, sequences_of

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")

CLIP = 0.01
OUTPUTS = {"binary": 1, "multiclass": 3, "regression": 1}


def steps_of(name):
    return WINDOW if name in FIXED_LENGTH else None


def assert_adds_only_its_own(clipped_sum, cohorts):
    with_it, without, alone = map(clipped_sum, cohorts)
    assert without.norm() > 0
    assert (with_it - without).norm() <= CLIP * 1.001
    assert (with_it - without - alone).norm() <= CLIP * 0.001


@pytest.mark.parametrize("name", NETWORKS)
def test_a_subject_moves_a_step_of_dp_sgd_by_at_most_the_clip(name):
    network = network_of(name, 3)
    schema = SimpleNamespace(
        steps=steps_of(name), label=SimpleNamespace(task="multiclass", by_subject=True)
    )
    everyone = SampledGaussian(purpose="one step", noise=0, rate=1, repeats=1)
    plan = DpSgdPlan(everyone, divisor=1, epochs=1, clip=CLIP, optimiser="sgd", learning_rate=100)

    def clipped_sum(cohort):
        data = SimpleNamespace(sequences=cohort, units=np.arange(len(cohort)))
        model = SimpleNamespace(network=network, schema=schema)
        after = descend(network, *examples_and_loss(model, data), plan).state_dict()
        return torch.cat([(w - after[k]).flatten() for k, w in network.state_dict().items()]) / 100

    assert_adds_only_its_own(clipped_sum, neighbours(name, 0, classes=3))


@pytest.mark.parametrize("route", get_args(clipping.Route), ids=lambda route: route.__name__)
@pytest.mark.parametrize("name", NETWORKS)
def test_the_clip_bounds_a_subject_on_every_route_and_loss(name, route, monkeypatch):
    from seaglass.privacy.dp_sgd.losses import Separable

    fastest, routes = clipping._fastest_route, get_args(clipping.Route)
    # A network takes the fastest route that suits it, and any slower one may be asked of it.
    monkeypatch.setattr(
        clipping, "_fastest_route", lambda *a: max(route, fastest(*a), key=routes.index)
    )
    causal = networks.is_causal(network_of(name, 1))

    def subjects(cohort):
        return UnitSampler(cohort, np.arange(len(cohort)), steps_of(name), causal)

    def clipped_sum(clipper, loss, cohort):
        return sum(clipper.clipped_sum(x, y, loss, CLIP) for x, y in subjects(cohort).sample(1))

    like = subjects(sequences_of([1])).like
    clippers = {size: clipping.Clipper(network_of(name, size), like) for size in (1, 3)}
    for seed, (task, by_subject) in enumerate(product(get_args(Task), (True, False))):
        loss = Separable(partial(subject_losses, task=task, by_subject=by_subject))
        cohorts = neighbours(name, seed, subjects=4, by_subject=by_subject)
        assert_adds_only_its_own(partial(clipped_sum, clippers[OUTPUTS[task]], loss), cohorts)


def trained_teachers(make, shards, public, monkeypatch):
    """Each teacher's logits for a public subject, which show any change in its weights."""

    def logits(group, questions):
        group.network.eval()
        with torch.no_grad():
            found = group(torch.from_numpy(questions.take([0]).padded()[0]))
        return found[0].flatten(1).numpy()

    monkeypatch.setattr(teachers, "_votes", logits)
    schedule = Schedule(steps=3, batch_size=8, learning_rate=0.05)
    return teach(make, shards, asking(public, public.ends - 1), schedule, seed=0)[0]


@pytest.mark.parametrize("others", ["ragged", "of one length"])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_subject_changes_one_teacher(name, outputs, others, monkeypatch):
    def make():
        network = NETWORKS[name](outputs)
        for layer in network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0.2  # its draws must not shift either
        return network

    def cohort(seed):
        return neighbours(name, seed)[1] if others == "ragged" else sequences_of([WINDOW] * 8, seed)

    with_it, without, added = neighbours(name, outputs, subjects=2)
    if others == "of one length":
        without = sequences_of([WINDOW] * 2)
        parts = [(each.x, each.y, each.lengths) for each in (without, added)]
        with_it = Sequences(*map(np.concatenate, zip(*parts, strict=True)))
    before, after = (
        trained_teachers(make, [cohort(1), shard, cohort(2)], cohort(3), monkeypatch)
        for shard in (without, with_it)
    )
    assert (before != after).any(1).tolist() == [False, True, False]


class Coded(nn.Linear):
    """It fails on a code outside 0 to 2, in a stack too."""

    def __init__(self):
        super().__init__(3, 2)

    def forward(self, x):
        return super().forward(torch.eye(3)[x[..., 0].long()])


def test_a_subject_on_which_a_teacher_fails_changes_no_other_teacher(monkeypatch):
    shards = [sequences_of([2] * 3, seed) for seed in range(4)]
    for shard in shards:
        shard.x[:, 0] = np.arange(6) % 3
    before = trained_teachers(Coded, shards[:3], shards[3], monkeypatch)
    shards[1].x[0, 0] = 99
    after = trained_teachers(Coded, shards[:3], shards[3], monkeypatch)
    assert (before != after).any(1).tolist() == [False, True, False]
    shards[1].x[:, 0] = 99
    untaught = trained_teachers(Coded, shards[:3], shards[3], monkeypatch)
    assert (after != untaught).any(1).tolist() == [False, True, False]
