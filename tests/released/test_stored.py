"""What each release stored still opens, whole. `write.py` made these folders; never edit them."""

import json
import re
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from upath import UPath

import seaglass
from seaglass_flows.cli import run_command
from seaglass_tasks.runs.folder import read_run
from seaglass_tasks.runs.home import tracking_uri

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/commands.json"))


def each(kind):
    cases = [(release, name) for release in RELEASES for name in commands(release)[kind]]
    return pytest.mark.parametrize(
        ("release", "name"), cases, ids=[f"{release.name}-{name}" for release, name in cases]
    )


def commands(release):
    return json.loads((release / "commands.json").read_text())


def assert_as_released(predictions, release, name):
    expected = pd.read_parquet(release / "expected" / f"{name}.parquet")
    pd.testing.assert_frame_equal(
        predictions[expected.columns], expected, check_dtype=False, rtol=1e-5, atol=1e-6
    )


@each("predicted")
def test_a_model_predicts_as_it_did(release, name):
    kind = seaglass.TensorModel if name == "tensor" else seaglass.Model
    table = seaglass.read_table(release / commands(release)["predicted"][name])
    assert_as_released(kind.load(release / "runs" / name / "model").predict(table), release, name)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_logged_model_predicts_as_it_did(release):
    model = mlflow.pyfunc.load_model(release / "mlflow-model")
    assert_as_released(model.predict(pd.read_csv(release / "inputs/few.csv")), release, "train")


@each("runs")
def test_a_run_opens_and_reaches_mlflow_with_all_its_results(release, name, tmp_path):
    folder = shutil.copytree(release / "runs" / name, tmp_path / name)
    stored = json.loads((folder / "run.json").read_text())
    sent = json.loads((folder / "tracking.json").read_text())
    assert run_command(["track", str(folder)]) == 0

    opened = read_run(UPath(folder))
    assert (opened["metrics"], opened["parameters"]) == (stored["metrics"], stored["parameters"])
    client = mlflow.MlflowClient(tracking_uri())
    logged = client.get_run(opened["mlflow_run_id"])
    assert set(stored["metrics"].values()) <= set(logged.data.metrics.values())
    artifacts = {
        artifact.path
        for within in (None, "figures")
        for artifact in client.list_artifacts(logged.info.run_id, within)
    }
    assert set(sent["files"]) <= artifacts
    assert bool(opened["mlflow_model_uri"]) == (folder / "model").exists()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("name", ["dp-sgd", "pate"])
def test_a_guarantee_still_verifies(release, name, capsys):
    assert run_command(["budget", "verify", str(release / "runs" / name)]) == 0
    assert "Verified" in capsys.readouterr().out


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_ledger_keeps_its_charges_and_its_cap(release, tmp_path, monkeypatch, capsys):
    from seaglass.privacy.accounting.guarantee import Guarantee
    from seaglass.privacy.accounting.ledger import Ledger

    ledger = shutil.copy(release / "ledger.db", tmp_path)
    monkeypatch.setenv("SEAGLASS_LEDGER_URL", f"sqlite:///{ledger}")
    assert run_command(["budget"]) == 0
    shown = capsys.readouterr().out

    def datasets(text):  # each one's name, runs and cap: how the total is counted has changed
        return re.findall(r"^(.*: \d+ runs?),.*?(a cap of \d+|no cap)", text, re.MULTILINE)

    assert datasets(shown) == datasets((release / "expected/budget.txt").read_text()) != []
    spent = Guarantee.model_validate_json((release / "runs/dp-sgd/privacy.json").read_text())
    assert Ledger().account("capped").runs == {spent.ledger.run: spent.mechanisms}
    assert float(re.search(r"ε = ([\d.]+)", shown)[1]) == pytest.approx(spent.epsilon, abs=2e-4)
    with pytest.raises(seaglass.InputError, match="past its cap of 5"):
        Ledger().charge("capped", "another", 20 * spent.mechanisms)
