"""explain with ε: what it refuses for free, and how it is charged, retried and stated."""

import shutil

import pandas as pd
import pytest
from pydantic import ValidationError

from seaglass.data.example import example_cohort
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.ranking import sums
from seaglass_flows import ranking
from seaglass_tasks.settings.explain import ExplainSettings

PRIVATE = {"epsilon": 1, "dataset": "icu"}
OWN = """
import seaglass
def load():
    return seaglass.OwnModel(module=abs, prepare=abs, subject="patient", time="hour")
"""


@pytest.fixture
def others(tmp_path):
    """Homes of two patients each, without labels."""
    table = example_cohort(24, seed=5).drop(columns="deteriorated")
    table.assign(home=(table.patient - 1) // 2).to_csv(tmp_path / "others.csv", index=False)
    return tmp_path / "others.csv"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"dataset": "icu"}, "Give `epsilon`"),
        ({"dry_run": True}, "Give `epsilon`"),
        ({"epsilon": 1}, "`dataset`"),
        (PRIVATE | {"subjects": ["7"]}, "no `subjects`"),
        (PRIVATE | {"reference": "background"}, "voids ε"),
        (PRIVATE | {"share_report": True}, "no `share_report`"),
        (PRIVATE | {"step": 0}, "no `step`"),
        (PRIVATE | {"players": "steps"}, "not steps"),
    ],
)
def test_settings_that_would_void_epsilon_are_refused(given, cause):
    with pytest.raises(ValidationError, match=cause):
        ExplainSettings(data="a.csv", model="model", **given)


def test_refusals_and_a_dry_run_charge_nothing(
    seaglass, trained, cohort_file, others, dataset, tmp_path, caplog
):
    caplog.set_level("INFO", "seaglass")
    (tmp_path / "own.py").write_text(OWN)
    copy, declared = shutil.copy(others, tmp_path / "copy.csv"), "--trained-on-others"
    terms = ["--dataset", dataset, "--epsilon", 1, "--out", tmp_path / "out"]
    for cause, (data, model, *flags) in {
        f"add {declared}": [others, trained],
        "does not hold": [cohort_file, trained, declared],
        "whole table": [others, f"{tmp_path / 'own.py'}:load", declared],
        "private table itself": [others, trained, declared, "--reference-file", copy],
        "household": [others, trained, declared, "--unit", "household"],
    }.items():
        refused = seaglass("explain", data, "--model", model, *flags, *terms)
        assert refused.status == 2 and cause in refused.err
    assert not seaglass("explain", others, "--model", trained, declared, *terms, "--dry-run").status
    assert "summed effects" in caplog.text and "Nothing was charged" in caplog.text
    assert not Ledger().account(dataset).runs and not (tmp_path / "out").exists()


def test_a_ranking_is_drawn_once_verified_and_stated(
    seaglass, trained, others, dataset, tmp_path, monkeypatch, mlflow_client
):
    command = ["explain", others, "--model", trained, "--trained-on-others", "--unit", "home"]
    command += ["--dataset", dataset, "--epsilon", 5000, "--out", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr(ranking, "release_ranking", lambda *_: tmp_path.read_text())  # an OSError
        assert seaglass(*command).status == 1
    monkeypatch.delattr(sums, "add_noise")
    ranked = seaglass(*command)
    assert len(Ledger().account(dataset).runs) == 1
    assert "already finished" in seaglass(*command).err
    assert "Verified" in seaglass("budget", "verify", ranked.folder).out

    table = pd.read_parquet(ranked.folder / "ranking.parquet").set_index("player")
    assert (table.low <= table.mean_abs_shap).all() and (table.mean_abs_shap < table.high).all()
    metrics = mlflow_client.get_run(ranked.run["mlflow_run_id"]).data.metrics
    assert metrics["mean_abs_shap/lactate"] == table.mean_abs_shap["lactate"] > 0
    assert 4990 < metrics["epsilon"] <= 5000
    statement = (ranked.folder / "privacy.md").read_text()
    assert all(
        words in statement for words in ("'home'", "the ranking", "rests on the declaration")
    )
    assert "some 12 units" in (ranked.folder / "report.html").read_text()
