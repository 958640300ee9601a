"""On a GPU, results equal the CPU's. These tests skip without one."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import seaglass
from seaglass.data.example import example_cohort
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.clipping import Clipper
from seaglass.privacy.dp_sgd.layerwise import Layerwise
from tests.attribution import zoo
from tests.attribution.test_guesses import Mixed, explain_mixed
from tests.pate.test_train_pate import PUBLIC, X, Y, accuracy, blobs, linear
from tests.privacy.test_clipping import Wired, losses
from tests.training.test_training import train

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("error:RNN module weights"),
]


@pytest.mark.parametrize("architecture", ["gru", "lstm", "rnn", "gaf-cnn"])
def test_training_uses_the_gpu_and_gives_a_model_for_the_cpu(architecture, tmp_path, monkeypatch):
    table = example_cohort(400).groupby("patient").head(5)
    rise = table.groupby("patient").heart_rate.transform(lambda v: v.iloc[-1] > v.iloc[-2])
    table = table[["patient", "hour", "heart_rate"]].assign(deteriorated=rise)
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    problem, model = train(table, architecture=architecture, dropout=0)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
    assert (auc := problem.scores(model)["test_auc"]) > 0.75
    model.save(tmp_path)
    predictions = model.predict(table)
    pd.testing.assert_frame_equal(seaglass.Model.load(tmp_path).predict(table), predictions)
    again = train(table, architecture=architecture, dropout=0)[1]
    pd.testing.assert_frame_equal(again.predict(table), predictions)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = train(table, architecture=architecture, dropout=0)[1]
    assert auc == pytest.approx(problem.scores(on_cpu)["test_auc"], abs=0.02)


@pytest.mark.parametrize("name", zoo.EVERY)
def test_explanations(name):
    module, x, lengths = zoo.build(name, 8), zoo.normal(20, 6, 8), [6, 3, 1, 5] * 5
    on_gpu = zoo.build(name, 8).cuda()
    for players in ["features", "steps"] + ["step-features"] * (name not in zoo.LOOKING_AHEAD):
        expected = seaglass.explain(module, x, lengths, players)
        found = seaglass.explain(on_gpu, torch.from_numpy(x).cuda(), lengths, players)
        assert_allclose(found.values, expected.values, atol=1e-4)
        assert_allclose(found.importance.occlusion, expected.importance.occlusion, atol=1e-4)


def test_a_wide_network_is_explained_in_full_precision():
    with seeded(0):
        module, x = Recurrent("lstm", 64, 1, 256), zoo.normal(8, 20, 64)
    groups = np.arange(64).reshape(8, 8).tolist()
    expected = seaglass.explain(module, x, groups=groups)
    found = seaglass.explain(module.cuda(), x, groups=groups)
    assert_allclose(found.values, expected.values, atol=1e-6)
    assert torch.backends.cudnn.enabled


def test_an_unknown_token_stops_nothing():
    x = torch.randint(3, (50, 2))
    y, x[0, 0] = x[:, 0].clone(), 99
    module = nn.Sequential(nn.Embedding(3, 3), nn.Flatten(), nn.Linear(6, 3)).cuda()
    result = seaglass.train_dp_sgd(module, x, y, epsilon=8, size=50, batch_size=50, epochs=2)
    assert result.model(x[1:].cuda()).isfinite().all()


PRIVATE = {
    "cnn": lambda: GafCnn(10, 4, 8, recipe="paper"),
    "lstm": lambda: Recurrent("lstm", 4, 2, 16, layers=2),
    "projections": lambda: Wired(
        lambda x, rnn: rnn(x)[0], nn.LSTM(4, 8, batch_first=True, proj_size=2)
    ),
    "groups and a norm": lambda: nn.Sequential(nn.Conv1d(10, 20, 2, groups=2), nn.GroupNorm(2, 20)),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
}


@pytest.mark.parametrize("name", PRIVATE)
def test_clipped_gradients(name):
    with seeded(0):
        module, x, y = PRIVATE[name](), torch.randn(50, 10, 4), torch.randn(50)
    on_cpu, on_gpu = Clipper(module, x), Clipper(copy.deepcopy(module).cuda(), x.cuda())
    assert isinstance(on_gpu.route, Layerwise) == isinstance(on_cpu.route, Layerwise)
    found = on_gpu.clipped_sum(x.cuda(), y.cuda(), losses, 0.5)
    assert_allclose(found.cpu(), on_cpu.clipped_sum(x, y, losses, 0.5), atol=1e-4)


def test_dp_sgd_with_dropout():
    module = nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.1), nn.Linear(32, 3)).cuda()
    state = torch.cuda.get_rng_state()
    model = seaglass.train_dp_sgd(module, X, Y, epsilon=8).model
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert next(model.parameters()).is_cuda
    assert accuracy(model.cpu(), *blobs(500, 2)) > 0.9


def test_pate():
    model = seaglass.train_pate(lambda: linear().cuda(), X, Y, PUBLIC, epsilon=10).model
    assert model.weight.is_cuda
    assert accuracy(model.cpu(), *blobs(500, 2)) > 0.9


def test_gradients_explain_many_players():
    on_gpu, on_cpu = (explain_mixed(Mixed().to(device), budget=300) for device in ("cuda", "cpu"))
    assert_allclose(on_gpu.values, on_cpu.values, atol=1e-4)
