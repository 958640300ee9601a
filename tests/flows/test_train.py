import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from upath import UPath

from seaglass import Model, train
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.evaluation.folds import fold_parts
from seaglass.models.supervised import Problem
from seaglass.settings import Supervised
from seaglass_tasks.folds import fold, stage_folds
from seaglass_tasks.runs.home import tracking_uri
from seaglass_tasks.runs.run import track
from tests.flows.conftest import newest_artifacts

SCORES = {
    "auc": metrics.roc_auc_score,
    "auprc": metrics.average_precision_score,
    "brier": metrics.brier_score_loss,
    "accuracy": lambda truth, risk: metrics.accuracy_score(truth, risk > 0.5),
}


def scores_of(predictions, prefix, column="prediction"):
    last = predictions.groupby("subject").last()
    truth = last.label == last.output
    return {prefix + name: score(truth, last[column]) for name, score in SCORES.items()}


def test_a_run_holds_the_model_predictions_and_scores(trained, cohort_file):
    run = json.loads((trained / "run.json").read_text())
    assert (run["format"], run["flow"], run["parameters"]["epochs"]) == (1, "train", 5)
    predictions = pd.read_parquet(trained / "predictions.parquet")
    table = pd.read_csv(cohort_file)
    assert (
        predictions[["subject", "time"]].values.tolist()
        == table[["patient", "hour"]].values.tolist()
    )
    last = predictions.assign(truth=table.deteriorated).groupby("subject").last()
    test = last[last.split == "test"]
    accuracy = ((test.prediction > 0.5) == (test.truth == "yes")).mean()
    assert run["metrics"]["test_accuracy"] == pytest.approx(accuracy)
    assert {path.name for path in trained.iterdir()} == {
        "comparison.parquet",
        "figures",
        "model",
        "predictions.parquet",
        "report.html",
        "run.json",
        "tracking.json",
    }


def test_every_score_is_scikit_learns_on_the_saved_predictions(trained, mlflow_client):
    run = json.loads((trained / "run.json").read_text())
    logged = mlflow_client.get_run(run["mlflow_run_id"]).data
    predictions = pd.read_parquet(trained / "predictions.parquet")
    expected = scores_of(predictions.query("split == 'test'"), "test_")
    compared = pd.read_parquet(trained / "comparison.parquet").query("at == ''")
    compared = compared.set_index(["model", "split", "metric"]).value
    for name, score in expected.items():
        found = run["metrics"][name], logged.metrics[name], compared[("model", *name.split("_"))]
        assert found == pytest.approx((score,) * 3)
    for baseline in ("constant", "linear", "boosted"):
        assert logged.metrics[f"test_{baseline}_auc"] == compared[baseline, "test", "auc"]
    for text in logged.tags["mlflow.note.content"], (trained / "report.html").read_text():
        assert "than" in text and "boosted trees" in text


@pytest.mark.parametrize("kept", [True, False], ids=["with its dataset", "from before datasets"])
def test_tracking_again_sends_the_report_and_the_dataset(trained, mlflow_client, tmp_path, kept):
    folder = shutil.copytree(trained, tmp_path / "run")
    record = json.loads((folder / "tracking.json").read_text())
    first = mlflow_client.get_run(record.pop("run_id")).inputs.dataset_inputs
    assert [each.dataset.name for each in first] == ["cohort.csv"]
    assert {"name": "lactate", "type": "double"} in json.loads(first[0].dataset.schema)[
        "mlflow_colspec"
    ]
    for key in ["model_name"] + ["datasets"] * (not kept):
        del record[key]
    (folder / "tracking.json").write_text(json.dumps(record))
    track(UPath(folder))
    run_id = json.loads((folder / "run.json").read_text())["mlflow_run_id"]
    again = mlflow_client.get_run(run_id).inputs.dataset_inputs
    assert [each.dataset for each in again] == [first[0].dataset] * kept
    assert {a.path for a in mlflow_client.list_artifacts(run_id)} == {"figures", "report.html"}


