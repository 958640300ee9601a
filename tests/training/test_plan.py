"""From a raw table to explanations, as the flow goes, without the services."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from seaglass.attribution.batch import Batch
from seaglass.attribution.plan import plan_explanation
from seaglass.attribution.request import Request
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, ReadOptions, Training

TABLE = example_cohort(12)
LABELS = {
    "binary": TABLE.heart_rate > 80,
    "multiclass": TABLE.hour % 3,
    "regression": 1000 * TABLE.lactate,
}


def model_of(table, columns=COLUMNS, architecture="gru"):
    problem = Problem.of(table, columns, windows=architecture == "gaf-cnn")
    training = Training(architecture=architecture, epochs=2, hidden=8)
    return train_model(problem.schema, problem.train, problem.validation, training)


def explained(model, table=TABLE, rows=None, **request):
    plan, batch = plan_explanation(model, table, Request(**request), ReadOptions(), rows)
    return plan.explain(model, Batch.from_frame(batch.to_frame()))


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
    _, batch = plan_explanation(models["binary"], long, Request(), ReadOptions())
    parts = list(batch.split(50))
    assert [subject for part in parts for subject in part] == list(range(12))
    assert range(5, 6) in parts
