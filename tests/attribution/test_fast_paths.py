"""The compiled cell against torch's, and the surrogate against enumeration."""

import numpy as np
import pytest
import shap
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn

from seaglass import explain, instance_importance
from seaglass.attribution import importance
from seaglass.attribution.games.playing import Carried
from seaglass.attribution.predictors.modules import evaluating
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry, surrogate
from seaglass.attribution.recurrent.recurrence import Recurrence
from seaglass.attribution.subjects import gather
from tests.attribution import twins, zoo


@given(
    layer=st.sampled_from([nn.LSTM, nn.GRU, nn.RNN]),
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 40), st.integers(1, 3)),
    flags=st.fixed_dictionaries(dict.fromkeys(["bias", "bidirectional"], st.booleans())),
    rows=st.sampled_from([1, 2, 7, 130, 1027]),
    arranged=st.sampled_from(["freely", "in pairs", "all alike"]),
    spread=st.sampled_from([0.01, 1, 30]),
)
def test_our_cell_equals_torchs(layer, sizes, flags, rows, arranged, spread):
    module = layer(*sizes, **flags)
    x = spread * torch.tensor(zoo.normal(3, rows, sizes[0]))
    if arranged == "in pairs":
        x[:, 1::2] = spread - x[:, : rows - 1 : 2]
    elif arranged == "all alike":
        x[:] = x[:, :1].clone()
    prepared = {}
    with torch.no_grad():
        expected = module(x)
        with Recurrence(prepared):
            actual = module(x)
    assert prepared
    torch.testing.assert_close(actual, expected, atol=2e-6 * max(spread, 1), rtol=1e-5)


def hidden_layer(activation, layer):
    return zoo.around(
        lambda m, x: m.head(activation(m.hidden(m.rnn(x)[0]))),
        layer,
        parts=lambda _: {"hidden": nn.Linear(zoo.UNITS, zoo.UNITS)},
    )


TWO_CELLS = {
    "two lstm layers": zoo.CARRIED["two lstm layers"],
    "two submodules": zoo.CARRIED["two submodules"],
    "two rnn layers": zoo.around(zoo.plain, nn.RNN, num_layers=2),
    "relu head": hidden_layer(nn.ReLU(inplace=True), nn.GRU),
    "tanh head": hidden_layer(torch.tanh, nn.LSTM),
    "both layers read": zoo.around(
        lambda m, x: m.head(m.rnn(x)[1].sum(dim=0)), nn.GRU, num_layers=2
    ),
}


def build(name, features, monkeypatch, **options):
    monkeypatch.setattr(zoo, "EVERY", zoo.EVERY | TWO_CELLS)
    return zoo.build(name, features, **options)


@pytest.mark.parametrize("name", ["rnn", "gru", "packed", "input layer", *TWO_CELLS])
def test_the_surrogate_knows_its_own_shapley_values(name, monkeypatch):
    module, x = build(name, 6, monkeypatch, gain=3), zoo.normal(2, 3, 6)
    subjects = gather(x, None, None, None, np.float32)
    alone = x[:, 2, None] * np.eye(7, 6, k=-1, dtype=np.float32)
    with evaluating(module):
        network = Network(module, subjects, None, None)
        state = carry.trace(network, subjects).before(np.arange(2), 2)
        control = surrogate.fit(network, alone, x[:, 2], state)
    assert (control.cells[0].bends is not None) == (name in TWO_CELLS)
    table = control.gaps(np.arange(2), twins.all_coalitions(6)) / 2
    assert np.abs(table).max() > 1e-4
    expected = twins.shapley(table.transpose(2, 0, 1)).transpose(1, 2, 0)
    assert_allclose(control.values, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["gru", "packed", "rnn", "lstm cell"])
def test_the_surrogate_lowers_the_error(name, monkeypatch):
    module, x = zoo.build(name, 13, gain=1), zoo.normal(8, 2, 13)
    exact = np.array([twins.step_game(module, rows, 1)[0] for rows in x])
    with_it = explain(module, x, budget=200).values[:, 1] - exact
    monkeypatch.setattr(Carried, "surrogate", lambda *_: None)
    without = explain(module, x, budget=200).values[:, 1] - exact
    assert (with_it**2).sum() < (without**2).sum() / 3


@pytest.mark.parametrize("name", TWO_CELLS)
def test_a_second_cell_in_the_surrogate_lowers_the_error(name, monkeypatch):
    module, x = build(name, 13, monkeypatch, gain=1.5), zoo.normal(16, 2, 13) / 2
    exact = np.array([twins.step_game(module, rows, 1)[0] for rows in x])
    with_it = explain(module, x, budget=200).values[:, 1] - exact
    monkeypatch.setattr(surrogate, "_two_cells", lambda *_: [])
    without = explain(module, x, budget=200).values[:, 1] - exact
    assert (with_it**2).sum() < 0.8 * (without**2).sum()


@pytest.mark.parametrize("name", zoo.CARRIED | TWO_CELLS)
def test_sampled_values_lie_within_their_error_bars(name, monkeypatch):
    module, x = build(name, 12, monkeypatch), zoo.normal(8, 2, 12)
    exact = np.array([twins.step_game(module, rows, 1)[0] for rows in x])
    e = explain(module, x, budget=300)
    assert 0.85 < (np.abs(e.values[:, 1] - exact) < 1.96 * e.standard_errors[:, 1]).mean() < 1


@pytest.mark.parametrize("players", ["step-features", "features"])
def test_the_path_changes_only_rounding(players, monkeypatch):
    module, x = zoo.build("two lstm layers", 20), zoo.normal(2, 3, 20)
    monkeypatch.setattr(Carried, "surrogate", lambda *_: None)
    fast = explain(module, x, players=players, budget=300)
    monkeypatch.setattr(Recurrence, "_fused", lambda *_, **__: None)
    monkeypatch.setattr(carry, "trace", lambda *_: None)
    assert_allclose(fast.values, explain(module, x, players=players, budget=300).values, atol=1e-5)


