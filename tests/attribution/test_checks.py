"""Modules that pass a probe, and then do something else on one subject or coalition."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from seaglass import InputError, explain, instance_importance
from seaglass.attribution.predictors.modules import evaluating
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.subjects import gather
from tests.attribution import twins, zoo
from tests.attribution.zoo import Function, fall

HILL = [1, 3, 5, 6, 6, 5, 3, 1]  # it never falls by over 5, until a 6 is followed by an absent cell
RULES = {
    "a comparison": lambda x: (fall(x) > 5).float(),
    "a relu": lambda x: (fall(x) - 5).relu(),
    "the last step alone": lambda x: (fall(x) > 5).float()[:, -1],
    "six steps back": lambda x: (fall(x, 6) > 4).float(),
    "one present and one absent": lambda x: ((fall(x)[..., :1] > 5) & (x[..., 1:2] > 0)).float(),
}
SEEN_OR_NOT = pytest.mark.parametrize("unseen", [False, True], ids=["torch", "numpy"])


def cohort(rare, features=2, subjects=300):
    x = np.random.default_rng(0).uniform(0.1, 1, (subjects, len(rare), features))
    x[-7, :, 0] = rare
    return x.astype(np.float32)


def with_rule(rule, layer=nn.GRU, features=2, unseen=False):
    """The rule, plus a recurrent layer's output if there is one. An unseen rule leaves torch."""

    def function(m, x):
        y = rule(torch.from_numpy(x.numpy()) if unseen else x)[..., :1]
        if layer is None:
            return y
        return y + (zoo.plain(m, x) if y.ndim == 3 else zoo.plain(m, x)[:, -1])

    return zoo.around(function, layer or nn.GRU)(features) if layer else bare(function)


def bare(function):
    return Function(function, unused=nn.Linear(1, 1))


@pytest.mark.parametrize("layer", [None, nn.GRU])
@pytest.mark.parametrize("rule", RULES)
@SEEN_OR_NOT
def test_a_rule_that_only_one_subjects_coalitions_set_off(rule, layer, unseen):
    module, x = with_rule(RULES[rule], layer, unseen=unseen), cohort([*HILL, 1, 1, 1, 1])
    expected = np.array([twins.step_game(module, x[-7], step)[0] for step in range(12)])
    assert_allclose(explain(module, x).values[-7].reshape(expected.shape), expected, atol=1e-5)


@pytest.mark.parametrize("layer", [None, nn.GRU])
def test_such_a_rule_late_in_a_long_subject_with_many_features(layer):
    x = cohort([1] * 66 + HILL + [1] * 5, features=7, subjects=8)
    module = with_rule(RULES["one present and one absent"], layer, features=7, unseen=True)
    expected = twins.step_game(module, x[-7], 70)[0]
    assert_allclose(explain(module, x).values[-7, 70].reshape(expected.shape), expected, atol=1e-5)


@SEEN_OR_NOT
def test_such_a_rule_across_merged_steps(unseen):
    module, x = with_rule(RULES["the last step alone"], unseen=unseen), cohort([1, 3, 5, 6, 6])
    expected = twins.game(module, x[-7], np.array([0, 0, 0, 0, 1])[:, None])[0]
    found = explain(module, x, players="steps", max_steps=1).values[-7, -1]
    assert_allclose(found, expected[1], atol=1e-5)


@pytest.mark.parametrize("through", [instance_importance, lambda *a: explain(*a).importance])
@SEEN_OR_NOT
def test_a_rule_that_only_a_deletion_sets_off(through, unseen):
    module = with_rule(lambda x: (fall(x) > 7).float().cummax(1).values, unseen=unseen)
    x = cohort([1, 1, 1, 1, 6.9, 6.9, 3, -1])
    assert_allclose(through(module, x).occlusion[-7], twins.occlusion(module, x[-7]), atol=1e-5)


@SEEN_OR_NOT
def test_a_rule_that_only_a_prefix_sets_off(unseen):
    module, x = (
        with_rule(RULES["the last step alone"], None, unseen=unseen),
        cohort([1, 1, 5.5, 0.2, 0.2, 1]),
    )
    assert_allclose(instance_importance(module, x).variation[-7], [0, 0, 0, 1, -1, 0])


