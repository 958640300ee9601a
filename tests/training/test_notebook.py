"""A model's `predict` and `explain` on frames, with no server."""

import datetime
import json
import re

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass import InputError, Inputs, OwnModel
from seaglass.attribution.table import explainer
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.model import Model, network_for
from seaglass.models.seeding import seeded
from seaglass.models.supervised import Problem
from seaglass.settings import Design
from tests.attribution import zoo
from tests.training.test_saved import tensor_model

TABLE = example_cohort(30)
FEW = TABLE[TABLE.patient < 4]
START = pd.Timestamp("2024-03-01")
VITALS = ["heart_rate", "lactate"]


def untrained(table=TABLE):
    schema = Problem.of(table, COLUMNS).schema
    with seeded(0):
        return Model(schema, Design(hidden=4), network_for(schema, Design(hidden=4)).eval())


def own():
    def prepare(table):
        filled = table.groupby("patient")[VITALS].ffill().fillna(1) / 50
        return Inputs(filled.assign(icu=table.ward.isin(["cardiac"])), [*VITALS, "ward"])

    return OwnModel(module=zoo.build("gru", 3), prepare=prepare, subject="patient", time="hour")


@pytest.fixture(scope="module", params=[untrained, own])
def model(request):
    return request.param()


def days(table):
    return START + pd.to_timedelta(table.hour, "D")


FORMS = {
    "categoricals": lambda t: t.astype(dict.fromkeys(["patient", "hour", "ward"], "category")),
    "unused categories": lambda t: t.assign(patient=pd.Categorical(t.patient, range(9))),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype({"ward": object, "patient": object}),
    "an index": lambda t: t.set_index(["patient", "hour"]),
    "an index and its column": lambda t: t.set_index("patient", drop=False),
    "shuffled, with repeated labels": lambda t: t.sample(frac=1, random_state=0).rename(bool),
    "datetimes in the index": lambda t: t.assign(hour=days(t).dt.tz_localize("CET")).set_index(
        "hour"
    ),
    "dates": lambda t: t.assign(hour=days(t).dt.date),
    "periods": lambda t: t.assign(hour=days(t).dt.to_period("D")),
    "durations": lambda t: t.assign(hour=days(t) - START),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_as_people_have_it_gives_the_same_results(model, form):
    table = FORMS[form](FEW)
    before = table.copy()
    np.testing.assert_allclose(model.predict(table).prediction, model.predict(FEW).prediction)
    found, plain = (model.explain(t, "features", subjects=[1, 2]) for t in (table, FEW))
    same = ["feature", "value", "level", "status", "shap"]
    pd.testing.assert_frame_equal(found.attributions[same], plain.attributions[same])
    assert found.steps.subject.tolist() == plain.steps.subject.tolist()
    assert found._repr_html_() == plain._repr_html_()
    np.testing.assert_allclose(found.to_shap().values, plain.to_shap().values)
    pd.testing.assert_frame_equal(table, before)


def test_parts_do_not_change_the_values(model, monkeypatch):
    whole = model.explain(FEW)
    monkeypatch.setattr(explainer, "PART_ROWS", 1)
    for ours, theirs in zip(model.explain(FEW), whole, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("players", ["step-features", "features", "steps", "cells"])
def test_shap_gets_rows_that_add_up_to_the_predictions(model, players):
    result = model.explain(FEW, players, max_steps=2)
    e, explained = result.to_shap(), result.steps.dropna(subset="base")
    total = e.base_values + e.values.sum(axis=1)
    np.testing.assert_allclose(total.ravel(), explained.prediction, atol=1e-5)
    assert e.values.shape[1] == len(set(e.feature_names))


def test_shap_gets_each_features_value_under_its_name():
    result = untrained().explain(FEW, subjects=1)
    e, row = result.to_shap()[2], result.attributions.query("step == 2").set_index("feature")
    assert dict(zip(e.feature_names, e.values, strict=True)) == row.shap.to_dict()
    assert e.display_data[e.feature_names.index("ward")] == row.level["ward"]


def test_settings_take_their_natural_forms():
    model, row = untrained(), TABLE.dropna().head(1)
    result = model.explain(
        FEW, subjects=np.array([2]), group={"vitals": VITALS}, reference=row, step=-1
    )
    assert set(result.steps.subject) == {2} and "vitals" in set(result.attributions.feature)
    as_many = model.predict(pd.concat([row] * len(result.steps)), allow_drift=True).prediction
    assert result.steps.base.dropna().item() == pytest.approx(as_many.iloc[-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subject": [1]}, "Did you mean `subjects`"),
        ({"subjects": []}, "`subjects`.* empty"),
        ({"subjects": [77]}, "no subject '77'"),
        ({"players": "feature"}, "`players`"),
        ({"reference": np.zeros(3)}, "`reference`"),
        ({"table": np.zeros((3, 2))}, "DataFrame"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        own().explain(**{"table": FEW} | arguments)


def test_the_report_has_the_game_and_the_note_on_privacy(tmp_path):
    model = Model(**vars(untrained()) | {"private": True})
    result = model.explain(FEW, "steps", max_steps=1)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert data["run"]["game"] == "steps"
    assert "does not cover" in page and "does not cover" in result._repr_html_()


def test_summaries_keep_the_users_text_as_text():
    name = "<script>alert(1)</script>"
    table = TABLE.rename(columns={"lactate": name})
    model, x = untrained(table), zoo.normal(2, 3, 3)
    arrays = seaglass.explain(zoo.build("gru", 3), x, names=[name, "b", "c"])
    for shown in (model, model.explain(table, subjects=[1]), arrays):
        assert "&lt;script&gt;alert(1)" in shown._repr_html_()
        assert "<script" not in shown._repr_html_()


def test_a_tensor_models_result_unpacks_and_has_a_report(tmp_path):
    panel = pd.DataFrame({"day": pd.date_range(START, periods=5), "stock": "A", "close": range(5)})
    model = tensor_model()
    result = attributions, steps = model.explain(panel.set_index("day"))
    assert result.attributions is attributions is result[0] and result.steps is steps
    np.testing.assert_allclose(result.to_shap().values.sum(axis=1), model.predict(panel).prediction)
    for day in (panel.day[3], "2024-03-04", datetime.date(2024, 3, 4)):
        assert model.explain(panel, subjects=day).steps.subject.tolist() == [panel.day[3]]
    result.report(tmp_path / "report.html")
    assert "A: close" in (tmp_path / "report.html").read_text() and "close" in repr(model)
    with pytest.raises(InputError, match="Leave `reference` out"):
        model.explain(panel, reference=panel)
