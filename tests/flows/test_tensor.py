import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import trials
from seaglass.tensor.forecasting.model import TensorModel
from seaglass_flows.cli import run_command

GRID = ["--ranks", "1", "--ridges", "0.02", "--smoothnesses", "1"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    for name, table in zip(["panel", "index", "sectors"], example_market(), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def command(files, out, **replaced):
    inputs = {"target": files / "index.csv", "graph": files / "sectors.csv", "out": out} | replaced
    flags = [f"--{name}={value}" for name, value in inputs.items()]
    columns = ["--time", "date", "--entity", "ticker", "--target-column", "close", "--log-returns"]
    return ["tensor", str(files / "panel.csv"), *columns, *flags, *GRID, "--walk-forward", "2"]


@pytest.fixture(scope="module")
def folder(services, files):
    assert run_command(command(files, files / "run")) == 0
    return files / "run"


def test_a_run_compares_every_model_with_the_naive_ones(folder, mlflow_client):
    run = json.loads((folder / "run.json").read_text())
    comparison = pd.read_parquet(folder / "comparison.parquet")
    models = {
        *trials.models(has_graph=True),
        "training mean",
        "last value",
        "autoregression",
        "always up",
    }
    assert set(comparison.model) == models
    test = pd.read_parquet(folder / "predictions.parquet").query("split == 'test'")
    r2 = 1 - np.mean((test.actual - test.prediction) ** 2) / test.actual.var(ddof=0)
    assert run["metrics"]["test_r2"] == pytest.approx(r2)
    assert r2 > 0.2
    assert "clearly lower error than the" in (folder / "report.html").read_text()
    experiment = mlflow_client.get_run(run["mlflow_run_id"]).info.experiment_id
    nested = f"tags.mlflow.parentRunId = '{run['mlflow_run_id']}'"
    names = {child.info.run_name for child in mlflow_client.search_runs([experiment], nested)}
    assert names >= models | {"search GRTR, rank 1, trial 1"}


def test_predict_and_explain_take_the_saved_model(seaglass, folder, files, tmp_path):
    latest = tmp_path / "latest.csv"
    pd.read_csv(files / "panel.csv").tail(12 * 10).to_csv(latest, index=False)
    predicted = seaglass("predict", latest, "--model", folder).folder
    predictions = pd.read_parquet(predicted / "predictions.parquet")
    during = pd.read_parquet(folder / "predictions.parquet").tail(5).reset_index(drop=True)
    pd.testing.assert_frame_equal(predictions, during[predictions.columns])
    assert np.isnan(during.actual.iloc[-1])  # tomorrow

    explained = seaglass("explain", latest, "--model", folder).folder
    attributions = pd.read_parquet(explained / "attributions.parquet")
    steps = pd.read_parquet(explained / "steps.parquet")
    sums = attributions.groupby("subject").shap.sum()
    np.testing.assert_allclose(sums.to_numpy() + steps.base, predictions.prediction)
    leader = attributions.shap.abs().groupby(attributions.feature).mean().idxmax()
    assert leader in {f"S{energy:03}: close" for energy in range(0, 12, 3)}
    assert leader in (explained / "report.html").read_text()
    for run in (predicted, explained):
        assert list(pd.read_parquet(run / "drift.parquet").column) == ["close", "volume"]


def test_evaluate_gives_the_runs_own_score_on_its_last_days(seaglass, folder, files, tmp_path):
    panel, index = (pd.read_csv(files / f"{name}.csv") for name in ("panel", "index"))
    labelled = panel.merge(index.rename(columns={"close": "index"})).tail(12 * 26)
    labelled.to_csv(file := tmp_path / "labelled.csv", index=False)
    outcome = seaglass("evaluate", file, "--model", folder, "--label", "index")
    during = pd.read_parquet(folder / "predictions.parquet").dropna().tail(20)
    rmse = np.sqrt(np.mean((during.actual - during.prediction) ** 2))
    assert outcome.run["metrics"]["test_rmse"] == pytest.approx(rmse)
    assert "20 subjects" in (outcome.folder / "report.html").read_text()


def test_prices_with_a_hole_are_judged_against_their_last_value(seaglass, tmp_path, mlflow_client):
    panel, _, _ = example_market(400, 4)
    panel = panel[~panel.date.between("2020-04-01", "2020-05-30")]
    panel.to_csv(tmp_path / "panel.csv", index=False)
    prices = panel.groupby("date").close.mean()
    prices.to_csv(tmp_path / "index.csv")
    columns = ["--time", "date", "--entity", "ticker", "--target-column", "close"]
    outcome = seaglass(
        "tensor", tmp_path / "panel.csv", "--target", tmp_path / "index.csv", *columns, *GRID
    )
    predictions = pd.read_parquet(outcome.folder / "predictions.parquet").set_index("subject")
    assert predictions["2020-04-01":"2020-06-04"].empty and np.isnan(
        predictions.actual["2020-03-31"]
    )
    test = predictions.assign(last=prices).query("split == 'test'")
    naive = np.mean((test.actual - test["last"]) ** 2)
    shown = mlflow_client.get_run(outcome.run["mlflow_run_id"]).data.metrics
    assert shown["last_value_mse"] == pytest.approx(naive)
    assert shown["test_skill"] == pytest.approx(1 - shown["test_mse"] / naive)
    assert shown["test_accuracy"] < 0.7
    page = (outcome.folder / "report.html").read_text()
    assert "No model beats" in page and "from 2020-03-31 to 2020-06-01" in page
    again = TensorModel.load(outcome.folder / "model").predict(panel)
    np.testing.assert_allclose(again.prediction, predictions.prediction)


def test_each_stock_is_forecast_days_ahead_from_a_column_of_the_panel(seaglass, files):
    panel = files / "panel.csv"
    columns = ["--time", "date", "--entity", "ticker", "--target-column", "close", "--log-returns"]
    cuts = ["--split-at", "2020-08-03", "2020-12-01", "--embargo", "7d"]
    folder = seaglass(
        "tensor", panel, *columns, "--per-entity", "--ahead", "3", *cuts, *GRID
    ).folder
    during = pd.read_parquet(folder / "predictions.parquet")
    assert str(during.query("split == 'test'").time.min().date()) == "2020-12-01"
    assert "No model beats" in (folder / "report.html").read_text()
    predicted, explained, scored = (
        seaglass(verb, panel, "--model", folder) for verb in ("predict", "explain", "evaluate")
    )
    predictions = pd.read_parquet(predicted.folder / "predictions.parquet")
    pd.testing.assert_frame_equal(predictions, during[predictions.columns])
    steps = pd.read_parquet(explained.folder / "steps.parquet")
    np.testing.assert_allclose(steps.prediction, during.groupby("subject").prediction.last())
    rmse = np.sqrt(np.mean((during.actual - during.prediction) ** 2))
    assert scored.run["metrics"]["test_rmse"] == pytest.approx(rmse)


def test_the_flow_loads_no_torch():
    code = "import sys, seaglass_flows.cli, seaglass_flows.tensor, seaglass.report.tensor; "
    subprocess.run([sys.executable, "-c", code + "sys.exit('torch' in sys.modules)"], check=True)


def test_a_graph_of_other_names_gets_one_message(seaglass, files, tmp_path):
    (tmp_path / "graph.csv").write_text("ticker,sector\nX,one\nY,one\n")
    outcome = seaglass(*command(files, tmp_path / "out", graph=tmp_path / "graph.csv"))
    assert outcome.status == 2
    assert "shares no names" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_synthetic_protocol_runs_as_a_flow(seaglass):
    folder = seaglass("tensor-synthetic", "--seeds", "1", "--sweeps", "10", *GRID).folder
    errors = pd.read_parquet(folder / "comparison.parquet").query("metric == 'weight_mse'")
    assert errors.set_index("model").value.idxmin() == "GRTR"
    assert "error of the weights" in (folder / "report.html").read_text()
