"""Every game, on every kind of module, against enumeration."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special

from seaglass import InputError, explain
from seaglass.attribution import chunks
from seaglass.models.architectures.gaf_cnn import GafCnn
from tests.attribution import twins, zoo

X, LENGTHS = zoo.normal(3, 4, 3), [2, 4, 1]


def close(actual, expected):
    assert_allclose(actual, np.reshape(expected, np.shape(actual)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", zoo.CARRIED | zoo.REPLAYED)
def test_step_game_equals_enumeration(name):
    module = zoo.build(name, 3)
    e = explain(module, X, LENGTHS)
    for subject, length in enumerate(LENGTHS):
        for step in range(length):
            values, empty, full = twins.step_game(module, X[subject], step)
            base = twins.forward(module, np.zeros((1, step + 1, 3)))[0]
            close(e.values[subject, step], values)
            close(e.prediction[subject, step], full)
            close(e.base[subject, step], base)
            close(e.history[subject, step], empty - base)
        assert not e.values[subject, length:].any()
    assert not e.standard_errors.any()


@pytest.mark.parametrize("players", ["features", "steps", "cells"])
@pytest.mark.parametrize("name", zoo.EVERY)
def test_sequence_game_equals_enumeration(name, players):
    module, x = zoo.build(name, 2), X[..., :2]
    e = explain(module, x, LENGTHS, players)
    for subject, length in enumerate(LENGTHS):
        values, empty, full = twins.game(
            module, x[subject, :length], twins.owners_of(players, length, 2)
        )
        real = slice(None if players == "features" else length)
        close(e.values[subject, real], values)
        close(e.values[subject].reshape(-1, 2).sum(axis=0), full - empty)
        close(e.base[subject], empty)
        close(e.prediction[subject], full)


@pytest.mark.parametrize("name", zoo.LOOKING_AHEAD)
def test_a_module_that_looks_ahead_has_no_step_game(name):
    with pytest.raises(InputError, match=r'later rows.*"features", "steps" or "cells"'):
        explain(zoo.build(name, 3), X)


@pytest.mark.parametrize("name", zoo.CARRIED | zoo.REPLAYED)
def test_the_state_is_carried_wherever_that_is_right(name):
    module, replayed = zoo.build(name, 3), []
    module.register_forward_pre_hook(
        lambda _, given: replayed.append(given[0].shape[1] > 1 and len(given[0]) == 8)
    )
    explain(module, X[:1])
    assert any(replayed) == (name in zoo.REPLAYED)


def test_an_outlier_does_not_blur_the_coalitions_without_it():
    module, x = zoo.build("gru", 3), X.copy()
    x[0, 1, 0] = 3e6
    close(explain(module, x).values[0, 1], twins.step_game(module, x[0], 1)[0])


def test_nan_inside_the_module_is_not_hidden():
    def spoil_one_coalition(m, x):
        only_first = ((x != 0) == (torch.arange(11) == 0)).all(2, keepdim=True)
        return zoo.plain(m, torch.where(only_first, torch.nan, x))

    with pytest.raises(InputError, match="NaN"):
        explain(zoo.around(spoil_one_coalition)(11), zoo.normal(1, 2, 11))


def test_mixing_that_only_a_rare_row_sets_off_is_noticed():
    def fill_gaps(m, x):
        return zoo.plain(m, torch.where(x == -9, x.cummax(1).values, x))

    module, x = zoo.around(fill_gaps)(3), zoo.normal(200, 4, 3)
    x[77, 2, 1] = -9
    close(explain(module, x).values[77, 2], twins.step_game(module, x[77], 2)[0])


@pytest.mark.parametrize("name", ["gru", "bidirectional", "attention pooling"])
@pytest.mark.parametrize("step", [1, -3])
def test_a_chosen_step(name, step):
    module = zoo.build(name, 3)
    seen = 2 if name == "attention pooling" else 4
    values, _, _ = twins.game(module, X[0, :seen], twins.owners_of("steps", seen, 3), step=1)
    close(explain(module, X, players="steps", step=step).values[0, :seen], values)


def test_the_step_game_at_one_step():
    module = zoo.build("gru", 3)
    whole, last = explain(module, X, LENGTHS), explain(module, X, LENGTHS, step=-1)
    chosen = np.arange(4) == np.array(LENGTHS)[:, None] - 1
    close(last.values, whole.values * chosen[..., None, None])


@pytest.mark.parametrize("players", ["steps", "cells"])
def test_old_steps_merge_into_one_player(players):
    module, x = zoo.build("gru", 2), zoo.normal(2, 6, 2)
    e = explain(module, x, [6, 2], players, max_steps=2)
    owners = np.vstack([np.zeros((4, 2), int), 1 + twins.owners_of(players, 2, 2)])
    values, _, _ = twins.game(module, x[0], owners)
    close(e.values[0, :4].reshape(-1, 2).sum(axis=0), values[0])
    close(e.values[0, 4:], values[1:])
    close(e.values[1, :2], twins.game(module, x[1, :2], twins.owners_of(players, 2, 2))[0])


@pytest.mark.parametrize("numbers", [1, 5000, chunks.NUMBERS])
@pytest.mark.parametrize("name", ["gru", "running sum"])
def test_groups_with_a_background_in_batches_of_any_size(name, numbers, monkeypatch):
    monkeypatch.setattr(chunks, "NUMBERS", numbers)
    module, background = zoo.build(name, 3), zoo.normal(5, 3, seed=1)
    options = {"reference": background, "groups": {"b": [1], "ac": [2, 0]}}
    values, empty, _ = twins.step_game(module, X[1], 2, [1, 0, 1], background=background)
    e = explain(module, X, LENGTHS, **options)
    close(e.values[1, 2], values)
    close(e.base[1, 2], twins.forward(module, background[:, None].repeat(3, axis=1)).mean(axis=0))
    close(e.base[1, 2] + e.history[1, 2], empty)
    values, _, _ = twins.game(module, X[1], np.array([1, 0, 1]), background)
    close(explain(module, X, LENGTHS, "features", **options).values[1], values)


@pytest.mark.parametrize("kind", ["mean", "median"])
def test_a_typical_reference_ignores_padding(kind):
    module = zoo.build("gru", 3)
    row = getattr(np, kind)(np.vstack([x[:n] for x, n in zip(X, LENGTHS, strict=True)]), axis=0)
    values, _, _ = twins.step_game(module, X[1], 3, background=row)
    close(explain(module, X, LENGTHS, reference=kind).values[1, 3], values)


def test_a_window_model_with_a_reference_for_each_subject():
    module, x = GafCnn(10, 4, 3), 100 + zoo.normal(2, 10, 4)
    own = x.mean(axis=1, keepdims=True)
    e = explain(module, x, players="features", reference=own)
    close(e.values[1], twins.game(module, x[1], np.arange(4), own[1])[0])
    assert e.importance is None
    with pytest.raises(InputError, match="no step game"):
        explain(module, x)


@pytest.mark.parametrize(
    ("link", "function"),
    [
        ("sigmoid", special.expit),
        ("softmax", lambda y: special.softmax(y, axis=1)),
        ("softmax-logit", lambda y: special.logit(special.softmax(y, axis=1))),
    ],
)
def test_links_from_logits(link, function):
    module = zoo.build("gru", 3)
    values, _, _ = twins.step_game(module, X[0], 3, link=function)
    close(explain(module, X, link=link).values[0, 3], values)


def test_log_odds_of_probabilities_are_the_logits():
    logits = zoo.build("gru", 3)
    probabilities = torch.nn.Sequential(logits, torch.nn.Sigmoid())
    close(explain(probabilities, X, link="logit").values, explain(logits, X).values)


def test_log_odds_of_a_certain_class_stay_exact():
    module = zoo.Function(lambda _, x: x[:, -1] * 900)
    e = explain(module, np.array([[[1.0, 0]]]), players="features", link="softmax-logit")
    close(e.prediction, [900, -900])


def test_a_player_at_its_reference_is_left_out():
    module, x = zoo.build("gru", 30), zoo.normal(1, 2, 30)
    x[0, 1, 4:] = 0
    e = explain(module, x)
    assert e.coalitions[0, 1] == 16
    assert not e.values[0, 1, 4:].any()
    close(e.values[0, 1, :4], twins.step_game(module, x[0], 1, np.minimum(np.arange(30), 3))[0])


@pytest.mark.parametrize("players", ["step-features", "cells"])
def test_a_subject_that_is_all_reference(players):
    module = zoo.build("gru", 3)
    e = explain(module, np.zeros((1, 2, 3)), players=players)
    assert not e.values.any()
    close(e.prediction.reshape(-1, 2)[-1], twins.forward(module, np.zeros((1, 2, 3))))
