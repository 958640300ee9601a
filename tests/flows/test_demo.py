import pandas as pd

from seaglass import tutorial
from seaglass.data.example import PLANTED_FEATURES, PLANTED_STEP
from seaglass_flows import demo
from tests.flows.conftest import newest_artifacts


def test_the_demo_finds_what_was_planted(seaglass):
    outcome = seaglass("demo")
    drivers = pd.read_parquet(outcome.folder / "drivers.parquet")
    size = drivers.shap.abs().groupby([drivers.feature, drivers.step]).sum()
    assert set(size.nlargest(2).index) == {(name, PLANTED_STEP) for name in PLANTED_FEATURES}
    ranking = pd.Series(outcome.run["metrics"]).filter(like="mean_abs_shap/").nlargest(2)
    assert set(ranking.index) == {f"mean_abs_shap/{name}" for name in PLANTED_FEATURES}
    assert outcome.run["metrics"]["test_auc"] > 0.9
    written = {path.name: path.read_text() for path in outcome.folder.glob("tutorial/*")}
    assert written == tutorial.files()


def test_the_private_demo_runs_both_methods(seaglass, monkeypatch, prefect_client):
    monkeypatch.setattr(demo, "BARS", 100_000)
    runs = seaglass("demo", "--example", "private").folder / "demo-runs"
    for method in ("dp-sgd", "pate"):
        assert seaglass("budget", "verify", runs / method).status == 0
        assert f"[Open the {method} report]" in newest_artifacts(prefect_client)[0].data


def test_the_tensor_demo_runs_the_synthetic_protocol(seaglass, prefect_client):
    folder = seaglass("demo", "--example", "tensor").folder
    assert {"GRTR", "TR", "LR"} <= set(pd.read_parquet(folder / "comparison.parquet").model)
    demos, protocols = newest_artifacts(prefect_client)[:2]
    assert demos.flow_run_id != protocols.flow_run_id and demos.data == protocols.data
