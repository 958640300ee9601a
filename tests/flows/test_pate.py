import json

import numpy as np
import pandas as pd
import pytest

from seaglass import Model
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import example_cohort
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.pate import aggregation, pipeline
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.run import Run

WINDOWS = ["--subject", "window", "--time", "step", "--label", "pattern"]
WINDOWS += ["--architecture", "gaf-cnn", "--public", "public.parquet", "--test", "test.parquet"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pate")
    for seed, (name, bars) in enumerate([("data", 90_000), ("public", 25_000), ("test", 15_000)]):
        windows = label_windows(example_bars(bars, seed))
        windows = windows.drop(columns="pattern") if name == "public" else windows
        windows.to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture
def command(files, dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    return ["pate", "data.parquet", "--dataset", dataset, "--out", tmp_path / "out"]


def charges(dataset):
    return [m for run in Ledger().account(dataset).runs.values() for m in run]


def diagnostics(outcome):
    run = json.loads((outcome.folder / "privacy.json").read_text())["ledger"]["run"]
    return json.loads((work_root() / f"diagnostics-{run}" / "NOT-PRIVATE.json").read_text())


def test_a_student_learns_and_only_the_guarantee_is_released(
    seaglass, command, dataset, mlflow_client
):
    outcome = seaglass(*command, *WINDOWS, "--epsilon", 14, "--diagnostics")
    folder, metrics = outcome.folder, outcome.run["metrics"]
    assert 13.9 < metrics["epsilon"] <= 14
    assert metrics["test_accuracy"] > 0.7
    assert Model.load(folder / "model").private

    stated = json.loads((folder / "privacy.json").read_text())
    assert [m.model_dump() for m in charges(dataset)] == stated["mechanisms"]
    assert (stated["mechanisms"][1]["changed"], stated["method"]) == (2, "PATE")
    assert stated["mechanisms"][1]["repeats"] == metrics["answers"]
    assert seaglass("budget", "verify", folder).status == 0
    run_id = outcome.run["mlflow_run_id"]
    curve = {m.step: m.value for m in mlflow_client.get_metric_history(run_id, "epsilon")}
    spent = [curve[step] for step in range(12)]
    assert spent == sorted(set(spent)) and spent[-1] == metrics["epsilon"]

    kept = diagnostics(outcome)
    assert len(kept["teacher_accuracy"]) == metrics["teachers"] > 25
    assert kept["noiseless_vote_accuracy"] > np.mean(kept["teacher_accuracy"]) > 0.3
    released = {"test_accuracy", "test_auc", "epsilon", "delta", "teachers", "answers"}
    released |= {"test_auprc", "test_brier"}
    released |= {"charged_epsilon", "dataset_epsilon", "dataset_delta"}
    assert set(mlflow_client.get_run(run_id).data.metrics) == released
    for place in (folder, work_root()):
        assert not [*place.rglob("votes-*"), *place.rglob("shards-*")]


def test_a_retry_redoes_no_teacher_and_pays_only_for_new_draws(
    seaglass, command, dataset, monkeypatch
):
    def fail(*_):
        raise OSError(28, "No space left on device")

    def attempt(*broken):
        with monkeypatch.context() as patch:
            patch.setattr(*broken, fail)
            return seaglass(*command, *WINDOWS, "--epsilon", 5, "--teachers", 30, "--answers", 50)

    def kinds():
        return [mechanism.kind for mechanism in charges(dataset)]

    assert attempt(aggregation, "add_noise").status == 1
    assert kinds() == ["noisy-size", "gaussian"]
    (first,), (lost,) = (list(work_root().rglob(f"votes-{group}")) for group in (0, 25))
    written, votes = first.stat().st_mtime_ns, lost.read_bytes()
    lost.unlink()  # as if its worker had been killed

    assert attempt(pipeline, "train_student").status == 1
    assert kinds() == ["noisy-size", "gaussian", "gaussian"]
    assert (first.stat().st_mtime_ns, lost.read_bytes()) == (written, votes)

    assert attempt(Run, "log_file").status == 1
    paid = ["noisy-size", "gaussian", "gaussian", "gaussian"]
    assert kinds() == paid

    Ledger().set_cap(dataset, 1)
    assert attempt(aggregation, "add_noise").run["metrics"]["epsilon"] <= 5
    assert kinds() == paid
    assert not first.parent.exists()


@pytest.mark.parametrize(("by_step", "aggregator"), [(False, "lnmax"), (True, "confident")])
def test_ragged_subjects_with_held_out_scores(seaglass, dataset, tmp_path, by_step, aggregator):
    for seed, name in enumerate(["data", "public"]):
        table = example_cohort(150, seed=seed)
        table = table.assign(deteriorated=table.index % 2) if by_step else table
        table.to_parquet(tmp_path / f"{name}.parquet")
    outcome = seaglass(
        *["pate", tmp_path / "data.parquet", "--public", tmp_path / "public.parquet"],
        *["--subject", "patient", "--time", "hour", "--label", "deteriorated", "--hidden", 4],
        *["--dataset", dataset, "--epsilon", 8, "--teachers", 3, "--size", 150, "--answers", 200],
        *["--aggregator", aggregator, "--diagnostics"],
    )
    expected = [("gaussian", 600), ("gaussian", 200)] if by_step else [("laplace", 150)]
    assert [(m.kind, m.repeats) for m in charges(dataset)[1:-2]] == expected
    assert charges(dataset)[-1].part == "held-out"
    assert 7.9 < outcome.run["metrics"]["epsilon"] <= 8
    assert len(diagnostics(outcome)["teacher_accuracy"]) == 3


@pytest.mark.parametrize("kind", ["linear", "network"])
def test_a_regression_learns_from_a_sum_of_scores(seaglass, dataset, tmp_path, kind):
    for seed, (name, subjects) in enumerate([("data", 400), ("public", 25), ("test", 25)]):
        table = example_cohort(subjects, seed=seed)[["patient", "hour"]]
        dose = np.random.default_rng(seed).normal(size=len(table))
        table.assign(dose=dose, level=90 + 9 * dose).to_parquet(tmp_path / f"{name}.parquet")
    outcome = seaglass(
        *["pate", tmp_path / "data.parquet", "--public", tmp_path / "public.parquet"],
        *["--test", tmp_path / "test.parquet", "--subject", "patient", "--time", "hour"],
        *["--label", "level", "--dataset", dataset, "--epsilon", 50, "--size", 400],
        *["--teacher-kind", kind, "--teachers", 12, "--hidden", 4, "--diagnostics"],
    )
    assert outcome.run["metrics"]["test_r2"] > 0.7
    assert (charges(dataset)[1].changed, charges(dataset)[1].repeats) == (4, 1)
    assert seaglass("budget", "verify", outcome.folder).status == 0
    assert diagnostics(outcome)["training_units"] == 400


def test_a_dry_run_and_refusals_charge_nothing(seaglass, command, dataset, caplog, tmp_path):
    caplog.set_level("INFO", "seaglass")
    good = [*WINDOWS, "--epsilon", 4]
    assert seaglass(*command, *good, "--dry-run").status == 0
    assert "the teachers' votes" in caplog.text

    test = pd.read_parquet("test.parquet")
    test.assign(pattern=test.index // 10 * 0.37).to_parquet(tmp_path / "quantity.parquet")

    def swapped(old, new):
        return [new if flag == old else flag for flag in good]

    refused = {
        "--public": swapped("--public", "--model-name"),
        "the private table itself": swapped("public.parquet", "data.parquet"),
        "vote on classes": [
            *swapped("test.parquet", tmp_path / "quantity.parquet"),
            "--aggregator=gnmax",
        ],
        "past its cap": good,
    }
    Ledger().set_cap(dataset, 3)
    for message, flags in refused.items():
        outcome = seaglass(*command, *flags)
        assert outcome.status == 2 and message in outcome.err
    assert not charges(dataset) and not command[-1].exists()
