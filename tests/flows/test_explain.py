import itertools
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from seaglass import Model
from seaglass.attribution.table import explainer
from seaglass.data.partitions import InMemory
from seaglass.errors import Withheld
from seaglass.settings import ReadOptions
from seaglass_tasks.explain import prepare
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.predict import predict_table
from seaglass_tasks.settings.explain import ExplainSettings
from tests.flows import own_model

OWN = f"{Path(own_model.__file__)}:load"


def tables(folder):
    return (pd.read_parquet(folder / f"{name}.parquet") for name in ("attributions", "steps"))


def enumerate_step(model, rows):
    """The last row's Shapley values, through the network's plain forward."""
    schema = model.schema
    encoded = schema.encode(schema.read(rows, ReadOptions()))
    x, time = encoded.x, torch.from_numpy(encoded.time)[None]
    reference = schema.encode_reference({f.name: f.typical("mean") for f in schema.features})
    names = [feature.name for feature in schema.features]

    def value(present):
        last = np.where(np.isin(schema.sources, present), x[-1], reference)
        with torch.no_grad():
            return (
                model.network(torch.tensor(np.vstack([x[:-1], last])[None]), time)
                .sigmoid()[0, -1, 0]
                .item()
            )

    n = len(names)
    v = {frozenset(s): value(s) for k in range(n + 1) for s in itertools.combinations(names, k)}
    return {
        name: sum((v[s | {name}] - v[s]) / n / math.comb(n - 1, len(s)) for s in v if name not in s)
        for name in names
    }


def test_every_step_is_explained_in_the_users_terms(
    seaglass, trained, cohort_file, mlflow_client, monkeypatch, tmp_path
):
    table = pd.read_csv(cohort_file)
    table[::-1].to_csv(newest_first := tmp_path / "reversed.csv", index=False)
    monkeypatch.setattr(explainer, "PART_ROWS", 300)
    outcome = seaglass("explain", newest_first, "--model", trained)
    attributions, steps = tables(outcome.folder)
    assert len(list((outcome.folder / "attributions.parquet").iterdir())) > 3
    assert len(attributions) == 7 * len(table)

    exact = enumerate_step(Model.load(trained / "model"), table.query("patient == 5").head(4))
    found = attributions.query("subject == 5 and step == 3").set_index("feature")
    assert found.shap.to_dict() == pytest.approx(exact, abs=1e-5)
    predictions = pd.read_parquet(trained / "predictions.parquet").prediction
    np.testing.assert_allclose(steps.prediction, predictions, atol=1e-5)

    glucose = attributions.query("feature == 'glucose'")
    np.testing.assert_allclose(glucose.value, table.groupby("patient").glucose.ffill())
    assert ((glucose.status == "measured") == table.glucose.notna().to_numpy()).all()
    assert ((glucose.status == "never measured") == glucose.value.isna()).all()
    assert attributions.query("feature == 'ward'").level.tolist() == table.ward.tolist()

    logged = mlflow_client.get_run(outcome.run["mlflow_run_id"]).data
    drivers = pd.read_parquet(outcome.folder / "drivers.parquet")
    by_feature = drivers.groupby(["subject", "feature"]).shap.sum().unstack(fill_value=0)
    sizes = by_feature.abs().mean().add_prefix("mean_abs_shap/")
    assert logged.metrics["mean_prediction"] == pytest.approx(predictions.mean(), abs=1e-5)
    assert logged.metrics["empty_share/glucose"] == pytest.approx(table.glucose.isna().mean())
    ranked = {name: size for name, size in logged.metrics.items() if "shap" in name}
    assert ranked == pytest.approx(sizes.to_dict())
    last = steps.groupby("subject").last()
    np.testing.assert_allclose(last.base + by_feature.sum(axis=1), last.prediction, atol=1e-5)
    assert (
        logged.tags["model.run_id"]
        == json.loads((trained / "run.json").read_text())["mlflow_run_id"]
    )
    assert [a.path for a in mlflow_client.list_artifacts(outcome.run["mlflow_run_id"])] == [
        "figures"
    ]
    assert (outcome.folder / "report.html").stat().st_size > 10_000


def test_values_depend_on_neither_workers_nor_parts(seaglass, trained, cohort_file, monkeypatch):
    command = ["explain", cohort_file, "--model", trained, "--budget", 40, "--step", 2]
    one_worker, _ = tables(seaglass(*command, "--cluster", "local").folder)
    monkeypatch.setattr(explainer, "PART_ROWS", 400)
    two_workers, _ = tables(seaglass(*command).folder)
    assert one_worker.standard_error.max() > 0
    pd.testing.assert_frame_equal(one_worker, two_workers, atol=1e-6)


def test_a_time_chooses_the_prediction_in_every_table(seaglass, trained, cohort_file, tmp_path):
    table = pd.read_csv(cohort_file).query("patient <= 12 and (patient > 1 or hour > 9)")
    table.to_csv(late := tmp_path / "late.csv", index=False)
    folder = seaglass("explain", late, "--model", trained, "--at", 9).folder
    notebook = Model.load(trained).explain(table, at=9)
    for name in ("attributions", "steps", "drivers", "predictions"):
        written = pd.read_parquet(folder / f"{name}.parquet")
        assert written.groupby("subject").time.max().to_dict() == dict.fromkeys(range(2, 13), 8)
        if name != "predictions":
            pd.testing.assert_frame_equal(written, getattr(notebook, name), atol=1e-5)
    page = (folder / "report.html").read_text()
    assert "1 of 12 subjects" in page and "--at=9" in page and "late.csv" in page

    folder = seaglass("explain", late, "--model", trained, "--since", 6, "--at", 9).folder
    assert set(pd.read_parquet(folder / "drivers.parquet").time) == {8}