def test_looking_ahead_from_a_rare_row_is_noticed():
    def fill_backwards(_, x):
        return torch.where(x == -9, torch.cat([x[:, 1:], x[:, -1:]], 1), x).cumsum(1)[..., :1]

    module, x = bare(fill_backwards), cohort([1, -9, 2, 3])
    with pytest.raises(InputError, match="depends on later rows"):
        explain(module, x)
    expected = twins.game(module, x[-7], twins.owners_of("steps", 4, 2), step=1)[0]
    assert_allclose(explain(module, x, None, "steps", step=1).values[-7], expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("players", ["step-features", "features"])
@pytest.mark.parametrize("subjects", [slice(None), slice(-7, -6)], ids=["all", "that subject"])
@pytest.mark.parametrize(
    "rescaled",
    [
        lambda x: x / 2 if x.max() > 8 else x,
        lambda x: x / x.abs().max().clamp(min=8),
        lambda x: x + torch.where((x > 8).any(), 1, 0),
    ],
)
def test_a_module_that_looks_at_its_whole_batch_is_refused(rescaled, subjects, players):
    module = zoo.around(lambda m, x: zoo.plain(m, rescaled(x)))(2)
    with pytest.raises(InputError, match="others in its batch"):
        explain(module, cohort([1, 1, 1, 9] + [1] * 8)[subjects], players=players)


def test_a_look_at_the_batch_that_only_the_empty_coalition_shows_is_refused():
    module = zoo.around(lambda m, x: zoo.plain(m, x - 100 if x.max() > 8 else x))(20)
    with pytest.raises(InputError, match="others in its batch"):
        explain(module, 100 + zoo.normal(3, 4, 20), players="features")


def test_a_look_at_the_batch_that_changes_nothing_is_allowed():
    def checked(m, x):
        assert x.max() < 1e6
        return zoo.plain(m, x)

    module, x = zoo.around(checked)(2), cohort([1, 9, 1], subjects=9)
    assert_allclose(explain(module, x).values[2, 1], twins.step_game(module, x[2], 1)[0], atol=1e-5)


@pytest.mark.parametrize("name", zoo.CARRIED)
def test_ordinary_modules_are_spared_the_close_checks(name):
    module, x, given = zoo.build(name, 12), zoo.normal(40, 6, 12), []
    module.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0].shape[:2]))
    explain(module, x, budget=40)
    assert sum(batch for batch, steps in given if steps > 1) < 8 * len(x)
    assert sum(batch == 1 for batch, _ in given) < len(x) / 2  # a few are for the base


def written_to_a_part(x):
    y = torch.zeros(x.shape)
    y[..., 0].add_((fall(x)[..., 0] - 50).relu())
    return y


def written_in_a_loop(x):
    y = torch.zeros_like(x)
    for step in range(1, x.shape[1]):
        y[:, step] = (x[:, step - 1] - x[:, step] - 50).relu()
    return y


@pytest.mark.parametrize(
    "rule",
    [
        written_in_a_loop,
        written_to_a_part,
        lambda x: torch.zeros_like(x).add_((fall(x) - 50).relu()),
        lambda x: x.masked_fill(fall(x) > 50, 0),
        lambda x: x * ((fall(x) > 50).any(2, keepdim=True) & (x > 0)),
        lambda x: (fall(x) / 50).long().float(),
        lambda x: (fall(x) - 50).sign(),
        lambda x: nn.functional.threshold(fall(x), 50, 0),
        lambda x: x.mT.cummax(2).values.mT.clamp(min=50),
        lambda x: x + (fall(x).max() > 50).item(),
    ],
)
def test_a_rule_that_no_input_sets_off_is_still_suspected(rule):
    module, subjects = with_rule(rule), gather(zoo.normal(2, 5, 2), None, None, None, np.float32)
    with evaluating(module):
        assert Network(module, subjects, None, None).reach_past_state.name != "NO"


@pytest.mark.parametrize("unit", [1e-6, 50_000])
def test_the_default_scale_is_each_outputs_spread(unit):
    def priced(m, x):
        y = zoo.plain(m, x)
        return torch.stack([unit * (y[..., 0] - 1), y[..., 1].sigmoid()], dim=2)

    module, x, lengths = zoo.around(priced)(3), zoo.normal(6, 5, 3), [5, 2, 5, 1, 4, 5]
    e = explain(module, x, lengths)
    spread = np.concatenate([y[:n, 0] for y, n in zip(e.prediction, lengths, strict=True)]).std()
    for output, scale in enumerate([spread, 1]):
        expected = instance_importance(module, x, lengths, scale=scale).importance[..., output]
        assert_allclose(e.importance.importance[..., output], expected, atol=1e-4)
    assert_allclose(instance_importance(module, x, lengths).importance, e.importance.importance)


def test_a_rule_that_the_last_row_sets_off_is_found_among_many_subjects():
    def forward(module, x):
        y = module.head(module.rnn(x)[0])
        rare = (x[:, -1, 0] > 50) != (x[:, -1, 1] > 50)  # true only in one subject's coalitions
        return y + rare[:, None, None] * x[:, :1, :1] if rare.any() else y

    module, x = zoo.around(forward)(2), zoo.normal(300, 2, 2)
    x[1, 1] = 60
    values, _, _ = twins.step_game(module, x[1], 1)
    assert_allclose(explain(module, x).values[1, 1], values, atol=1e-4)
    with evaluating(module):
        network = Network(module, gather(x, None, None, None, np.float32), None, None)
        assert len(network.worth_checking(300)) == 300