def test_folds_on_workers_equal_those_in_python_and_a_test_table_is_predicted(
    seaglass, cohort_file, train_flags, tmp_path
):
    test = example_cohort(40, seed=1).assign(patient=lambda t: "new-" + t.patient.astype(str))
    test.to_csv(tmp_path / "test.csv", index=False)
    flags = [*train_flags[:-1], 2, "--folds", 2, "--test", tmp_path / "test.csv"]
    outcome = seaglass("train", cohort_file, *flags)
    logged = outcome.run["metrics"]
    tested = pd.read_parquet(outcome.folder / "predictions.parquet").query("split == 'test'")
    assert tested.subject.nunique() == 40 and len(tested) == len(test)
    folds = pd.read_parquet(outcome.folder / "folds.parquet")
    assert folds.groupby("subject").fold.nunique().tolist() == [1] * 120
    expected = scores_of(tested, "test_") | scores_of(folds, "cv_")
    expected["cv_boosted_auc"] = scores_of(folds, "", "boosted")["auc"]
    assert {name: logged[name] for name in expected} == pytest.approx(expected)
    model = train(cohort_file, **COLUMNS.model_dump(), epochs=2, folds=2, test=test)
    assert model.scores == pytest.approx({name: logged[name] for name in model.scores}, abs=1e-4)
    assert "cv_linear_auc" in model.scores and "Over all folds" in model.summary


def test_walk_forward_on_workers_equals_pythons_and_shows_each_period(seaglass, tmp_path):
    days = pd.bdate_range("2020", periods=300)
    table = pd.MultiIndex.from_product([list("abc"), days], names=["stock", "date"]).to_frame()
    table[["x", "y", "w"]] = np.random.default_rng(0).random((len(table), 3))
    table["y"] += table.x
    table.to_csv(data := tmp_path / "stocks.csv", index=False)
    given = {"subject": "stock", "time": "date", "label": "y", "epochs": 2, "weight": "w"}
    given |= {"embargo": "7d", "walk_forward": 2, "trials": 2}
    cuts = "2020-07-01", "2020-09-01"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    outcome = seaglass("train", data, *flags, "--split-at", *cuts)
    logged, model = outcome.run["metrics"], train(data, **given, split_at=cuts)
    assert model.scores == pytest.approx({name: logged[name] for name in model.scores}, abs=1e-4)
    folds = pd.read_parquet(outcome.folder / "folds.parquet")
    assert len(folds) == (table.date >= cuts[1]).sum()
    for column in ("prediction", "last_value", "autoregressive"):
        name = f"walk_forward_{column}_rmse".replace("prediction_", "")
        expected = metrics.root_mean_squared_error(folds.label, folds[column])
        assert logged[name] == pytest.approx(expected)
    page = (outcome.folder / "report.html").read_text()
    for _, times in folds.groupby("fold").time:
        assert f"{times.min():%F} to {times.max():%F}" in page
    assert folds.fold.max() == 2 and "an autoregression" in page


def test_python_gives_the_flows_weights_and_scores(trained, cohort_file):
    model = train(pd.read_csv(cohort_file), **COLUMNS.model_dump(), epochs=5)
    saved = Model.load(trained / "model").network.state_dict()
    torch.testing.assert_close(model.network.state_dict(), saved)
    assert model.scores.items() <= json.loads((trained / "run.json").read_text())["metrics"].items()


def test_mlflow_and_prefect_point_at_each_other(trained, mlflow_client, prefect_client):
    run = json.loads((trained / "run.json").read_text())
    logged = mlflow_client.get_run(run["mlflow_run_id"])
    assert logged.info.status == "FINISHED"
    assert logged.data.params["label"] == "deteriorated"
    assert logged.data.metrics["test_auc"] == pytest.approx(run["metrics"]["test_auc"])
    curve = mlflow_client.get_metric_history(run["mlflow_run_id"], "validation_loss")
    assert {point.step for point in curve} >= set(range(5))
    assert run["prefect_flow_run_id"] in logged.data.tags["mlflow.note.content"]
    assert prefect_client.read_flow_run(run["prefect_flow_run_id"]).state.is_completed()
    assert any(run["mlflow_run_id"] in str(a.data) for a in newest_artifacts(prefect_client))


