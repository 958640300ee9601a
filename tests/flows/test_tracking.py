"""What MLflow gets, whatever state a user has left it in."""

import shutil
from pathlib import Path

import mlflow
import pytest
from prefect.client.schemas.filters import LogFilter
from upath import UPath

from seaglass_flows.flow import flow
from seaglass_flows.services import prefect_client as connected
from seaglass_tasks.runs import progress
from seaglass_tasks.runs.prefect_page import present_flow_run
from seaglass_tasks.runs.run import track
from seaglass_tasks.runs.tracking import Record, Tracker
from tests.flows.conftest import newest_artifacts
from tests.flows.mishaps import wait_for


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


def test_a_repeated_run_leads_where_the_first_did(
    seaglass, trained, cohort_file, train_flags, prefect_client
):
    run = seaglass("train", cohort_file, *train_flags, "--out", trained).run
    summary = newest_artifacts(prefect_client)[0]
    assert str(summary.flow_run_id) != run["prefect_flow_run_id"]
    first = summary.data.partition(" · ")[0]
    assert first.startswith("[Open the report]") and run["mlflow_run_id"] in first
    assert "Model: `models:/deteriorated-gru/" in summary.data


def test_another_store_gets_no_link_to_a_folder_that_nothing_serves(tmp_path, monkeypatch):
    tracker, record = Tracker(), Record(name="explained", run_id="1")
    (tmp_path / "report.html").touch()
    assert tracker.links(record, tmp_path, ".")["Open the report"] == "./folders/1/report.html"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    assert not tracker.links(record, tmp_path, ".")


def test_progress_reaches_the_log_which_the_page_refreshes(prefect_client, monkeypatch):
    @flow
    def counting():
        with progress.progress("Counting", 3) as advance:
            advance()
        return present_flow_run().id

    monkeypatch.setattr(progress, "UPDATE_SECONDS", -1)
    with connected(10):
        ours = LogFilter(flow_run_id={"any_": [counting()]})
    wait_for(lambda: "Counting: 1 of at most 3" in str(prefect_client.read_logs(ours)), 20)
