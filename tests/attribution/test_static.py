"""Static inputs as players, on each fast path, against enumeration through the plain forward."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from seaglass import explain
from seaglass.attribution.games import paths, static
from seaglass.attribution.predictors.network import probed
from seaglass.attribution.predictors.predictor import Reach
from tests.attribution import twins, zoo

VITALS, LENGTHS = zoo.normal(3, 4, 2), [4, 1, 3]
CODES = np.array([[1, 4, 2, 2], [3, 0, 0, 0], [0, 2, 1, 0]])
X = {"vitals": VITALS, "drug": CODES}
STATIC = {"age": np.array([0.5, -1, 2]), "ward": np.array([2, 1, 0])}


class Clinical(nn.Module):
    """The static inputs join at the `head`, in the first `state`, or in all the `rows`."""

    def __init__(self, joins):
        super().__init__()
        torch.manual_seed(0)
        self.joins, self.drugs, self.wards = joins, nn.Embedding(5, 2), nn.Embedding(3, 3)
        self.gru = nn.GRU(8 if joins == "rows" else 4, 4, batch_first=True)
        self.head = nn.Linear(4, 2)

    def forward(self, vitals, drug, age, ward):
        facts = torch.cat([age[:, None], self.wards(ward)], dim=1)
        rows = [vitals, self.drugs(drug)]
        if self.joins == "rows":
            rows.append(facts[:, None].expand(-1, drug.shape[1], -1))
        h, _ = self.gru(torch.cat(rows, dim=2), facts[None] if self.joins == "state" else None)
        return self.head(torch.tanh(h + facts[:, None]) if self.joins == "head" else h)


class Flat(nn.Module):
    """The same model on one array, for the twins: the static columns come last."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x[..., :2], x[..., 2].long(), x[:, 0, 3], x[:, 0, 4].long())


def enumerated(module, subject, owners, background=None):
    steps = len(owners)
    facts = np.tile([array[subject] for array in STATIC.values()], (steps, 1))
    rows = np.hstack([VITALS[subject, :steps], CODES[subject, :steps, None], facts])
    owners = np.hstack([owners, np.tile(owners.max() + np.arange(1, 3), (steps, 1))])
    return twins.game(Flat(module), rows, owners, background)


@pytest.fixture
def taken(monkeypatch):
    """The names of the paths that `explain` takes."""
    names, choose = [], paths.choose

    def watched(*arguments):
        games = choose(*arguments)
        names.append(type(games).__name__)
        return games

    monkeypatch.setattr(paths, "choose", watched)
    return names


