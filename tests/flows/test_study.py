from datetime import UTC, datetime
from uuid import uuid4

import pandas as pd
import pytest

from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.privacy.accounting.ledger import Ledger


@pytest.fixture
def command(tmp_path):
    for seed, (name, bars) in enumerate([("data", 60_000), ("public", 15_000)]):
        label_windows(example_bars(bars, seed)).to_parquet(tmp_path / f"{name}.parquet")
    return [
        *["study", tmp_path / "data.parquet", "--public", tmp_path / "public.parquet"],
        *["--subject", "window", "--time", "step", "--label", "pattern", "--epochs", 5],
        *["--dataset", "open bars"],
        *["--architecture", "gaf-cnn", "--grid", "small", "--out", tmp_path / "out"],
    ]


def test_a_small_study_compares_every_method(seaglass, command, mlflow_client):
    days = [datetime.now(UTC).date()]
    outcome = seaglass(*command)
    days.append(datetime.now(UTC).date())
    comparison = pd.read_parquet(outcome.folder / "comparison.parquet")
    assert list(comparison) == ["model", "split", "metric", "value"]
    models = comparison.pivot(index="model", columns="metric", values="value")
    assert len(models) == 7 and models.accuracy.notna().all()

    plain, descent = models.loc["no privacy, Seaglass"], models.loc["DP-SGD, Seaglass, ε = 6.32"]
    assert outcome.run["metrics"]["test_accuracy"] == plain.accuracy > 0.8
    assert descent.audit_lower_bound < descent.epsilon <= 6.32
    assert descent.audit_lower_bound < descent.audit_without_noise
    noisy, clear = (models.loc[f"PATE, paper's recipe, 10 teachers, γ = {g}"] for g in (0.03, 1))
    assert noisy.epsilon < 14 < clear.epsilon

    page = (outcome.folder / "report.html").read_text()
    assert "NOT private" in page and page.count("<img") == 3
    assert "open bars" in page and "data.parquet" in page and "gaf-cnn" in page
    assert any(f"studied on {day}" in page for day in days)
    assert "DP-SGD to 2 epochs of 100" in page
    assert f"{outcome.run['metrics']['majority_accuracy']:.1%} for always answering" in page
    assert noisy.accuracy_low < noisy.accuracy < noisy.accuracy_high
    assert f"{noisy.accuracy:.1%} [{noisy.accuracy_low:.1%}, {noisy.accuracy_high:.1%}]" in page
    run = mlflow_client.get_run(outcome.run["mlflow_run_id"]).info
    nested = f"tags.mlflow.parentRunId = '{run.run_id}'"
    children = mlflow_client.search_runs([run.experiment_id], nested)
    assert len(children) == 7
    for child in children:
        assert child.info.run_name.startswith("NOT private")
        assert child.data.tags["privacy.method"] == "none: NOT private"


def test_a_capped_dataset_and_a_public_table_that_is_the_data_are_refused(seaglass, command):
    Ledger().set_cap(dataset := uuid4().hex, 100)
    capped = seaglass(*(dataset if word == "open bars" else word for word in command))
    assert capped.status == 2 and "has a privacy cap" in capped.err
    unnamed = seaglass(*(word for word in command if word not in ("--dataset", "open bars")))
    assert unnamed.status == 2 and "Say which data this is with --dataset" in unnamed.err
    command[3] = command[1]
    itself = seaglass(*command)
    assert itself.status == 2 and "DATA itself" in itself.err
    assert not command[-1].exists()


def test_what_would_spoil_a_study_is_refused_at_the_start(seaglass, command, tmp_path):
    data, public = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("data", "public"))
    some = data[data.window.isin(data.window.unique()[:3])]
    some.to_parquet(tmp_path / "test.parquet")
    pd.concat([public[~public.window.isin(some.window)], some]).to_parquet(
        tmp_path / "mixed.parquet"
    )
    refused = {
        "--delta": [*command, "--delta", 0.01],
        "rows of 3 of DATA's subjects": [*command[:3], tmp_path / "mixed.parquet", *command[4:]],
        "shares 3 of its 3 subjects": [*command, "--test", tmp_path / "test.parquet"],
    }
    for message, arguments in refused.items():
        outcome = seaglass(*arguments)
        assert outcome.status == 2 and message in outcome.err
        assert not command[-1].exists()