@pytest.mark.parametrize("players", ["steps", "cells"])
@pytest.mark.parametrize("reference", [(2,), (3, 2), (5, 1, 2)])
@pytest.mark.parametrize("name", zoo.CARRIED)
def test_merged_steps_run_twice_give_the_values_of_a_replay(name, reference, players, monkeypatch):
    module, x, lengths = zoo.build(name, 2), zoo.normal(5, 9, 2), [9, 2, 6, 3, 6]
    rows = zoo.normal(*reference, seed=1)
    # With one reference row, a subject has only null players, and another a null merged one.
    x[2], x[4, :3] = np.broadcast_to(rows, (5, 3, 2))[[2, 4], 0]
    resumed, resumes = [], carry.resumes
    monkeypatch.setattr(carry, "resumes", lambda *a: resumed.append(resumes(*a)) or resumed[0])
    fast = explain(module, x, lengths, players, rows, max_steps=3)
    assert resumed == ["cell" not in name and name != "no memory"]
    monkeypatch.setattr(carry, "trace", lambda *_: None)
    slow = explain(module, x, lengths, players, rows, max_steps=3)
    assert_allclose(fast.values, slow.values, atol=1e-5)
    assert_allclose(fast.base, slow.base, atol=1e-5)


@pytest.mark.parametrize("name", zoo.EVERY)
def test_instance_importance_equals_a_deletion_loop(name):
    module, x, lengths = zoo.build(name, 3), zoo.normal(4, 5, 3), [3, 5, 1, 2]
    found = instance_importance(module, x, lengths, scale=2)
    for subject, length in enumerate(lengths):
        rows = x[subject, :length]
        seen = [rows if name in zoo.LOOKING_AHEAD else rows[: t + 1] for t in range(length)]
        y = np.vstack([twins.forward(module, part[None], t) for t, part in enumerate(seen)])
        occlusion, variation = twins.occlusion(module, rows), np.diff(y, axis=0, prepend=y[:1])
        blend = np.vstack([occlusion[:1], 0.7 * occlusion[1:] + 0.3 * variation[1:]])
        assert_allclose(found.occlusion[subject, :length], occlusion, atol=1e-5)
        assert_allclose(found.variation[subject, :length], variation, atol=1e-5)
        assert_allclose(found.importance[subject, :length], np.tanh(4 * blend / 2), atol=2e-5)
        assert not found.importance[subject, length:].any()


@pytest.mark.parametrize("forget_bias", [0, 4])
def test_only_forgotten_deletions_are_dropped(forget_bias):
    module, x, lengths = zoo.build("packed", 3, gain=1), zoo.normal(2, 200, 3), [130, 200]
    module.rnn.bias_ih_l0.data[zoo.UNITS : 2 * zoo.UNITS] += forget_bias
    found = instance_importance(module, x, lengths)
    for occlusion, rows, length in zip(found.occlusion, x, lengths, strict=True):
        assert_allclose(occlusion[:length], twins.occlusion(module, rows[:length]), atol=1e-5)


def test_explain_leaves_out_importance_that_would_take_too_long(monkeypatch):
    monkeypatch.setattr(importance, "LONGEST_REPLAYED", 3)
    module, x = zoo.build("convolution", 2), zoo.normal(2, 4, 2)
    found = explain(module, x, [4, 3], "features").importance
    assert np.isnan(found.importance[0]).all()
    assert_allclose(found.occlusion[1, :3], twins.occlusion(module, x[1, :3]), atol=1e-5)


@pytest.mark.parametrize(("kernel", "window"), [(3, 4), (6, 8), (20, 20)])
def test_a_convolution_is_replayed_only_as_far_as_it_reaches(kernel, window):
    module = zoo.Function(
        lambda m, x: m.conv(nn.functional.pad(x.mT, (kernel - 1, 0))).mT.tanh(),
        conv=nn.Conv1d(3, 2, kernel),
    )
    x, lengths = zoo.normal(2, 20, 3), [20, 5]
    subjects = gather(x, lengths, None, None, np.float32)
    with evaluating(module):
        found = carry.windows(Network(module, subjects, None, None), subjects)
        assert next(found, [20])[0] == window
    values = explain(module, x, lengths).values[0]
    assert_allclose(values, [twins.step_game(module, x[0], t)[0] for t in range(20)], atol=1e-5)


def test_large_games_share_a_design_and_still_add_up():
    module, x = zoo.build("gru", 70, gain=1), zoo.normal(2, 1, 70)
    x[1, 0, :4] = 0
    e, long = explain(module, x), explain(module, x, budget=20_000)
    assert not e.values[1, 0, :4].any()
    assert_allclose(e.values.sum(axis=2), e.prediction - e.base, atol=1e-6)
    assert 0.85 < (np.abs(e.values - long.values) <= 1.96 * e.standard_errors).mean() < 1


def test_the_default_is_as_accurate_as_shap():
    module, x = zoo.build("gru", 15), zoo.normal(10, 1, 15)
    exact = np.array([twins.step_game(module, rows, 0)[0] for rows in x])
    peer = shap.KernelExplainer(lambda z: twins.forward(module, z[:, None]), np.zeros((1, 15)))
    np.random.seed(0)  # noqa: NPY002  # shap has no other seed
    theirs = peer.shap_values(x[:, 0], l1_reg=0, silent=True)
    assert ((explain(module, x).values[:, 0] - exact) ** 2).sum() < ((theirs - exact) ** 2).sum()
