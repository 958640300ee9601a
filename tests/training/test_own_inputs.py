"""An `OwnModel` with each kind of model and input, against enumeration through its own forward."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import nn
from upath import UPath

from seaglass import InputError, Inputs, OwnModel
from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.explainer import Explainer
from seaglass.attribution.table.request import Request
from seaglass.data.partitions import InMemory
from seaglass.models.seeding import seeded
from seaglass.settings import ReadOptions
from seaglass_tasks.explain import prepare as prepare_explanation
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.models.sample_outputs import require_same_outputs, stage_sample
from seaglass_tasks.settings.explain import ExplainSettings
from tests.attribution import twins
from tests.training.planning import make_explainer

WARDS = ["icu", "home", "ward"]


def table_of(lengths):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    return pd.DataFrame(
        {
            "id": ids,
            "t": np.arange(len(ids)) * 2,
            "a": rng.normal(size=len(ids)),
            "b": rng.normal(size=len(ids)),
            "ward": rng.choice(WARDS, len(ids), p=[0.1, 0.8, 0.1]),
            "age": 0.5 + ids / 3,
            "sex": np.array(["f", "m", "m"])[ids % 3],
        }
    )


TABLE, WINDOWS = table_of([4, 1, 3, 2]), table_of([3] * 5)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.gru = nn.Embedding(3, 2), nn.GRU(7, 4, batch_first=True)

    def forward(self, labs, ward, person, clock):
        person = person[:, None].expand(-1, labs.shape[1], -1)
        x = torch.cat([labs * clock[..., None].cos(), self.embedding(ward), person], dim=2)
        return {"states": (states := self.gru(x)[0]), "risk": states.sum(dim=2)}


def mixed_inputs(table):
    people = table.groupby("id").first()
    return Inputs(
        {"labs": table[["a", "b"]], "ward": table.ward.map(WARDS.index).astype("Int64")},
        sources=["a", "b", "ward"],
        static={"person": people[["age"]].assign(f=people.sex == "f", m=people.sex == "m")},
        static_sources=["age", "sex", "sex"],
        fixed={"clock": table.t.astype("float32")},
    )


def own(module, prepare=lambda table: Inputs(table[["a", "b"]], ["a", "b"]), **fields):
    return OwnModel(module=module, prepare=prepare, subject="id", time="t", **fields)


def mixed():
    with seeded(0):
        return own(Mixed(), mixed_inputs, output="risk", gives="logits")


def mixed_game(module, rows, last_only):
    """By the value of each coalition of a, b, ward, age and sex."""
    people, values = TABLE.groupby("id").first(), []
    absent = {"a": TABLE.a.mean(), "b": TABLE.b.mean(), "ward": "home", "age": people.age.mean()}
    absent["sex"] = people.sex.mode()[0]
    for coalition in twins.all_coalitions(5):
        played = rows.copy()
        for name in np.array(list(absent))[~coalition]:
            timed = last_only and name not in ("age", "sex")
            played.loc[rows.index[-1:] if timed else rows.index, name] = absent[name]
        person = [played.age.iloc[0], played.sex.iloc[0] == "f", played.sex.iloc[0] == "m"]
        with torch.no_grad():
            y = module(
                torch.tensor(played[["a", "b"]].to_numpy("float32"))[None],
                torch.tensor([list(map(WARDS.index, played.ward))]),
                torch.tensor(np.array([person], "float32")),
                torch.tensor(played.t.to_numpy("float32"))[None],
            )
        values.append(y["risk"][0, -1].sigmoid().item())
    return dict(zip(absent, twins.shapley(np.array(values)), strict=True)), values[-1]


@pytest.mark.parametrize("players", ["features", "step-features"])
def test_several_inputs_with_codes_static_players_and_time_stamps(players):
    model = mixed()
    found = model.explain(TABLE, players, step=-1).attributions.query("subject == 2")
    exact, full = mixed_game(model.module, TABLE.query("id == 2"), players == "step-features")
    found = found.set_index("feature")
    assert found.shap.to_dict() == pytest.approx(exact, abs=1e-5)
    assert (found.level["sex"], found.value["age"]) == ("m", pytest.approx(0.5 + 2 / 3))
    predicted = model.predict(TABLE).query("subject == 2").prediction
    assert len(predicted) == 3 and predicted.iloc[-1] == pytest.approx(full, abs=1e-6)


@pytest.mark.parametrize("players", ["step-features", "steps", "cells"])
def test_static_players_reach_the_report_and_shap(players, tmp_path):
    result = mixed().explain(TABLE, players, max_steps=2)
    result.report(tmp_path / "report.html")
    assert '["age",' in (tmp_path / "report.html").read_text()
    e, explained = result.to_shap(), result.steps.dropna(subset="base")
    assert "age" in e.feature_names
    np.testing.assert_allclose(e.base_values + e.values.sum(1), explained.prediction, atol=1e-5)


def test_a_worker_gets_every_input_in_its_own_type(tmp_path):
    model = mixed()
    explainer, encoded = make_explainer(
        model, model.read(TABLE, ReadOptions()), Request(), ReadOptions()
    )
    encoded.take([1, 2]).to_frame().to_parquet(tmp_path / "part")
    part = EncodedCohort.from_frame(pd.read_parquet(tmp_path / "part"))
    staged, *_ = Explainer(**json.loads(explainer.model_dump_json())).explain(model, part)
    pd.testing.assert_frame_equal(staged, model.explain(TABLE, subjects=[1, 2]).attributions)


def test_trees_get_their_gaps_and_nan_is_the_reference_there():
    table = table_of([3] * 40)
    table.loc[::4, "a"] = np.nan
    x = table[["a", "b"]].to_numpy().reshape(-1, 6)
    trees = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=2)
    trees.fit(x, np.nan_to_num(x, nan=3).sum(axis=1))
    model = own(lambda x: trees.predict(x.reshape(len(x), -1)))
    assert model.predict(table).prediction.tolist() == trees.predict(x).tolist()

    present = np.tile(twins.all_coalitions(2), 3)
    exact = twins.shapley(trees.predict(np.where(present, x[1], [np.nan, table.b.mean()] * 3)))
    result = model.explain(table, "features", subjects=[1])
    np.testing.assert_allclose(result.attributions.shap, exact, atol=1e-9)
    assert "NaN" in result.reference
    with pytest.raises(InputError, match="'a' holds NaN"):
        model.explain(table, "features", reference="zeros")


def test_a_channels_first_forecast_names_each_horizon_and_target():
    weights = np.random.default_rng(0).normal(size=(2, 3, 4, 2))

    def forecast(x, mask, future):
        return np.einsum("bfs,fsht->bht", x * mask, weights) + future[..., None]

    def prepare(table):
        x, future = table[["a", "b"]], np.arange(20.0).reshape(5, 4)
        return Inputs({"x": x}, ["a", "b"], fixed={"mask": x > -0.5, "future": future})

    names = [["1d", "2d", "3d", "4d"], ["load", "price"]]
    model = own(forecast, prepare, channels_first=True, outputs=names, reference=0)
    found = model.explain(WINDOWS, "features").attributions
    x = WINDOWS.query("id == 3")[["a", "b"]].to_numpy().T
    exact = (x * (x > -0.5) * weights[:, :, 2, 1]).sum(axis=1)
    np.testing.assert_allclose(found.query("subject == 3 and output == '3d, price'").shap, exact)
    predicted = model.predict(WINDOWS).query("subject == 3 and output == '3d, price'").prediction
    assert predicted.item() == pytest.approx(exact.sum() + 14)


def test_a_reference_by_argument_leaves_the_others_typical():
    model = replace(mixed(), reference={"ward": 2})
    found = model.explain(TABLE.assign(ward="ward"), "features").attributions
    assert (found.query("feature == 'ward'").shap == 0).all()
    explainer, _ = make_explainer(model, model.read(TABLE, ReadOptions()), Request(), ReadOptions())
    assert explainer.reference[0][:3] == pytest.approx([TABLE.a.mean(), TABLE.b.mean(), 2])


def test_a_column_may_feed_a_sequence_and_a_static_input():
    def prepare(table):
        first = {"first": table.groupby("id").a.first()}
        return Inputs(table.a, ["a"], static=first, static_sources=["a"])

    model = own(lambda x, first: x[:, -1] - first, prepare, reference={"first": 0})
    found = model.explain(TABLE, "features", subjects=[0]).attributions.set_index("feature")
    assert found.shap["a (static)"] == pytest.approx(-TABLE.a[0])
    assert np.isnan(found.value["a (static)"])


def test_a_run_is_known_by_a_callables_outputs_and_by_its_fixed_inputs():
    def state(slope, shift=0):
        def prepare(table):
            return Inputs(table.a, ["a"], fixed={"unused": table.t + shift})

        model = own(lambda x, unused: slope * x, prepare, scale=1)
        found, settings = (
            LoadedModel(model, "", "", model.weights_hash()),
            ExplainSettings(data="d", model="m"),
        )
        return prepare_explanation.fn(found, InMemory(TABLE), settings).state

    assert state(2) == state(2)
    assert len({state(2), state(3), state(2, shift=1)}) == 3


def test_a_worker_refuses_a_callable_that_is_not_the_runs(tmp_path):
    model = own(lambda x: x.sum(axis=2))
    _, encoded = make_explainer(model, model.read(TABLE, ReadOptions()), Request(), ReadOptions())
    stage_sample(model, encoded, UPath(tmp_path))
    require_same_outputs(own(lambda x: x[..., 1] + x[..., 0]), UPath(tmp_path))
    with pytest.raises(InputError, match="other outputs"):
        require_same_outputs(own(lambda x: x @ [1, 1.01]), UPath(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"static": {"person": t[["a", "b", "age"]]}}, "changes within a subject"),
        (lambda t: {"static_sources": ["age"]}, "3 inputs, but 1 static_sources"),
        (lambda t: {"fixed": {"clock": t.t[1:]}}, "each of the table's 10 rows"),
        (lambda t: {"fixed": {"clock": t.t[::-1]}}, "reordered"),
        (lambda t: {"values": {"labs": t[["a", "b"]] / 0, "ward": 0 * t.t}}, "infinity.*'a'"),
        (
            lambda t: {"values": {"labs": t[["a", "b"]] * [1, np.nan], "ward": 0 * t.t}},
            "'b' holds NaN",
        ),
    ],
)
def test_inputs_that_do_not_fit_are_named(change, message):
    model = replace(mixed(), prepare=lambda t: replace(mixed_inputs(t), **change(t)))
    with pytest.raises(InputError, match=message):
        model.predict(TABLE)