def test_a_users_own_model_and_preprocessing(seaglass, cohort_file, mlflow_client):
    table = pd.read_csv(cohort_file)
    rows = table.query("patient == 3")
    with torch.no_grad():
        x = torch.tensor(own_model.preprocess(rows), dtype=torch.float32)
        theirs = own_model.load().module(x[None])[0].sigmoid()[0]
    outcome = seaglass("explain", cohort_file, "--model", OWN, "--subjects", 3)
    assert not mlflow_client.get_run(outcome.run["mlflow_run_id"]).data.metrics  # of one subject
    assert not mlflow_client.list_artifacts(outcome.run["mlflow_run_id"])
    attributions, steps = tables(outcome.folder)
    np.testing.assert_allclose(steps.prediction, theirs, atol=1e-6)
    assert set(attributions.feature) == set(own_model.SIGNALS)
    np.testing.assert_allclose(
        attributions.query("feature == 'glucose'").value, rows.glucose.ffill()
    )
    predicted = pd.read_parquet(
        seaglass("predict", cohort_file, "--model", OWN).folder / "predictions.parquet"
    )
    np.testing.assert_allclose(predicted.query("subject == 3").prediction, theirs, atol=1e-6)


def test_a_callable_gives_what_it_gives_in_a_notebook(seaglass, cohort_file):
    outcome = seaglass("explain", cohort_file, "--model", f"{OWN}_callable", "--players", "cells")
    notebook = own_model.load_callable().explain(pd.read_csv(cohort_file), "cells")
    for written, expected in zip(tables(outcome.folder), notebook, strict=True):
        pd.testing.assert_frame_equal(written, expected)


def test_drift_is_refused_or_logged(seaglass, trained, cohort_file, mlflow_client, tmp_path):
    table = pd.read_csv(cohort_file).eval("temperature = temperature * 1.8 + 32")
    table.to_csv(moved := tmp_path / "moved.csv", index=False)
    for flow in ("predict", "explain"):
        outcome = seaglass(flow, moved, "--model", trained, "--out", tmp_path / "out")
        assert outcome.status == 2 and not (tmp_path / "out").exists()
        assert "'temperature'" in outcome.err and "--allow-drift" in outcome.err

    def predicted(data, model, *flags):
        outcome = seaglass("predict", data, "--model", model, *flags)
        assert len(pd.read_parquet(outcome.folder / "drift.parquet")) == 7
        return outcome.folder, mlflow_client.get_run(outcome.run["mlflow_run_id"]).data

    folder, logged = predicted(moved, trained, "--allow-drift")
    mean = pd.read_parquet(folder / "predictions.parquet").prediction.mean()
    assert logged.metrics["mean_prediction"] == pytest.approx(mean)
    assert logged.metrics["max_shift"] == logged.metrics["shift/temperature"] > 100
    assert abs(logged.metrics["shift/heart_rate"]) < 0.2

    table.query("patient < 5").to_csv(few := tmp_path / "few.csv", index=False)
    assert not predicted(few, trained, "--allow-drift")[1].metrics

    replace(Model.load(trained), private=True).save(private := tmp_path / "private")
    logged = predicted(moved, private, "--allow-drift")[1]
    assert not logged.metrics and "temperature" not in str(logged.tags)
    settings = ExplainSettings(data=str(moved), model=str(private))
    for task in (predict_table, prepare):
        with found_model(settings) as found, pytest.raises(Withheld) as refusal:
            task.fn(found, InMemory(found.model.long_table(moved, settings)), settings)
        assert "temperature" in refusal.value.detail and "temperature" not in str(refusal.value)


def test_predict_takes_a_registry_alias(seaglass, trained, cohort_file, mlflow_client):
    run_id = json.loads((trained / "run.json").read_text())["mlflow_run_id"]
    (version,) = mlflow_client.search_model_versions(f"run_id = '{run_id}'")
    mlflow_client.set_registered_model_alias(version.name, "champion", version.version)
    outcome = seaglass("predict", cohort_file, "--model", f"models:/{version.name}@champion")
    pd.testing.assert_frame_equal(
        pd.read_parquet(outcome.folder / "predictions.parquet"),
        pd.read_parquet(trained / "predictions.parquet").drop(columns=["split", "label"]),
    )
    assert mlflow_client.get_run(outcome.run["mlflow_run_id"]).data.tags["model.run_id"] == run_id


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--subjects", "nobody"], "no subject 'nobody'"),
        (["--step", "99"], "no step 99"),
        (["--at", "noon"], "--at is 'noon'"),
        (["--group", "vitals=pulse"], "pulse"),
        (["--cluster", "absent"], "no cluster profile"),
        (["--out", "s3://key:secret@bucket/run"], "credentials in the environment"),
    ],
)
def test_a_bad_request_is_refused_before_the_work(
    seaglass, trained, cohort_file, tmp_path, flags, named
):
    out = [] if "--out" in flags else ["--out", tmp_path / "out"]
    outcome = seaglass("explain", cohort_file, "--model", trained, *flags, *out)
    assert (outcome.status, named in outcome.err) == (2, True), outcome.err
    assert "secret@" not in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("model", ["nowhere", "models:/nothing@champion", "absent.py:load"])
def test_a_model_that_is_not_there_is_named(seaglass, cohort_file, model):
    outcome = seaglass("predict", cohort_file, "--model", model)
    assert (outcome.status, model in outcome.err) == (2, True), outcome.err
