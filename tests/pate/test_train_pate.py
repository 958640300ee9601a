import numpy as np
import pytest
import torch
from torch import nn

from seaglass import InputError, train_pate
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.privacy.accounting.epsilon import epsilon_of


def blobs(count, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=count)
    return (4 * np.eye(3, 4)[y] + rng.normal(size=(count, 4))).astype(np.float32), y


def linear():
    return nn.Linear(4, 3)


def accuracy(model, x, y):
    return (model(torch.from_numpy(x)).argmax(-1).numpy() == y).mean()


X, Y = blobs(900, 0)
PUBLIC, TRUTH = blobs(300, 1)


@pytest.mark.parametrize("aggregator", ["gnmax", "confident", "lnmax"])
def test_the_student_learns_within_the_budget(aggregator):
    result = train_pate(linear, X, Y, PUBLIC, epsilon=10, aggregator=aggregator)
    assert 9.8 < result.epsilon <= 10
    assert result.epsilon == epsilon_of(result.mechanisms, 1e-5)
    assert [m.kind for m in result.mechanisms].count("noisy-size") == 1
    assert accuracy(result.model, *blobs(500, 2)) > 0.9


def test_one_seed_gives_new_noise_and_nothing_of_the_callers_changes():
    module, state = linear(), torch.get_rng_state()
    weights = module.weight.clone()
    first, second = (
        train_pate(lambda: module, X, Y, PUBLIC, epsilon=1, teachers=2, size=900) for _ in range(2)
    )
    assert first.plan == second.plan
    assert not torch.allclose(first.model.weight, second.model.weight, atol=0.01)
    assert torch.equal(module.weight, weights)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_plan_does_not_tell_the_number_of_records():
    first, second = (
        train_pate(linear, X[:count], Y[:count], PUBLIC, epsilon=3, size=100) for count in (0, 900)
    )
    assert (first.plan, first.mechanisms) == (second.plan, second.mechanisms)


@pytest.mark.filterwarnings("error")
def test_broken_records_pass_in_silence():
    x, y = X.astype(float), Y.copy()
    x[0], x[1], x[2], y[3], y[4] = np.nan, 1e300, 3e38, 99, -7
    assert accuracy(train_pate(linear, x, y, PUBLIC, epsilon=10).model, PUBLIC, TRUTH) > 0.9


def test_all_of_a_units_examples_get_one_vote():
    # 899 examples of one unit cannot outvote 199 teachers that have no data.
    result = train_pate(linear, X, Y, PUBLIC, epsilon=1000, teachers=200, units=[7] * 900)
    chances = result.model(torch.from_numpy(PUBLIC)).softmax(-1)
    assert chances[np.arange(300), TRUTH].mean() < 0.5


@pytest.mark.parametrize("by_step", [False, True])
def test_a_recurrent_network_with_one_logit(by_step):
    x, public = np.random.default_rng(0).normal(size=(2, 400, 4, 2)).astype(np.float32)
    y = x[..., 0].cumsum(1) > 0 if by_step else x[..., 0].sum(1) > 0
    result = train_pate(lambda: Recurrent("gru", 2, 1, 8), x, y, public, epsilon=999, teachers=6)
    predicted = result.model(torch.from_numpy(public))[..., 0] > 0
    right = predicted.numpy() == (public[..., 0].cumsum(1) > 0)
    assert (right if by_step else right[:, -1]).mean() > 0.8
    assert result.plan.vote.questions == (1600 if by_step else 400)


def test_images_and_a_module_that_cannot_be_stacked():
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1) if x.isfinite().all() else x)

    x, public = (a.reshape(-1, 1, 2, 2) for a in (X, PUBLIC))
    result = train_pate(lambda: Branching(4, 3), x, Y, public, epsilon=200, teachers=10)
    assert accuracy(result.model, public, TRUTH) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y + 0.5}, "regression"),
        ({"y": Y[1:]}, "y must have"),
        ({"y": Y.astype(str)}, "numbers"),
        ({"epsilon": 0}, "epsilon"),
        ({"delta": 0.5}, "delta"),
        ({"teachers": 1}, "teachers"),
        ({"units": [1, 2]}, "units"),
        ({"public_x": X.copy()}, "must be public"),
        ({"public_x": PUBLIC[:0]}, "needs public examples"),
        ({"public_x": PUBLIC * np.nan}, "NaN"),
        ({"make_module": linear()}, "function"),
        ({"make_module": lambda: nn.Linear(5, 3)}, "fails on public_x"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"make_module": linear, "x": X, "y": Y, "public_x": PUBLIC, "epsilon": 1}
    with pytest.raises(InputError, match=message):
        train_pate(**good | change)


def test_an_unknown_token_passes_in_silence():
    def embedding():
        return nn.Sequential(nn.Embedding(3, 3), nn.Flatten())

    tokens, public = Y[:, None].copy(), TRUTH[:, None]
    tokens[0] = 99
    result = train_pate(embedding, tokens, Y, public, epsilon=10, teachers=2)
    assert result.model(torch.from_numpy(public)).isfinite().all()


def test_a_gaf_cnn_takes_its_scales_from_public_windows_only():
    x, public = np.random.default_rng(0).normal(size=(2, 300, 4, 1)).astype(np.float32)
    y = x[:, -1, 0] > x[:, -2, 0]
    result = train_pate(lambda: GafCnn(4, 1, 2), x, y, public, epsilon=50, teachers=20)
    assert accuracy(result.model, public, public[:, -1, 0] > public[:, -2, 0]) > 0.9
    expected = GafCnn(4, 1, 2)
    expected.adapt(torch.from_numpy(public))
    assert torch.equal(result.model.contrasts.scale, expected.contrasts.scale)


@pytest.mark.filterwarnings("error")
def test_a_regression_comes_back_in_the_labels_units():
    x, y = X.copy(), 50 + 5 * X[:, 0].astype(float)
    x[0], y[1], y[2] = np.nan, np.nan, 1e300
    result = train_pate(lambda: nn.Linear(4, 1), x, y, PUBLIC, epsilon=10, label_range=(30, 90))
    errors = result.model(torch.from_numpy(PUBLIC))[:, 0].detach().numpy() - 50 - 5 * PUBLIC[:, 0]
    assert np.sqrt(np.mean(errors**2)) < 5  # the label's own spread is 10.7
    assert 9.8 < result.epsilon <= 10


@pytest.mark.parametrize("by_step", [False, True])
def test_scores_rank_a_rare_class_and_give_its_rate(by_step):
    shape = (1500, 2, 3) if by_step else (1500, 3)
    x, public = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    y, truth = x[..., 0] > 1.3, public[..., 0] > 1.3
    result = train_pate(lambda: nn.Linear(3, 1), x, y, public, epsilon=8, aggregator="scores")
    risk = result.model(torch.from_numpy(public)).sigmoid().detach().numpy()[..., 0]
    assert risk[truth].mean() > 4 * risk[~truth].mean()
    assert risk.mean() == pytest.approx(truth.mean(), rel=0.3)