def test_the_mlflow_model_predicts_from_a_raw_table(trained, cohort_file):
    run = json.loads((trained / "run.json").read_text())
    mlflow.set_tracking_uri(tracking_uri())
    model = mlflow.pyfunc.load_model(f"runs:/{run['mlflow_run_id']}/model")
    raw = pd.read_csv(cohort_file).drop(columns="deteriorated").sample(frac=1, random_state=0)
    saved = pd.read_parquet(trained / "predictions.parquet").drop(columns=["split", "label"])
    pd.testing.assert_frame_equal(model.predict(raw), saved)
    fahrenheit = raw.assign(temperature=raw.temperature * 1.8 + 32)
    with pytest.raises(ValueError, match="'temperature' is far"):
        model.predict(fahrenheit)
    assert len(model.predict(fahrenheit, params={"allow_drift": True})) == len(saved)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda t: t.rename(columns={"hour": "huor"}), "huor"),
        (lambda t: t.assign(deteriorated="no"), "only one class"),
        (lambda t: t.assign(lactate=t.lactate.astype(object).mask(t.index == 3, "high")), "'high'"),
        (lambda t: t.assign(note=[f"visit {row}" for row in t.index]), "Name it in --ignore"),
    ],
)
def test_bad_input_gets_one_message(seaglass, cohort_file, train_flags, tmp_path, spoil, named):
    spoil(pd.read_csv(cohort_file)).to_csv(tmp_path / "bad.csv", index=False)
    outcome = seaglass("train", tmp_path / "bad.csv", *train_flags, "--out", tmp_path / "out")
    assert outcome.status == 2
    assert named in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_train_and_study_refuse_to_test_on_the_training_subjects(
    seaglass, cohort_file, train_flags, dataset, tmp_path
):
    example_cohort(30, seed=1).to_csv(tmp_path / "public.csv", index=False)
    study = ["study", "--public", tmp_path / "public.csv", "--grid", "small", "--dataset", dataset]
    for flow in ["train"], study:
        flags = [*train_flags, "--test", cohort_file, "--out", tmp_path / "out"]
        outcome = seaglass(flow[0], cohort_file, *flow[1:], *flags)
        assert outcome.status == 2 and "subjects with DATA" in outcome.err
        assert not (tmp_path / "out").exists()


def test_mlflow_shows_the_epoch_that_early_stopping_kept(
    seaglass, train_flags, tmp_path, mlflow_client
):
    table = example_cohort(100).assign(deteriorated=lambda t: t.patient % 2)  # soon overfitted
    table.to_csv(tmp_path / "noise.csv", index=False)
    flags = [*train_flags[:-2], "--epochs", 20, "--learning-rate", 0.05]
    run_id = seaglass("train", tmp_path / "noise.csv", *flags).run["mlflow_run_id"]
    shown = mlflow_client.get_run(run_id).data.metrics
    curve = mlflow_client.get_metric_history(run_id, "validation_loss")
    best = min(curve, key=lambda point: (point.value, point.step))
    assert best.step < max(point.step for point in curve) - 1
    assert (shown["validation_loss"], shown["kept_epoch"]) == (best.value, best.step)


def test_trials_are_nested_runs_and_the_best_is_kept(
    seaglass, cohort_file, train_flags, mlflow_client
):
    outcome = seaglass("train", cohort_file, *train_flags, "--trials", 5, "--hidden", 8)
    parent = mlflow_client.get_run(outcome.run["mlflow_run_id"])
    query = f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    trials = [run.data for run in mlflow_client.search_runs([parent.info.experiment_id], query)]
    assert len({trial.params["learning_rate"] for trial in trials}) == 5
    assert {trial.params["hidden"] for trial in trials} == {"8"}
    best = min(trials, key=lambda trial: trial.metrics["validation_loss"])
    assert outcome.run["metrics"]["validation_auc"] == pytest.approx(best.metrics["validation_auc"])
    in_python = train(cohort_file, **COLUMNS.model_dump(), epochs=5, trials=5, hidden=8)
    assert str(in_python.design.learning_rate) == best.params["learning_rate"]


def test_a_retry_runs_only_the_unfinished_folds(cohort_file, tmp_path):
    settings = Supervised(**COLUMNS.model_dump(), epochs=1, folds=3)
    problem = Problem.read(cohort_file, settings)
    staged = UPath(tmp_path), problem, fold_parts(problem, settings), settings, 0
    first, *others = stage_folds.fn(*staged)
    fold.fn(**first)
    assert stage_folds.fn(*staged) == others and len(others) == 2
