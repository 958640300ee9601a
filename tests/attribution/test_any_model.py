"""Callables, several inputs, codes, NaN and named outputs, each against enumeration."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from torch import nn

from seaglass import InputError, explain, instance_importance
from tests.attribution import twins, zoo
from tests.attribution.zoo import Function

X = zoo.normal(2, 3, 2)
SEQUENCE_GAMES = ["features", "steps", "cells"]


def enumerated(function, rows, players="cells", absent=0):
    """(players, outputs) of a function on a batch of arrays shaped like `rows`."""
    owners = twins.owners_of(players, len(rows), rows[0].size).reshape(rows.shape)
    played = np.where(twins.all_coalitions(owners.max() + 1)[:, owners], rows, absent)
    with torch.no_grad():
        y = np.asarray(function(played.astype(rows.dtype)), float)
    return twins.shapley(y.reshape(len(played), -1))


def assert_values(found, expected):
    assert_allclose(found.reshape(expected.shape), expected, atol=1e-5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_numpy_function_shap_444():
    e = explain(lambda x: x[:, -2:].sum(axis=(1, 2)), np.ones((1, 4, 2)), players="cells")
    assert_allclose(e.values, [[[0, 0], [0, 0], [1, 1], [1, 1]]], atol=1e-12)


@pytest.mark.parametrize("players", ["step-features", *SEQUENCE_GAMES])
def test_a_callable_equals_the_module_that_it_wraps(players):
    module = zoo.build("gru", 2).eval()
    e, same = (
        explain(model, X, [3, 2], players)
        for model in (module, lambda x: module(torch.from_numpy(x)).detach().numpy())
    )
    assert_allclose(same.values, e.values, atol=1e-5)
    assert_allclose(same.importance.importance, e.importance.importance, atol=1e-4)


@pytest.mark.parametrize("players", SEQUENCE_GAMES)
@pytest.mark.parametrize("steps", [2, 3])  # two steps are as many as the classes
def test_a_forest_takes_few_calls_in_the_precision_of_x(players, steps):
    x, calls = zoo.normal(40, steps, 2).astype(float), []
    forest = RandomForestClassifier(5, random_state=0).fit(x.reshape(40, -1), x[:, 0, 0] > 0)

    def predict(x):
        calls.append(x.dtype)
        return forest.predict_proba(x.reshape(len(x), -1))

    e = explain(predict, x, players=players)
    assert set(calls) == {np.dtype(float)}
    assert len(calls) < 20
    assert_values(e.values[7], enumerated(predict, x[7], players))


def test_a_bound_method_on_one_feature_with_gaps():
    x = zoo.normal(60, 4)
    x[::3, 1] = np.nan
    trees = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3)
    trees.fit(x, np.nansum(x, axis=1))
    e = explain(trees.predict, x[:2], players="steps", reference=np.nan)
    for values, rows in zip(e.values, x, strict=False):
        assert_values(values, enumerated(trees.predict, rows, absent=np.nan))


def test_a_reshape_that_accepts_any_length_is_not_taken_at_its_word():
    e = explain(lambda x: x.reshape(-1, 4) @ [1, 2, 3, 4], X[:, :2], players="cells")
    assert_allclose(e.values, X[:, :2] * [[1, 2], [3, 4]], atol=1e-5)


@pytest.mark.parametrize("horizon", [4, 6])
@pytest.mark.parametrize("any_length", [False, True])
def test_every_forecast_is_explained_shap_948(horizon, any_length):
    first = Function(lambda _, x: x.mean(1)) if any_length else nn.Flatten()
    ahead = nn.Linear(1 if any_length else 6, 2 * horizon), nn.Tanh()
    module, x = nn.Sequential(first, *ahead, nn.Unflatten(1, (horizon, 2))), zoo.normal(2, 6, 1)
    hours = [f"+{hour}h" for hour in range(horizon)]
    e = explain(module, x, players="steps", outputs=[hours, ["pulse", "pressure"]])
    assert_values(e.values[1], enumerated(lambda x: module(torch.tensor(x)), x[1]))
    assert e.outputs[:3] == ["+0h, pulse", "+0h, pressure", "+1h, pulse"]
    assert list(e.to_tables()[0]["output"].unique()) == e.outputs


def test_a_softmax_is_taken_at_each_horizon():
    def logits(x):
        return x.reshape(len(x), 2, 3) ** 2

    e = explain(logits, X, players="cells", link="softmax")
    assert_values(e.values[0], enumerated(lambda x: softmax(logits(x), axis=2), X[0]))


class Masked(nn.Module):
    def __init__(self, length=None):
        super().__init__()
        self.layer, self.length = nn.TransformerEncoderLayer(2, 1, 4, 0, batch_first=True), length

    def forward(self, x, mask):
        assert self.length in (None, x.shape[1])
        h = self.layer(x, src_key_padding_mask=mask).masked_fill(mask[..., None], 0)
        return h[..., 0].sum(1) / (~mask).sum(1) + x[:, 0].prod(1)


@pytest.mark.parametrize("length", [None, 6])
@pytest.mark.parametrize("lengths", [None, (6, 3)])
def test_a_required_mask_shap_437(length, lengths):
    module, x = Masked(length), zoo.normal(2, 6, 2)
    mask = np.arange(6) >= np.array([[6], [3]])
    e = explain(module, x, lengths, "steps", fixed={"mask": mask})
    module.length = None

    def unpadded(x):
        return module(torch.tensor(x), torch.zeros(x.shape[:2], dtype=torch.bool))

    assert_values(e.values[0], enumerated(unpadded, x[0], "steps"))
    assert_values(e.values[1, :3], enumerated(unpadded, x[1, :3], "steps"))
    assert_allclose(e.values[1, 3:], 0, atol=1e-6)


def test_a_step_that_cannot_be_deleted_leaves_the_values():
    mask = np.array([[False, False, False], [False, True, True]])
    e = explain(Masked(), X, players="steps", fixed={"mask": mask})
    assert e.importance is None
    assert_allclose(e.values[1], [e.prediction[1] - e.base[1], 0, 0], atol=1e-5)


def test_time_stamps_stay_exact_and_are_cut_with_the_rows():
    stamps = 10**18 + np.array([[0, 1, 3], [0, 2, 7]])

    def decayed(x, at, rate):
        return (x.sum(axis=2) * np.exp(-rate[:, None] * (at[:, -1:] - at))).sum(axis=1)

    fixed = {"at": stamps, "rate": np.array([0.1, 0.5])}
    weights = np.exp(-np.array([[0.3, 0.2, 0], [3.5, 2.5, 0]]))
    e = explain(decayed, X, players="cells", fixed=fixed)
    assert_allclose(e.values, X * weights[..., None], atol=1e-5)
    assert_allclose(explain(decayed, X, fixed=fixed).values, X, atol=1e-5)
    occlusion = instance_importance(decayed, X, fixed=fixed).occlusion
    assert_allclose(occlusion[:, :2], (X.sum(axis=2) * weights)[:, :2], atol=1e-5)


def test_a_fixed_array_as_wide_as_the_steps_by_chance_stays_whole():
    def model(x, site, mask):
        return (x.sum(axis=2) * mask).mean(axis=1) * (site @ [1, 2, 3])

    e = explain(model, X, [3, 2], "cells", fixed={"site": np.eye(3)[1:], "mask": np.ones((2, 3))})
    assert_allclose(e.values[1, :2], X[1, :2] * 3 / 2, atol=1e-5)


@pytest.mark.parametrize("read", [lambda a: a.sum(axis=1), lambda a: a[:, 0], lambda a: a[:, -1]])
def test_a_fixed_array_that_the_model_takes_both_cut_and_whole_is_asked_about(read):
    def model(x, doses):
        return x.sum(axis=(1, 2)) * read(doses)

    doses = np.array([[1.0, 2, 3], [4, 5, 6]])
    given = {"x": X, "lengths": [3, 2], "players": "cells", "fixed": {"doses": doses}}
    with pytest.raises(InputError, match=r"fixed\['doses'\].*`along_steps`"):
        explain(model, **given)
    for along_steps, seen in [([], doses[1:]), (["doses"], doses[1:, :2])]:
        e = explain(model, along_steps=along_steps, **given)
        assert_allclose(e.values[1, :2], X[1, :2] * read(seen), atol=1e-4)
    with pytest.raises(InputError, match="`along_steps` names 'dose'"):
        explain(model, along_steps=["dose"], **given)


def test_a_mask_of_the_padding_is_cut_without_asking():
    def model(x, mask, unused):
        return x.sum(axis=(1, 2)) / mask.sum(axis=1)

    fixed = {"mask": np.array([[1, 1, 1], [1, 1, 0]]), "unused": np.eye(3)[1:]}
    e = explain(model, X, [3, 2], "cells", fixed=fixed, step=1)
    assert_allclose(e.values[:, :2], X[:, :2] / 2, atol=1e-5)


@dataclass
class Result:
    hidden: torch.Tensor
    logits: torch.Tensor


@pytest.mark.parametrize("kind", [Result, dict])
def test_keyword_inputs_and_a_named_output_interpreto_37(kind):
    class Keywords(nn.Module):
        def forward(self, *, vitals, labs):
            x = torch.cat([vitals, labs[..., None]], dim=2)
            return kind(hidden=x, logits=self.inner(x))

    module = Keywords()
    module.inner, x = zoo.build("gru", 3), zoo.normal(2, 3, 3)
    inputs = {"vitals": x[..., :2], "labs": x[..., 2]}
    e = explain(module, inputs, output="logits")
    assert_allclose(e.values, explain(module.inner, x).values, atol=1e-6)
    assert e.labels.features == ["vitals[0]", "vitals[1]", "labs"]
    with pytest.raises(InputError, match="Set `output` to one of 'hidden', 'logits'"):
        explain(module, inputs, output="scores")


@pytest.mark.parametrize("casts", [False, True])
@pytest.mark.parametrize(("reference", "code"), [(None, 0), ("mean", 40), ([7], 7)])
def test_integer_codes_pytorch_forecasting_932(casts, reference, code):
    read = Function(lambda _, x: x.long() if casts else x)
    module = nn.Sequential(read, nn.Embedding(50, 2), zoo.build("gru", 2)).eval()
    codes = np.array([[3, 40, 11], [40, 5, 49]])
    e = explain(module, codes, players="steps", reference=reference)
    expected = enumerated(lambda x: module(torch.tensor(x))[:, -1], codes[0], absent=code)
    assert_values(e.values[0], expected)


def test_integers_that_are_quantities_have_a_mean():
    e = explain(lambda x: x.sum(axis=(1, 2)), [[[1], [2], [2]]], None, "steps", "mean")
    assert_allclose(e.values, [[-2 / 3, 1 / 3, 1 / 3]])


@pytest.mark.parametrize("players", ["step-features", "cells"])
def test_nan_means_not_measured_pypots_161(players):
    flags = Function(lambda _, x: torch.cat([x.nan_to_num(), x.isnan().float()], dim=2))
    module, x = nn.Sequential(flags, zoo.build("gru", 4)).eval(), X.copy()
    x[0, 1, 0] = x[0, 2, 1] = np.nan
    e = explain(module, x, players=players, reference=np.nan)
    assert not e.values[np.isnan(x)].any()
    if players == "cells":
        expected = enumerated(lambda x: module(torch.tensor(x))[:, -1], x[0], absent=np.nan)
        assert_values(e.values[0], expected)
    else:
        expected, _, _ = twins.step_game(module, x[0], 1, background=[np.nan] * 2)
        assert_values(e.values[0, 1], expected)


def test_channels_first_tsai_750():
    module = nn.Sequential(nn.Conv1d(3, 2, 3), nn.Tanh(), nn.AdaptiveAvgPool1d(1), nn.Flatten())
    x = zoo.normal(4, 3, 6)
    e = explain(module, x, players="features", channels_first=True)
    assert e.values.shape == (4, 3, 2)
    assert_values(e.values[2], enumerated(lambda x: module(torch.tensor(x).mT), x[2].T, "features"))


@pytest.mark.parametrize("channels", [2, 6])
def test_channels_first_outputs_at_every_step(channels):
    module = nn.Sequential(nn.ZeroPad1d((1, 0)), nn.Conv1d(3, channels, 2), nn.Tanh())
    swap, x = Function(lambda _, x: x.mT), zoo.normal(2, 3, 6)
    usual = explain(nn.Sequential(swap, module, swap), x.mT, [6, 4])
    assert_allclose(explain(module, x, [6, 4], channels_first=True).values, usual.values, atol=1e-6)


def total(x, age=0, mask=None):
    return x.sum(axis=(1, 2)) + age


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"static": {"age": [1, 2, 3]}}, r"static\['age'\] is shaped \(3,\), but x has 2 subjects"),
        ({"static": {"age": [1, np.nan]}}, r"static\['age'\]\[1\] is nan"),
        ({"static": [1, 2]}, "static must be a dict"),
        ({"static": {"age": [1, 2]}, "fixed": {"age": [1, 2]}}, "no name may be in two"),
        ({"static": {"age": [1, 2]}, "groups": [[0, 2], [1]]}, "hold no column of x"),
        ({"fixed": {"mask": np.ones(3)}}, "first axis must be the 2 subjects"),
        ({"fixed": {"typo": np.ones(2)}}, "unexpected keyword argument 'typo'"),
        ({"reference": {"age": 1}}, "no key of x or of static"),
        ({"model": lambda x: np.full(len(x), "sick")}, "explain `predict_proba`"),
        ({"model": lambda x: x[:, 0, 0] / np.abs(x).max()}, "others in its batch"),
        ({"model": lambda x: np.diff(x[:, 0, 0], prepend=x[0, 0, 0])}, "others in its batch"),
        ({"model": RandomForestClassifier()}, "give its method"),
        (
            {"model": lambda x: np.eye(3)[x].sum((1, 2)), "x": [[1, 2]], "reference": 0.5},
            "real code",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        explain(**{"model": total, "x": X, "players": "features"} | options)


def test_the_arrays_are_left_as_they_were():
    def spoils(x, age, mask):
        y = x.sum(axis=(1, 2)) * age * mask.sum(axis=1)
        x[:], age[:], mask[:] = 9, 9, 9
        return y

    x, age, mask = X.copy(), np.ones(2, np.float32), np.ones((2, 3))
    e = explain(
        spoils, x, [3, 2], "features", static={"age": age}, fixed={"mask": mask}, along_steps="mask"
    )
    assert_allclose(e.prediction, [3 * X[0].sum(), 2 * X[1, :2].sum()], atol=1e-5)
    assert_array_equal(x, X)
    assert (age == 1).all() and (mask == 1).all()
