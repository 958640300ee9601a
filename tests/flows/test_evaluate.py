"""The evaluate flow: any model on any labelled table."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from seaglass import Model
from seaglass.data.example import example_cohort
from tests.flows.conftest import newest_artifacts


@pytest.fixture
def other_site(tmp_path):
    table = example_cohort(60, seed=3)
    table.assign(site=table.patient.mod(2).map({0: "north", 1: "south"})).to_csv(
        path := tmp_path / "other.csv", index=False
    )
    return path


def test_scores_are_scikit_learns_on_the_saved_predictions(
    seaglass, trained, other_site, mlflow_client
):
    outcome = seaglass("evaluate", other_site, "--model", trained, "--by", "site", "--at", 5)
    saved = pd.read_parquet(outcome.folder / "predictions.parquet")
    pd.testing.assert_frame_equal(saved.iloc[:, :5], Model.load(trained).predict(other_site))
    last = saved.groupby("subject").last()
    given = pd.read_csv(other_site).groupby("patient").last()
    assert last.label.tolist() == given.deteriorated.tolist()
    truth, logged = last.label == last.output, mlflow_client.get_run(outcome.run["mlflow_run_id"])
    for name, score in [
        ("auc", roc_auc_score),
        ("auprc", average_precision_score),
        ("brier", brier_score_loss),
    ]:
        assert logged.data.metrics[f"test_{name}"] == pytest.approx(score(truth, last.prediction))

    aucs = pd.read_parquet(outcome.folder / "comparison.parquet").query(
        "model == 'model' and metric == 'auc'"
    )
    north, early = last.index % 2 == 0, saved.query("time <= 5").groupby("subject").last()
    assert aucs.query("group == 'north'").value.item() == pytest.approx(
        roc_auc_score(truth[north], last.prediction[north])
    )
    assert aucs.query("at == '5'").value.item() == pytest.approx(
        roc_auc_score(truth, early.prediction)
    )
    assert "north" in (outcome.folder / "report.html").read_text()
    assert [each.dataset.name for each in logged.inputs.dataset_inputs] == ["other.csv"]


def test_with_a_private_model_the_servers_get_nothing_of_the_table(
    seaglass, trained, other_site, tmp_path, mlflow_client, prefect_client
):
    replace(Model.load(trained), private=True).save(tmp_path / "private")
    outcome = seaglass("evaluate", other_site, "--model", tmp_path / "private", "--by", "site")
    assert "north" in (outcome.folder / "report.html").read_text()
    logged = mlflow_client.get_run(outcome.run["mlflow_run_id"])
    assert not logged.data.metrics and not logged.inputs.dataset_inputs
    assert not mlflow_client.list_artifacts(logged.info.run_id)
    flow_run = outcome.run["prefect_flow_run_id"]
    artifacts = [a for a in newest_artifacts(prefect_client) if str(a.flow_run_id) == flow_run]
    assert {artifact.type for artifact in artifacts} == {"markdown"}
    sent = json.dumps([logged.data.tags, [artifact.data for artifact in artifacts]])
    assert "north" not in sent and "AUC" not in sent


def test_a_table_without_the_label_gets_one_message(seaglass, trained, other_site, tmp_path):
    pd.read_csv(other_site).drop(columns="deteriorated").to_csv(other_site, index=False)
    outcome = seaglass("evaluate", other_site, "--model", trained, "--out", tmp_path / "out")
    assert (outcome.status, "deteriorated" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()
