"""What MLflow gets, whatever state a user has left it in."""

import shutil
from pathlib import Path

import mlflow
import pytest
from upath import UPath

from seaglass_tasks.runs.run import track
from seaglass_tasks.runs.tracking import Record, Tracker


def test_names_that_differ_only_in_signs_stay_apart(mlflow_client, tmp_path):
    record = Record(name="signs")
    record.add_metrics({"CD4+": 1, "CD4%": 2, "CD4#": 3, "CD4_": 4, "dose (mg)": 5})
    assert Tracker().finish(record, UPath(tmp_path))
    metrics = mlflow_client.get_run(record.run_id).data.metrics
    assert sorted(metrics.values()) == [1, 2, 3, 4, 5]
    assert (metrics["CD4_"], metrics["dose _mg_"]) == (4, 5)


def test_a_deleted_experiment_is_named(
    seaglass, trained, cohort_file, mlflow_client, monkeypatch, tmp_path
):
    mlflow_client.delete_experiment(mlflow_client.create_experiment("gone"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "gone")
    outcome = seaglass("predict", cohort_file, "--model", trained, "--out", tmp_path / "out")
    assert (outcome.status, "'gone' was deleted" in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def scripts_own_experiment(trained, mlflow_client, monkeypatch, tmp_path):
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)  # to undo it
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "")
    theirs = mlflow_client.create_experiment("theirs", (tmp_path / "artifacts").as_uri())
    mlflow.set_experiment(experiment_id=theirs)


@pytest.mark.usefixtures("scripts_own_experiment")
def test_the_model_alone_is_logged_beside_a_scripts_own_experiment(
    trained, mlflow_client, monkeypatch, tmp_path
):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "model" / "best.pt").write_text("mine")
    record = Record(name="copy", model_name="beside-theirs")
    (folder / "tracking.json").write_text(record.model_dump_json())
    track(UPath(folder))
    logged = Path(
        mlflow.artifacts.download_artifacts("models:/beside-theirs/1", dst_path=tmp_path / "back")
    )
    assert {path.name for path in (logged / "data" / "model").iterdir()} == {
        "model.json",
        "weights.safetensors",
    }
