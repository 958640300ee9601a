import json
import re
import subprocess
import sys
from uuid import uuid4

import pandas as pd
import pytest
from prefect.context import FlowRunContext

from seaglass import InputError, Model
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import example_cohort
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.dp_sgd import descent
from seaglass_tasks.private.ledger import open_ledger
from seaglass_tasks.runs.home import work_root

SCHEMA = """
label: {per: subject, classes: [no, yes]}
numbers: {lactate: [1, 4], blood_pressure: [65, 105]}
categories: {ward: [medical, surgical, cardiac]}
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    example_cohort(1500).to_parquet(folder / "data.parquet")
    example_cohort(200, seed=1).to_csv(folder / "test.csv", index=False)
    (folder / "copy.parquet").write_bytes((folder / "data.parquet").read_bytes())
    (folder / "schema.yaml").write_text(SCHEMA)
    return folder


@pytest.fixture
def command(files, dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    roles = ["--subject", "patient", "--time", "hour", "--label", "deteriorated"]
    return ["dp-sgd", "data.parquet", *roles, "--dataset", dataset, "--out", tmp_path / "out"]


QUICK = ["--epsilon", 4, "--schema", "schema.yaml", "--epochs", 2, "--batch-size", 200]


def charges(dataset):
    return [m.kind for run in Ledger().account(dataset).runs.values() for m in run]


def test_a_run_learns_charges_and_states_its_epsilon(seaglass, command, dataset, mlflow_client):
    # An outcome so plain that the noise, which has no seed, cannot hide it.
    for name, subjects, seed in [("plain.csv", 1500, 0), ("plain_test.csv", 200, 1)]:
        table = example_cohort(subjects, seed)
        table.assign(deteriorated=table.ward == "cardiac").to_csv(name, index=False)
    flags = ["--epsilon", 8, "--test", "plain_test.csv", "--epochs", 10]
    outcome = seaglass("dp-sgd", "plain.csv", *command[2:], *flags)
    folder, metrics = outcome.folder, outcome.run["metrics"]
    assert 7.9 < metrics["epsilon"] <= 8 and metrics["delta"] == 1e-5
    assert metrics["test_auc"] > 0.9
    assert Model.load(folder / "model").private
    assert not (folder / "predictions.parquet").exists()

    stated = json.loads((folder / "privacy.json").read_text())
    assert (stated["unit"], stated["epsilon"]) == ("patient", metrics["epsilon"])
    charged = Ledger().account(dataset).runs[stated["ledger"]["run"]]
    assert [m.model_dump() for m in charged] == stated["mechanisms"]
    assert "Verified" in seaglass("budget", "verify", folder).out

    run_id = outcome.run["mlflow_run_id"]
    curve = {m.step: m.value for m in mlflow_client.get_metric_history(run_id, "epsilon")}
    spent = [curve[step] for step in range(22)]
    assert spent == sorted(set(spent)) and spent[-1] == metrics["epsilon"]
    logged = {artifact.path for artifact in mlflow_client.list_artifacts(run_id)}
    assert {"privacy.json", "privacy.md", "report.html"} <= logged
    page = (folder / "report.html").read_text()
    assert f"AUC is {metrics['test_auc']:.3f}" in page and "Net benefit" in page
    for text in page, (folder / "privacy.md").read_text().replace("\\", ""):
        assert dataset in text and stated["date"] in text and "deteriorated-dp-sgd-gru" in text
        assert f"{stated['size']:,} units, a noisy count" in text

    assert mlflow_client.get_run(run_id).data.metrics["dataset_epsilon"] == 8
    (version,) = mlflow_client.search_model_versions(f"run_id = '{run_id}'")
    assert float(version.tags["epsilon"]) == pytest.approx(metrics["epsilon"], abs=1e-4)
    assert (version.tags["dataset"], version.tags["dataset_epsilon"]) == (dataset, "8")
    page = mlflow_client.get_run(re.search(r"runs/(\w+)", version.description)[1])
    assert page.info.run_name == dataset and run_id in page.data.tags["mlflow.note.content"]


def test_a_cancelled_run_shows_what_the_ledger_holds(
    seaglass, command, dataset, mlflow_client, monkeypatch
):
    def cancel(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(descent, "normal", cancel)
    respelt = [f"{dataset.upper()} " if word == dataset else word for word in command]
    assert seaglass(*respelt, *QUICK).status == 130
    experiment = mlflow_client.get_experiment_by_name("seaglass").experiment_id
    (run,) = mlflow_client.search_runs([experiment], f"params.dataset = '{dataset}'")
    shown = [run.data.metrics[name] for name in ("epsilon", "charged_epsilon", "dataset_epsilon")]
    assert shown == [Ledger().account(dataset).spent.epsilon] * 3 == [4] * 3
    assert run.info.status == "KILLED"


def test_a_schema_alone_gives_noisy_scores_and_diagnostics_apart(seaglass, command, dataset):
    outcome = seaglass(*command, *QUICK, "--architecture", "lstm", "--size", 1000, "--diagnostics")
    assert charges(dataset) == ["noisy-size", "gaussian", "sampled-gaussian", *["gaussian"] * 2]
    assert 3.9 < outcome.run["metrics"]["epsilon"] <= 4
    stated = json.loads((outcome.folder / "privacy.json").read_text())
    assert stated["size"] == 1000 and stated["mechanisms"][2]["rate"] == 200 / 900
    kept = work_root() / f"diagnostics-{stated['ledger']['run']}" / "NOT-PRIVATE.json"
    exact = json.loads(kept.read_text())
    assert exact["training"]["units"] + exact["held_out"]["units"] == 1500
    noisy = outcome.run["metrics"]["test_accuracy"]
    assert 0 < abs(noisy - exact["held_out"]["accuracy"]) < 0.1
    page = (outcome.folder / "report.html").read_text()
    assert f"{outcome.run['metrics']['test_brier']:.3f} [" in page
    assert "1,000 units, as declared" in page


def test_windows_with_a_larger_unit_and_public_rows(seaglass, dataset, tmp_path):
    for name, seed in [("data", 0), ("public", 1)]:
        windows = label_windows(example_bars(8000, seed))
        windows.assign(day=pd.factorize(windows.window)[0] // 3).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    outcome = seaglass(
        *["dp-sgd", tmp_path / "data.parquet", "--public", tmp_path / "public.parquet"],
        *["--subject", "window", "--time", "step", "--label", "pattern", "--unit", "day"],
        *["--architecture", "gaf-cnn", "--dataset", dataset, "--epsilon", 50, "--epochs", 2],
    )
    stated = json.loads((outcome.folder / "privacy.json").read_text())
    days = pd.read_parquet(tmp_path / "data.parquet").day.nunique()
    assert stated["unit"] == "day" and abs(stated["size"] - days) < 20
    assert Model.load(outcome.folder / "model").schema.sources == ["open", "high", "low", "close"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--epsilon", 0, "--test", "test.csv"], "--epsilon"),
        ([*QUICK, "--delta", 0.1], "delta must be"),
        (["--epsilon", 1], "Nothing public"),
        ([*QUICK, "--public", "copy.parquet"], "the private table itself"),
        ([*QUICK, "--unit", "family"], "family"),
    ],
)
def test_bad_input_is_refused_for_free(seaglass, command, dataset, flags, message):
    outcome = seaglass(*command, *flags)
    assert outcome.status == 2 and message in outcome.err
    assert not charges(dataset) and not command[-1].exists()


def test_a_dry_run_and_a_run_past_the_cap_charge_nothing(seaglass, command, dataset, caplog):
    caplog.set_level("INFO", "seaglass")
    assert seaglass(*command, *QUICK, "--dry-run").status == 0
    assert "the steps of DP-SGD" in caplog.text
    Ledger().set_cap(dataset, 3)
    outcome = seaglass(*command, *QUICK)
    assert outcome.status == 2 and "past its cap" in outcome.err
    assert not charges(dataset) and not command[-1].exists()


def test_every_draw_is_charged_and_none_twice(seaglass, command, dataset, monkeypatch):
    """Killed in training, out of disk after it, then finished under a cap that is full."""
    arguments = [str(argument) for argument in (*command, *QUICK)]
    killed = (
        "import os; from seaglass.privacy.dp_sgd import descent;"
        "from seaglass_flows.cli import main;"
        "descent.normal = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    assert subprocess.run([sys.executable, "-c", killed, *arguments]).returncode == -9
    assert charges(dataset) == ["noisy-size", "gaussian", "sampled-gaussian"]

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("seaglass_tasks.runs.run.Run.log_file", full_disk)
        assert seaglass(*arguments).status == 1
    paid = ["noisy-size", "gaussian", *["sampled-gaussian"] * 2, *["gaussian"] * 2]
    assert charges(dataset) == paid and not (command[-1] / "run.json").exists()
    weights = (command[-1] / "model/weights.safetensors").read_bytes()
    secrets = set(work_root().glob("*/secret.json"))

    Ledger().set_cap(dataset, 1)
    monkeypatch.delattr(descent, "normal")
    outcome = seaglass(*arguments)
    assert (outcome.folder / "model/weights.safetensors").read_bytes() == weights
    assert charges(dataset) == paid and outcome.run["metrics"]["epsilon"] <= 4
    assert len(secrets - set(work_root().glob("*/secret.json"))) == 1


@pytest.mark.parametrize("size", [[], ["--size", 1500]])
def test_a_schema_that_fits_nobody_costs_only_the_counts(
    seaglass, command, dataset, tmp_path, mlflow_client, monkeypatch, size
):
    monkeypatch.setattr("seaglass.privacy.size.add_noise", lambda n, count: n + 3 / count.epsilon)
    table = pd.read_parquet("data.parquet")
    table.assign(deteriorated=table.patient % 2).to_parquet(tmp_path / "coded.parquet")
    flags = [*command[2:], *QUICK, *size, "--model-name", dataset]
    outcome = seaglass("dp-sgd", tmp_path / "coded.parquet", *flags)
    assert outcome.status == 2 and "schema.yaml" in outcome.err and "'yes'" in outcome.err
    (paid,) = Ledger().account(dataset).runs.values()
    assert sum(count.epsilon for count in paid) <= 0.12 * 4 + 1e-9
    assert Ledger().account(dataset).spent.epsilon == sum(count.epsilon for count in paid)
    assert not mlflow_client.search_registered_models(f"name = '{dataset}'")
    assert not command[-1].exists()


def test_a_small_table_is_counted_again_within_epsilon(seaglass, command, dataset, monkeypatch):
    monkeypatch.setattr("seaglass.privacy.size.add_noise", lambda n, _: n)
    flags = ["--epsilon", 0.2, "--test", "test.csv", "--epochs", 1, "--batch-size", 500]
    outcome = seaglass(*command, *flags)
    assert charges(dataset) == ["noisy-size", "noisy-size", "sampled-gaussian", "gaussian"]
    assert 0.199 < outcome.run["metrics"]["epsilon"] <= 0.2


def test_a_finished_command_is_repeated_only_on_request(seaglass, command, dataset, tmp_path):
    table, data = pd.read_parquet("data.parquet"), tmp_path / "data.parquet"
    table.to_parquet(data)
    flags = ["--epsilon", 4, "--test", "test.csv", "--epochs", 1, "--batch-size", 500]
    same = ["dp-sgd", data, *command[2:-2], *flags]
    folder = seaglass(*same).folder
    paid, manifest = charges(dataset), (folder / "run.json").read_bytes()

    refused = [seaglass(*same), seaglass(*same, "--out", folder, "--overwrite")]
    table[table.patient != 7].to_parquet(data)  # a neighbour must get the very same answer
    refused.append(seaglass(*same, "--out", tmp_path / "elsewhere"))
    ((status, message),) = {(outcome.status, outcome.err) for outcome in refused}
    assert status == 2 and "--draw-again" in message and str(folder) in message
    assert charges(dataset) == paid and (folder / "run.json").read_bytes() == manifest

    assert seaglass(*same, "--draw-again").folder != folder
    assert charges(dataset) == 2 * paid


def test_a_work_pool_needs_the_ledgers_url(services):
    from prefect import flow

    @flow
    def on_a_pool():
        FlowRunContext.get().flow_run.work_pool_id = uuid4()
        open_ledger()

    with pytest.raises(InputError, match="SEAGLASS_LEDGER_URL"):
        on_a_pool()
