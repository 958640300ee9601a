"""Faults that users of other explainers reported. Each test names its report."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from seaglass import InputError, explain
from seaglass.attribution import chunks
from seaglass.models.architectures.recurrent import Recurrent
from tests.attribution import twins, zoo
from tests.attribution.zoo import Function

TOTAL = Function(lambda _, x: x.sum((1, 2)))


@pytest.mark.parametrize("players", ["step-features", "steps", "cells"])
@pytest.mark.parametrize("padding", [0, 999, np.nan])
def test_padding_changes_nothing_shap_213(players, padding):
    module, x = zoo.build("two lstm layers", 5), zoo.normal(1, 3, 5)
    padded = np.concatenate([x, np.full_like(x, padding)], axis=1)
    alone, e = explain(module, x, players=players), explain(module, padded, [3], players)
    assert_allclose(e.values[:, :3], alone.values, atol=1e-6)
    assert not e.values[:, 3:].any()


@pytest.mark.parametrize(
    ("players", "expected"),
    [("cells", [[1, 20], [300, 4000]]), ("features", [301, 4020]), ("steps", [21, 4300])],
)
def test_axes_keep_their_meaning_shap_1401(players, expected):
    module = Function(lambda _, x: (x * torch.tensor([[1, 10], [100, 1000]])).sum((1, 2)))
    assert_allclose(explain(module, [[[1, 2], [3, 4]]], players=players).values, [expected])


def test_axes_of_size_one_stay_shap_2457():
    x = zoo.normal(1, 29, 1)
    for players, shape in [("cells", (1, 29, 1)), ("steps", (1, 29)), ("features", (1, 1))]:
        assert explain(TOTAL, x, players=players).values.shape == shape


def test_an_output_at_every_step_shap_2526():
    module, x = Function(lambda _, x: x.cumsum(1)[..., 0]), [[[1], [2], [3]]]
    e = explain(module, x)
    assert_allclose(e.values, x)
    assert_allclose(e.history, [[0, 1, 3]])
    assert_allclose(explain(module, x, players="steps", step=1).values, [[1, 2, 0]])


@pytest.mark.parametrize("shape", [(1, 1, 7), (1, 3, 2)])
def test_two_layers_on_one_subject_shap_3949(shape):
    module, x = zoo.build("two lstm layers", shape[2]), zoo.normal(*shape)
    values, _, _ = twins.step_game(module, x[0], shape[1] - 1)
    assert_allclose(explain(module, x).values[0, -1], values, atol=1e-5)
    values, _, _ = twins.game(module, x[0], twins.owners_of("cells", *shape[1:]))
    assert_allclose(explain(module, x, players="cells").values.reshape(-1, 2), values, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_no_player_is_dropped_shap_942(unit):
    x = np.arange(1.0, 13).reshape(1, 3, 4) * unit
    assert_allclose(explain(TOTAL, x, players="cells").values, x, rtol=1e-9)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.state = nn.GRU(2, 3, batch_first=True), None

    def forward(self, x):
        states, self.state = self.rnn(x, self.state)
        return states[:, -1]


@pytest.mark.parametrize("steps", [1, 3, 200])
def test_a_module_that_keeps_state_is_refused_and_left_as_it_was_shap_644(steps):
    module = Stateful()
    with pytest.raises(InputError, match="keeps state between calls"):
        explain(module, zoo.normal(2, steps, 2), players="features")
    assert module.state is None


def test_a_small_budget_names_the_least_shap_644():
    x = zoo.normal(1, 6, 10)
    with pytest.raises(InputError, match="60 players: the least budget is 128"):
        explain(TOTAL, x, players="cells", budget=1)
    assert_allclose(explain(TOTAL, x, players="cells", budget=128).values, x, atol=1e-4)


@pytest.mark.parametrize("players", ["step-features", "features"])
@pytest.mark.parametrize("with_ids", [True, False])
def test_one_seed_gives_one_result_shap_1835(players, with_ids, monkeypatch):
    module, x, lengths = zoo.build("gru", 16), zoo.normal(4, 3, 16), np.array([3, 1, 2, 3])

    def values(chosen, seed=7):
        ids = np.array(list("abcd"))[chosen] if with_ids else None
        return explain(module, x[chosen], lengths[chosen], players, seed=seed, ids=ids).values

    def global_states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            random.getstate(),
            numpy_state[1].tolist(),
            numpy_state[2],
            torch.get_rng_state().tolist(),
        )

    before = global_states()
    whole = values([0, 1, 2, 3])
    monkeypatch.setattr(chunks, "NUMBERS", 3000)
    with ThreadPoolExecutor(2) as workers:
        parts = np.concatenate(list(workers.map(values, [[3], [2, 0, 1]])))
    assert_allclose(parts, whole[[3, 2, 0, 1]], atol=1e-6)
    assert np.abs(values([0], seed=8) - whole[:1]).max() > 1e-4
    assert global_states() == before
    assert module.training


def test_nan_is_located_shap_357():
    x = zoo.normal(2, 3, 4)
    with pytest.raises(InputError, match=r"reference\[2\] is nan"):
        explain(TOTAL, x, reference=[0, 0, np.nan, 0])
    x[1, 2, 3] = np.nan
    with pytest.raises(InputError, match=r"x\[1, 2, 3\] is nan"):
        explain(TOTAL, x)


def test_log_odds_of_certainty_are_finite_shap_3912():
    e = explain(Function(lambda _, x: x.sum(2).sigmoid()), [[[500, 1]]], link="logit")
    assert np.isfinite(e.values).all()
    assert e.prediction > 15


def test_a_large_background_takes_bounded_memory_shap_1173():
    x, background = zoo.normal(1, 4, 9), zoo.normal(21_000, 9, seed=1)
    explain(TOTAL, x, players="features")  # compiled before memory is traced
    tracemalloc.start()
    e = explain(TOTAL, x, players="features", reference=background, budget=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # all at once would be 190 MB
    assert_allclose(e.values, (x - background.mean(axis=0)).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("players", ["step-features", "features", "cells"])
def test_a_one_hot_group_stays_one_hot_alibi_879(players):
    sums = set()

    def function(_, x):
        a, b, z = x[:, -1].T
        sums.update((a + b).tolist())
        return a * (1 - b) * z

    e = explain(Function(function), [[[1, 0, 1]]], None, players, [0, 1, 0], [[0, 1], [2]])
    assert_allclose(e.values.ravel(), [0.5, 0.5])
    assert sums == {1}


def test_the_mean_of_a_category_is_its_most_common_level():
    module, x = Function(lambda _, x: x[..., 0]), [[[1, 0], [0, 1], [0, 1]]]
    assert_array_equal(
        explain(module, x, reference="mean", groups=[[0, 1]]).values, [[[1], [0], [0]]]
    )


@pytest.mark.parametrize("players", ["step-features", "features"])
@pytest.mark.parametrize("features", [4, 25])
def test_values_of_a_softmax_total_zero_timeshap_32(players, features):
    module = nn.Sequential(Recurrent("gru", features, 3, 8), nn.Softmax(-1))
    e = explain(module, 3 * zoo.normal(2, 3, features), players=players)
    assert e.values.shape[-2:] == (features, 3)
    assert_allclose(e.values.sum(axis=-1), 0, atol=1e-6)


def test_a_packed_bidirectional_module_keeps_the_order_captum_275():
    module, x, lengths = zoo.build("packed bidirectional", 2), zoo.normal(3, 4, 2), (2, 4, 1)
    e = explain(module, torch.tensor(x), torch.tensor(lengths), "cells")
    for values, rows, length in zip(e.values, x, lengths, strict=True):
        expected, _, _ = twins.game(module, rows[:length], twins.owners_of("cells", length, 2))
        assert_allclose(values[:length].reshape(-1, 2), expected, atol=1e-5)
