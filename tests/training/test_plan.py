"""From a raw table to explanations, as the flow goes, without the services."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from seaglass import InputError, Inputs, OwnModel
from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.request import Request
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.seeding import seeded
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, ReadOptions, Training
from tests.attribution import zoo
from tests.training.planning import make_explainer

TABLE = example_cohort(12)
LABELS = {
    "binary": TABLE.heart_rate > 80,
    "multiclass": TABLE.hour % 3,
    "regression": 1000 * TABLE.lactate + 0.5,
}


def model_of(table, columns=COLUMNS, architecture="gru"):
    problem = Problem.of(table, columns, windows=architecture == "gaf-cnn")
    training = Training(architecture=architecture, epochs=2, hidden=8)
    return train_model(problem.schema, problem.train, problem.validation, training)


def explained(model, table=TABLE, rows=None, **request):
    plan, batch = make_explainer(
        model, model.read(table, ReadOptions()), Request(**request), ReadOptions(), rows
    )
    return plan.explain(model, EncodedCohort.from_frame(batch.to_frame()))[:2]


@pytest.fixture(scope="module")
def models():
    return {task: model_of(TABLE.assign(deteriorated=label)) for task, label in LABELS.items()}


@pytest.mark.parametrize("task", LABELS)
def test_what_is_explained_is_what_the_model_predicts(models, task):
    _, steps = explained(models[task])
    predictions = models[task].predict(TABLE)
    assert steps.output.tolist() == predictions.output.tolist()
    np.testing.assert_allclose(steps.prediction, predictions.prediction, rtol=1e-5)
    assert steps.importance.abs().median() < 0.9  # a regression's is scaled, so not saturated


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_log_odds(models, task):
    _, steps = explained(models[task], log_odds=True)
    np.testing.assert_allclose(
        steps.prediction, logit(models[task].predict(TABLE).prediction), atol=1e-5
    )


def test_a_given_row_is_the_reference_in_raw_units(models):
    row = TABLE.dropna().head(1)
    attributions, steps = explained(models["binary"], rows=row.drop(columns=["patient", "hour"]))
    assert steps.base.iloc[0] == pytest.approx(models["binary"].predict(row).prediction.item())
    same_ward = attributions[attributions.level == row.ward.item()]
    assert len(same_ward) and (same_ward.shap == 0).all()


def test_a_background_gives_the_mean_of_its_rows_predictions(models):
    table = TABLE.head(6).assign(patient=range(6))
    _, steps = explained(models["binary"], table, reference="background")
    assert steps.base.iloc[0] == pytest.approx(models["binary"].predict(table).prediction.mean())


def test_columns_can_be_joined_into_one_player(models):
    attributions, _ = explained(models["binary"], group=["labs=Lactate, glucose,sodium"])
    assert set(attributions.feature) == {
        "labs",
        "blood_pressure",
        "heart_rate",
        "temperature",
        "ward",
    }
    assert attributions.query("feature == 'labs'").value.isna().all()


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_text_ids_and_dates_come_back_as_they_were(models, zone):
    times = pd.Timestamp("2024-03-01", tz=zone) + pd.to_timedelta(TABLE.hour, "h")
    table = TABLE.assign(patient=TABLE.patient.map("{:03}".format), hour=times)
    _, steps = explained(models["binary"], table, subjects=["007"])
    assert set(steps.subject) == {"007"}
    assert steps.time.tolist() == times[TABLE.patient == 7].tolist()


def test_a_window_is_explained_by_its_bars_against_its_own_mean():
    windows = label_windows(example_bars(4000))
    model = model_of(windows, Columns(subject="window", time="step", label="pattern"), "gaf-cnn")
    one = windows.head(10)
    attributions, steps = explained(model, one)
    assert attributions.feature.isna().all()
    assert attributions.step.nunique() == 10
    flat = one.assign(**one[["open", "high", "low", "close"]].mean())
    np.testing.assert_allclose(steps.base.dropna(), model.predict(flat).prediction, atol=1e-3)


def test_one_long_subject_does_not_pad_the_others(models):
    long = pd.concat([TABLE, TABLE.assign(patient=6, hour=range(100, 100 + len(TABLE)))])
    _, batch = make_explainer(
        models["binary"], models["binary"].read(long, ReadOptions()), Request(), ReadOptions()
    )
    parts = list(batch.split(50))
    assert [subject for part in parts for subject in part] == list(range(12))
    assert range(5, 6) in parts


def own(module, prepare=lambda table: Inputs(table[list("abc")], list("abc")), **fields):
    return OwnModel(module=module, prepare=prepare, subject="id", time="t", **fields)


def long_table(lengths):
    table = pd.DataFrame(zoo.normal(sum(lengths), 3), columns=list("abc"))
    return table.assign(id=np.repeat(np.arange(len(lengths)), lengths), t=table.index)


def steps_in_parts(model, table, **request):
    plan, batch = make_explainer(
        model, model.read(table, ReadOptions()), Request(**request), ReadOptions()
    )
    return pd.concat(plan.explain(model, batch.take(part))[1] for part in batch.split(1))


@pytest.mark.parametrize("name", ["gru", "last memory", "attention pooling"])
def test_all_parts_of_a_regression_share_the_tables_scale(name):
    inner, table = zoo.build(name, 3), long_table([4, 1, 6, 3])
    module = zoo.Function(lambda m, x: 50_000 * m.inner(x)[..., 0], inner=inner)
    steps = steps_in_parts(own(module), table)
    scaled = steps_in_parts(own(module, scale=steps.prediction.std(ddof=0)), table)
    np.testing.assert_allclose(steps.importance, scaled.importance, atol=1e-4)
    alone = steps_in_parts(own(module), table, subjects=["2"], reference="zeros")
    np.testing.assert_allclose(alone.importance, steps.query("subject == 2").importance, atol=1e-4)


def test_an_own_model_of_one_length_is_masked_in_every_part():
    with seeded(0):
        module, table = zoo.Window(), long_table([2, 6, 4])
    expected = [module.of_rows(rows[list("abc")].to_numpy()) for _, rows in table.groupby("id")]
    predicted = own(module).predict(table)
    np.testing.assert_allclose(predicted.prediction, expected, atol=1e-5)
    steps = steps_in_parts(own(module), table, players="features")
    np.testing.assert_allclose(steps.prediction.dropna(), expected, atol=1e-5)


def test_an_own_model_that_looks_at_its_batch_is_refused_before_the_work():
    table = long_table([9, 3, 3, 2])
    table.loc[10, "a"] = 20
    model = own(zoo.around(lambda m, x: zoo.plain(m, x / 2 if x.max() > 8 else x))(3))
    with pytest.raises(InputError, match="others in its batch"):
        model.predict(table)
    with pytest.raises(InputError, match="others in its batch"):
        make_explainer(model, model.read(table, ReadOptions()), Request(), ReadOptions())


@pytest.mark.parametrize("levels", [["icu", "home", "ward"], [3.0, 1.0, 2.0]])
@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("carries", [False, True])
def test_a_missing_category_is_shown_as_the_model_got_it(levels, drop_first, carries):
    a, b, c = levels
    table = pd.DataFrame({"id": 1, "t": range(6), "place": [a, None, b, None, c, None]})

    def prepare(table):
        place = table.place.ffill() if carries else table.place
        values = pd.get_dummies(place, drop_first=drop_first).assign(missing=table.place.isna())
        return Inputs(values, ["place"] * values.shape[1])

    shown, _ = explained(own(zoo.Function(lambda _, x: x.sum(2)), prepare), table)
    gaps = shown[shown.step % 2 == 1]
    cells = gaps.level if isinstance(a, str) else gaps.value
    assert cells.dropna().tolist() == levels * carries
    assert gaps.status.dropna().tolist() == ["carried forward"] * 3 * carries


@pytest.mark.parametrize(
    ("cell", "measured", "missing", "carried"),
    [
        (5.0, [0, 1], [0, 0], True),
        ("icu", [1, 0, 1], [1, 0, 0], True),
        ("icu", [1, 0], [0, 0], False),
    ],
)
def test_a_gap_in_a_column_of_one_value(cell, measured, missing, carried):
    table = pd.DataFrame({"id": 1, "t": [0, 1], "place": [cell, None]})
    inputs = Inputs([measured, missing], ["place"] * len(measured))
    shown, _ = explained(own(zoo.Function(lambda _, x: x.sum(2)), lambda _: inputs), table)
    assert shown.status.dropna().tolist() == ["measured", *["carried forward"] * carried]


def test_memory_follows_the_rows_of_an_own_model():
    table, model = long_table([10] * 2000 + [10_000]), own(zoo.build("gru", 3))
    tracemalloc.start()
    predictions = model.predict(table)
    make_explainer(model, model.read(table, ReadOptions()), Request(), ReadOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(predictions) == 2 * len(table)
    assert peak < 100e6  # the padded inputs alone would take 240 MB