@pytest.mark.parametrize("background", [None, [[0, 1, 2, 0.5, 1], [1, 0, 3, -2, 0]]])
@pytest.mark.parametrize(
    ("joins", "limits", "path"),
    [
        ("head", {}, "Carried"),
        ("state", {}, "CarriedByStatic"),
        ("rows", {}, "CarriedByStatic"),
        ("rows", {"STATE_NUMBERS": 200}, "CarriedByStatic"),
        ("rows", {"MOST_VARIANTS": 2}, "Replayed"),
    ],
)
def test_the_step_game_carries_the_state(joins, limits, path, background, taken, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(static, name, value)
    module = Clinical(joins)
    e = explain(module, X, LENGTHS, reference=background, static=STATIC)
    assert taken == [path]
    for subject, step in zip(e.layout.subject, e.layout.step, strict=True):
        owners = np.full((step + 1, 3), -1)
        owners[step] = range(3)
        values, empty, full = enumerated(module, subject, owners, background)
        found = np.vstack([e.values[subject, step], e.static_values[subject, step]])
        assert_allclose(found, values, atol=1e-5)
        assert_allclose((e.base + e.history)[subject, step], empty, atol=1e-5)
        assert_allclose(e.prediction[subject, step], full, atol=1e-5)


def test_embeddings_are_spared_the_close_checks():
    with probed(Clinical("rows"), X, LENGTHS, static=STATIC) as (network, _):
        assert network.reach_past_state is network.reach_across_batch is Reach.NO


@pytest.mark.parametrize("players", ["features", "steps", "cells"])
@pytest.mark.parametrize("joins", ["state", "rows"])
def test_sequence_games(players, joins):
    module = Clinical(joins)
    e = explain(module, X, LENGTHS, players, static=STATIC, budget=2**14)
    values, _, _ = enumerated(module, 2, twins.owners_of(players, 3, 3))
    assert_allclose(e.static_values[2], values[-2:], atol=1e-5)
    assert_allclose(e.values[2, :3].reshape(-1, 2), values[:-2], atol=1e-5)
    assert not e.static_standard_errors.any()


def test_merged_steps():
    module = Clinical("rows")
    e = explain(module, X, LENGTHS, "steps", static=STATIC, max_steps=2)
    values, _, _ = enumerated(module, 0, np.repeat([[0], [0], [1], [2]], 3, axis=1))
    assert_allclose(e.static_values[0], values[-2:], atol=1e-5)
    assert_allclose(e.values[0, :2].sum(axis=0), values[0], atol=1e-5)


def test_sampled_static_values_have_standard_errors():
    module = Clinical("rows")
    e = explain(module, X, LENGTHS, "cells", static=STATIC, budget=300)
    values, _, _ = enumerated(module, 0, twins.owners_of("cells", 4, 3))
    assert (np.abs(e.static_values[0] - values[-2:]) < 5 * e.static_standard_errors[0]).all()


def test_importance_keeps_the_static_values():
    module = Clinical("state")
    occlusion = explain(module, X, LENGTHS, static=STATIC).importance.occlusion
    rows = np.hstack([VITALS[0], CODES[0, :, None], np.tile([0.5, 2], (4, 1))])
    assert_allclose(occlusion[0], twins.occlusion(Flat(module), rows), atol=1e-5)
    only = np.array([[[*VITALS[1, 0], 3, -1, 1]], [[0, 0, 0, -1, 1]]])
    assert_allclose(occlusion[1, 0], np.subtract(*twins.forward(Flat(module), only)), atol=1e-5)


@pytest.mark.parametrize("players", ["step-features", "features", "steps", "cells"])
def test_tables_and_plots_hold_the_static_players(players):
    e = explain(Clinical("head"), X, LENGTHS, players, static=STATIC, ids=list("cab"))
    attributions, steps = e.to_tables()
    keys = ["subject", "output"] + ["step"] * (players == "step-features")
    explained = steps.dropna(subset="base").set_index(keys).sort_index()
    totals = attributions.groupby(keys)["shap"].sum() + explained["history"].fillna(0)
    assert_allclose(totals, explained["prediction"] - explained["base"], atol=1e-5)
    age = attributions.query("feature == 'age' and subject == 'b'")
    assert set(age["value"]) == {2}
    assert age["step"].isna().all() == (players != "step-features")
    plotted = e.to_shap()
    assert plotted.feature_names[-2:] == ["age", "ward"]
    assert plotted.data[-1, -2] == 2
    predictions = e.layout.by_game(e.prediction)
    assert_allclose(plotted.values.sum(axis=1) + plotted.base_values, predictions, atol=1e-5)


def test_a_static_category_is_one_player_with_its_own_reference():
    def model(x, ward):
        assert (ward.sum(axis=1) == 1).all()
        return x.sum(axis=(1, 2)) + ward @ [1, 10]

    e = explain(
        model,
        VITALS,
        players="features",
        static={"ward": [[1, 0], [0, 1], [0, 1]]},
        reference={"ward": "mean"},
        groups={"pulse": [0], "pressure": [1], "ward": [2, 3]},
        static_raw=[["surgical"], ["medical"], ["medical"]],
    )
    assert_allclose(e.static_values, [[-9], [0], [0]], atol=1e-5)
    assert e.to_tables()[0].query("feature == 'ward'")["level"].iloc[0] == "surgical"


def test_the_report_names_the_static_players(tmp_path):
    e = explain(Clinical("rows"), X, LENGTHS, static=STATIC, names=["a", "b", "c", "years", "unit"])
    e.report(tmp_path / "report.html")
    assert "years" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("background", [None, [[0, 1], [2, -1]]])
def test_fixed_inputs_keep_the_carried_state(background, taken):
    class Timed(nn.Module):
        def forward(self, x, gaps):
            return self.inner(torch.cat([x, gaps[..., None]], dim=2))

    module, gaps = Timed(), zoo.normal(3, 4, seed=1)
    module.inner = zoo.build("gru", 3)
    e = explain(module, VITALS, LENGTHS, reference=background, fixed={"gaps": gaps})
    assert taken == ["Carried"]
    rows, owners = np.dstack([VITALS, gaps])[2, :3], np.array([[-1] * 3] * 2 + [[0, 1, -1]])
    absent = background and np.pad(background, [(0, 0), (0, 1)])
    assert_allclose(e.values[2, 2], twins.game(module.inner, rows, owners, absent)[0], atol=1e-5)
