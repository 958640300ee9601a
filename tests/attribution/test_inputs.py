"""Reading a module's axes and arguments, and refusing what cannot be explained."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from seaglass import InputError, explain, instance_importance
from tests.attribution import twins, zoo
from tests.attribution.zoo import Function

X = zoo.normal(2, 3, 3)


@pytest.mark.parametrize("steps", [1, 3, 4])
@pytest.mark.parametrize(
    ("function", "outputs"),
    [
        (lambda x: x.sum(2), ()),
        (lambda x: x.sum(2, keepdim=True), ()),
        (lambda x: x.sum(2, keepdim=True).squeeze(), ()),
        (lambda x: x.sum((1, 2)), ()),
        (lambda x: x.sum(1), (3,)),
        (lambda x: x.sum(1, keepdim=True), (3,)),
        (lambda x: (x.cumsum(1), None), (3,)),
    ],
)
def test_steps_are_told_from_outputs(function, outputs, steps):
    e = explain(Function(lambda _, x: function(x)), zoo.normal(2, steps, 3))
    assert e.values.shape == (2, steps, 3, *outputs)
    assert_allclose(e.base + e.history + e.values.sum(axis=2), e.prediction, atol=1e-5)


def test_a_module_of_one_length_has_outputs_unless_told_of_steps():
    module = nn.Sequential(nn.Flatten(), nn.Linear(9, 3))
    with pytest.raises(InputError, match="per_step=True"):
        explain(module, X, players="features", step=1)
    assert explain(module, X, players="features").values.shape == (2, 3, 3)
    assert explain(module, X, players="features", per_step=True).values.shape == (2, 3)


def test_a_causal_module_of_one_length_has_a_step_game():
    weights = torch.arange(1.0, 4)[:, None]
    module = Function(lambda _, x: (x.reshape(-1, 3, 3) * weights).sum(2, keepdim=True).cumsum(1))
    assert_allclose(explain(module, X, [3, 2]).values[1, :2], X[1, :2] * [[1], [2]], atol=1e-5)


@pytest.mark.parametrize("last_axis", [(), (1,)])
def test_a_forecast_as_long_as_its_input_is_not_taken_for_steps(last_axis):
    x, shaped = zoo.normal(2, 12, 2), nn.Unflatten(1, (12, *last_axis))
    rnn = zoo.around(lambda m, x: m.ahead(m.rnn(x)[0][:, -1]))(2)
    rnn.ahead = nn.Linear(zoo.UNITS, 12)
    assert explain(nn.Sequential(rnn, shaped), x, players="features").values.shape == (2, 2, 12)
    dense = nn.Sequential(nn.Flatten(), nn.Linear(24, 12), shaped)
    e = explain(dense, x, players="features")
    assert_allclose(e.prediction, dense(torch.tensor(x)).detach().reshape(2, 12), atol=1e-5)


def with_argument(signature, body="x"):
    """A module whose `forward` takes x and this, and scales x by the body."""
    forward = eval(f"lambda self, x, {signature}: (x * {body}).sum(2)")
    return type("Module", (nn.Module,), {"forward": forward})()


@pytest.mark.parametrize("name", ["age", "calendar", "length_of_stay", "pred_len", "mask"])
def test_an_unknown_argument_is_not_given_the_lengths(name):
    with pytest.raises(InputError, match=f"requires `{name}`"):
        explain(with_argument(name, f"{name}[:, None, None]"), X)
    e = explain(with_argument(f"{name}=None", f"(2 if {name} is None else 7)"), X)
    assert_allclose(e.values, 2 * X, atol=1e-5)


@pytest.mark.parametrize("name", ["lengths", "lens", "seq_len", "x_lengths", "seqLens"])
@pytest.mark.parametrize("default", ["", "=None"])
def test_an_argument_named_for_lengths_gets_them(name, default):
    module = with_argument(name + default, f"{name}[:, None, None]")
    assert_allclose(explain(module, X, [3, 2], "features").values[1], 2 * X[1, 1], atol=1e-5)


def test_a_module_of_one_length_gets_its_padding_masked():
    module, x = zoo.Window(), zoo.normal(2, 6, 3)
    e = explain(module, x, [6, 2], "features")
    coalitions = [module.of_rows(x[1, :2] * present) for present in twins.all_coalitions(3)]
    assert_allclose(e.values[1], twins.shapley(np.array(coalitions)), atol=1e-5)
    assert_allclose(e.importance.occlusion[1, 1], coalitions[-1] - module.of_rows(x[1, :1]), 1e-3)


class UnknownMask(zoo.Window):
    def forward(self, x, mask=None):
        return super().forward(x, mask)


class ReversedMask(zoo.Window):
    def forward(self, x, padding_mask=None):
        return super().forward(x, None if padding_mask is None else ~padding_mask)


@pytest.mark.parametrize("module", [UnknownMask, ReversedMask])
def test_padding_is_refused_where_the_mask_is_in_doubt(module):
    x = zoo.normal(2, 6, 3)
    with pytest.raises(InputError, match="padding a subject of 2 changes"):
        explain(module(), x, [6, 2], "features")
    assert explain(module(), x, players="features").importance is None


def test_a_module_of_one_length_that_takes_no_mask_gets_zeros():
    module = nn.Sequential(nn.Flatten(), nn.Linear(9, 1))
    expected = module(torch.tensor(X[1:] * [[1], [1], [0]]).float()).item()
    assert explain(module, X, [3, 2], "features").prediction[1] == pytest.approx(expected, 1e-4)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module():
    module = zoo.build("gru", 3)
    assert_allclose(
        explain(torch.jit.script(module), X).values, explain(module, X).values, atol=1e-5
    )


def test_the_module_and_the_input_are_left_as_they_were():
    module, x = zoo.build("writes to its input", 3), torch.tensor(X, requires_grad=True)
    module.head.eval()
    explain(module, x)
    assert [part.training for part in module.modules()] == [True, True, False]
    assert (x.detach().numpy() == X).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": X[0, 0]}, "shaped .subjects, steps, features"),
        ({"x": X[:0]}, "shaped .subjects, steps, features"),
        ({"x": [X[0], X[1, :2]]}, "rectangular"),
        ({"x": zoo.normal(2, 3, 4)}, "failed on an input shaped"),
        ({"lengths": [3, 0]}, "from 1 to 3"),
        ({"lengths": [3]}, "each of 2 subjects"),
        ({"players": "feature"}, "`players` must be one of"),
        ({"reference": "mode"}, "mean"),
        ({"reference": X}, "a row for each subject"),
        ({"groups": [[0, 1], [1]]}, r"\[1, 2\]"),
        ({"groups": [["a"]]}, "column indices"),
        ({"step": 3}, "no step 3"),
        ({"tolerance": 0}, "above 0"),
        ({"budget": 0}, "least budget is 8"),
        ({"seed": -1}, "seed"),
        ({"max_steps": 0}, "at least 1"),
        ({"scale": 0}, "above 0"),
        ({"link": "probit"}, "link must be"),
        ({"link": "logit"}, "needs probabilities"),
        ({"names": ["a", "a", "b"]}, "3 different names"),
        ({"outputs": ["a"]}, "2 different names"),
        ({"ids": [1, 1]}, "a different id"),
        ({"times": [1, 2, 3]}, r"times must be shaped \(2, 3\)"),
        ({"status": np.full(X.shape, "guessed")}, "not 'guessed'"),
        ({"model": "gru"}, "torch.nn.Module or another callable"),
        ({"model": Function(lambda _, x: {"y": x, "z": x})}, "returned dict.*'y', 'z'"),
        ({"model": Function(lambda _, x: x.sum())}, "wrap the model"),
        ({"model": Function(lambda _, x: x[:, 1:, 0])}, "wrap the model"),
        ({"model": Function(lambda _, x: x.log())}, "NaN or an infinite"),
        ({"model": zoo.around(zoo.plain, batch_first=False)(3)}, "batch_first=True"),
        ({"x": np.ones((1, 3000, 3)), "players": "cells", "max_steps": 3000}, "limit is 8,192"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        explain(**{"model": zoo.build("gru", 3), "x": X} | options)


def test_importance_needs_shorter_sequences():
    with pytest.raises(InputError, match="does not take shorter"):
        instance_importance(nn.Sequential(nn.Flatten(), nn.Linear(9, 1)), X)
