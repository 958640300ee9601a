"""With a user's module and loss, one example still adds only its own clipped gradient."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from seaglass import InputError, train_dp_sgd, train_pate
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.clipping import Clipper
from seaglass.privacy.dp_sgd.layerwise import Layerwise
from tests.privacy.test_clipping import Gain, Wired, losses
from tests.privacy.test_descent import blobs, flat, linear

CLIP = 0.01


@pytest.fixture(autouse=True)
def _repeatable():
    with seeded(0):
        yield


def clipped_sum(module, x, y, loss=None, clip=CLIP):
    """From one step on every example, without noise."""
    step = {"size": 1, "batch_size": 1, "epochs": 1, "optimiser": "sgd", "learning_rate": 100}
    trained = train_dp_sgd(module, x, y, noise_multiplier=0, clip=clip, loss=loss, **step).model
    return (flat(module) - flat(trained)) / 100


def moved_by_the_first(module, x, y, loss=None):
    """In clips."""
    moved = clipped_sum(module, x, y, loss) - clipped_sum(module, x[1:], y[1:], loss)
    return moved.norm().item() / CLIP


def cox(outputs, times):
    at_risk = times[None] >= times[:, None]
    return (outputs[:, 0].exp() * at_risk).sum(1).log() - outputs[:, 0]


def balanced(outputs, y):
    """The rarer class of the batch gets all the weight."""
    weights = torch.ones(2)
    weights[y.bincount(minlength=2).argmax()] = 1e-3
    return functional.cross_entropy(outputs, y, weights, reduction="none")


def test_a_cox_loss_is_refused():
    with pytest.raises(InputError, match="compares examples"):
        clipped_sum(linear(1), torch.randn(60, 4), torch.arange(60.0), cox)


def test_a_loss_that_is_partly_coxs_sees_one_example():
    def partly(outputs, times):
        return cox(outputs, times) + outputs[:, 0].square()

    x, module = torch.randn(60, 4), linear(1)
    x[0] = 30 * module.weight.detach()[0]
    assert moved_by_the_first(module, x, torch.arange(60.0).flip(0), partly) <= 1.001


def test_a_loss_that_is_flat_only_on_made_up_examples_trains():
    def tolerant(outputs, y):
        return ((outputs[:, 0] - y).abs() - 50).relu()

    with pytest.warns(UserWarning, match="may learn nothing") as said:
        moved = clipped_sum(linear(1), torch.ones(9, 4), torch.full((9,), 99.0), tolerant)
    assert moved.norm() > 8 * CLIP and said[0].filename == __file__


def test_class_weights_cannot_come_from_the_batch():
    y = torch.arange(61) % 2
    y[0] = 1
    x = torch.randn(61, 4) + 3 * y[:, None]
    assert moved_by_the_first(linear(), x, y, balanced) <= 1.001


@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss,
        lambda **options: nn.CrossEntropyLoss(torch.tensor([1.0, 5.0]), **options),
        lambda **options: lambda o, y: nn.BCEWithLogitsLoss(**options)(o[:, :1].squeeze(), 1.0 * y),
    ],
    ids=["plain", "class weights", "squeezing"],
)
def test_a_loss_that_averages_trains_as_one_that_does_not(loss):
    averaged, each = (
        clipped_sum(linear(), *blobs(50), loss(reduction=kind), clip=2) for kind in ("mean", "none")
    )
    torch.testing.assert_close(averaged, each)
    assert each.norm() > 10


class Counting(nn.Module):
    seen = 0

    def forward(self, outputs, y):
        self.seen += len(y)
        return functional.cross_entropy(outputs, y) / self.seen


@pytest.mark.parametrize(
    ("loss", "message"), [(Counting(), "remembers"), (nn.MSELoss.forward, "loss fails")]
)
def test_a_loss_that_cannot_work_is_refused_from_made_up_examples(loss, message):
    with pytest.raises(InputError, match=message):
        clipped_sum(linear(), *blobs(0), loss)


class Sorting(nn.Module):
    """It runs its GRU on the batch sorted by length, and its head starts at zero."""

    def __init__(self, padding, only_training=False):
        super().__init__()
        self.padding, self.only_training = padding, only_training
        self.rnn, self.head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        order = (x[..., 0] == self.padding).sum(1).argsort(stable=True)
        if self.only_training and not self.training:
            order = torch.arange(len(x))
        return self.head(self.rnn(x[order])[0][order.argsort()].mean(1))


@pytest.mark.parametrize(
    ("padding", "only_training", "probes_see_it"),
    [(0, False, True), (0, True, True), (-1, False, False)],
)
def test_a_module_that_sorts_its_batch(padding, only_training, probes_see_it):
    x, y = torch.randn(12, 5, 3), 10 ** torch.linspace(-3, 3, 12)
    x[torch.arange(5) >= torch.randint(1, 6, (12, 1))] = padding
    clipper = Clipper(Sorting(padding, only_training), x)
    clipper.weights += 0.3 * torch.randn_like(clipper.weights)  # as training would
    alone = sum(clipper.clipped_sum(x[[i]], y[[i]], losses, CLIP) for i in range(12))
    assert (clipper.clipped_sum(x, y, losses, CLIP) - alone).norm() < 0.001 * CLIP
    assert isinstance(clipper.route, Layerwise) != probes_see_it


def test_a_module_that_keeps_its_examples_in_place_stays_on_the_fast_route():
    def wiring(x, rnn, head):
        return head(rnn(x)[0][torch.arange(len(x)), x.any(2).sum(1) - 1])

    x = torch.randn(400, 6, 3) * 10 ** torch.linspace(-3, 3, 400)[:, None, None]
    clipper = Clipper(Wired(wiring, nn.GRU(3, 8, batch_first=True), nn.Linear(8, 2)), x)
    assert isinstance(clipper.route, Layerwise)
    assert len(clipper.route(x, torch.randn(400), losses)) == 6


@pytest.mark.parametrize(
    "mixing",
    [
        lambda x: x - x.mean(0),
        lambda x: x / x.abs().max().clamp(min=100),
        lambda x: x.where(~x.isnan(), x.nanmean(0)),
    ],
    ids=["centres", "scales outliers", "imputes"],
)
def test_mixing_is_refused_behind_a_head_of_zeros(mixing):
    def wiring(x, head):
        return head(mixing(x))

    module = Wired(wiring, nn.Linear(4, 2))
    nn.init.zeros_(module.layers[0].weight)
    with pytest.raises(InputError, match="depends on other examples"):
        clipped_sum(module, *blobs(5))


def test_a_change_in_opacus_shows(monkeypatch):
    from opacus.grad_sample import GradSampleModule

    monkeypatch.setattr(GradSampleModule, "GRAD_SAMPLERS", None)
    with pytest.raises(AttributeError):
        Clipper(nn.Sequential(Gain(), nn.LayerNorm(3)), torch.zeros(0, 3))


def two_embeddings():
    return Wired(
        lambda x, few, many: few(x[:, 0]) + many(x[:, 1]), nn.Embedding(2, 2), nn.Embedding(9, 2)
    )


def one_hot():
    return Wired(lambda x, f: f(functional.one_hot(x[:, 0].long(), 2).float()), nn.Linear(2, 2))


def complaining():
    def wiring(x, layer):
        if x.max() > 5:
            warnings.warn(f"{x.max()} is large", stacklevel=1)
        return layer(x)

    return Wired(wiring, nn.Linear(2, 2))


@pytest.mark.parametrize("make", [two_embeddings, one_hot, complaining])
def test_no_example_raises_or_warns(make, recwarn):
    x, public = np.random.default_rng(0).integers(2, size=(2, 40, 2))
    y = x[:, 0].copy()
    x[0, 0] = 7
    assert moved_by_the_first(make(), x, y) <= 1.001
    assert clipped_sum(make(), x, y).norm() > 5 * CLIP
    assert train_pate(make, x, y, public, epsilon=50, teachers=2, size=40).epsilon <= 50
    assert not [warning for warning in recwarn if "large" in str(warning.message)]


def test_a_label_that_the_users_loss_rejects_adds_nothing():
    x, y = blobs(20)
    y[0] = 99
    assert moved_by_the_first(linear(), x, y, nn.CrossEntropyLoss(reduction="none")) < 0.001


def test_a_module_that_squeezes_its_output_takes_a_sample_of_one():
    module, (x, y) = Wired(lambda x, f: f(x).squeeze(), linear(3)), blobs(2)
    each = [clipped_sum(module, x[[i]], y[[i]]) for i in range(2)]
    torch.testing.assert_close(clipped_sum(module, x, y), sum(each))


def test_a_public_example_that_fails_is_refused():
    x, public = np.random.default_rng(0).integers(2, size=(2, 40, 2))
    public[5, 0] = 7
    with pytest.raises(InputError, match="fails on public_x"):
        train_pate(two_embeddings, x, x[:, 0], public, epsilon=1)


def test_dropouts_masks_follow_from_no_seed():
    states = []

    def wiring(x, layer):
        states.append(torch.get_rng_state())
        return layer(x)

    clipped_sum(Wired(wiring, linear()), *blobs(3))
    generator = torch.Generator().set_state(states[-1])
    from_its_seed = torch.Generator().manual_seed(generator.initial_seed())
    assert not torch.equal(*(torch.rand(9, generator=g) for g in (generator, from_its_seed)))
