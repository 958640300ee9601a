import subprocess
import sys

import pandas as pd
import pytest

from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from tests.flows.conftest import newest_artifacts

BARS = example_bars(6000)
SPLIT = ["--split-at", "2024-01-03", "2024-01-04T06:00:00"]


@pytest.fixture
def files(tmp_path):
    """Two overlapping exports, the second in New York's time and with a bad last bar."""
    BARS[:4000].to_parquet(tmp_path / "early.parquet")
    late = BARS[3000:].assign(timestamp=BARS.timestamp.dt.tz_convert("America/New_York"))
    late.loc[5999, "high"] = 1
    late.to_csv(tmp_path / "late.csv", sep=";", index=False, date_format="%Y%m%d %H%M%S")
    return [tmp_path / "late.csv", tmp_path / "early.parquet", "--timezone", "America/New_York"]


def test_bars_become_the_tables_that_training_takes(
    seaglass, files, tmp_path, mlflow_client, prefect_client
):
    outcome = seaglass("candles", *files, *SPLIT, "--bad-bars", "drop", "--out", tmp_path / "out")
    windows, private, public, test = (
        pd.read_parquet(outcome.folder / f"{name}.parquet")
        for name in ("windows", "private", "public", "test")
    )
    pd.testing.assert_frame_equal(windows, label_windows(BARS[:-1]))
    assert list(private) == list(test) == [*public, "pattern"] == list(windows)
    assert private.window.max() < SPLIT[1] < public.window.min()
    assert public.window.max() < SPLIT[2] < test.window.min()
    assert (outcome.folder / "report.html").read_text().count("<img") == 8

    logged = mlflow_client.get_run(outcome.run["mlflow_run_id"])
    assert logged.data.metrics == {"public": len(public) / 10, "test": len(test) / 10}
    artifacts = [a for a in newest_artifacts(prefect_client) if a.description == "Summary"]
    (summary,) = (a.data for a in artifacts if logged.info.run_id in a.data)
    for text in (summary, logged.data.tags["mlflow.note.content"]):
        assert "public" in text and "private" not in text and "in windows" not in text
    assert f">{private.window.nunique()}<" in (outcome.folder / "report.html").read_text()
    assert mlflow_client.list_artifacts(logged.info.run_id) == []
    shared = str([logged.data, *newest_artifacts(prefect_client)])
    assert not any(name in shared for name in windows.window.unique())


@pytest.mark.parametrize(
    ("label", "figures", "metrics"),
    [("direction", 2, {"down", "up"}), ("volatility", 4, {"median_volatility"})],
)
def test_the_bars_ahead_can_label_the_windows(seaglass, tmp_path, label, figures, metrics):
    BARS.to_parquet(tmp_path / "bars.parquet")
    flags = ["--label", label, "--window", 12, "--ahead", 30, "--out", tmp_path / "out"]
    outcome = seaglass("candles", tmp_path / "bars.parquet", *flags)
    expected = label_windows(BARS, label=label, window=12, ahead=30)
    pd.testing.assert_frame_equal(pd.read_parquet(outcome.folder / "windows.parquet"), expected)
    assert outcome.run["metrics"].keys() == {"windows", *metrics}
    assert outcome.run["metrics"]["windows"] == expected.window.nunique()
    assert (outcome.folder / "report.html").read_text().count("<img") == figures


def test_the_flow_does_not_import_torch():
    code = "import sys, seaglass_flows.candles; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bars_with_no_pattern_give_an_empty_table(seaglass, tmp_path):
    BARS[:40].to_csv(tmp_path / "few.csv", index=False)
    outcome = seaglass("candles", tmp_path / "few.csv", "--out", tmp_path / "out")
    assert pd.read_parquet(outcome.folder / "windows.parquet").shape == (0, 7)
    assert outcome.run["metrics"]["windows"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "do not enclose"),
        (["--bad-bars", "drop", "--split-at", "2024-01-03", "2025-01-01"], "test part would be"),
        (["--split-at", "2024-01-03", "2024-01-02"], "--split-at: the first date"),
        (["--ahead", "5"], "Leave --ahead out"),
    ],
)
def test_bad_input_gets_one_message(seaglass, files, tmp_path, flags, cause):
    outcome = seaglass("candles", *files, *flags, "--out", tmp_path / "out")
    assert outcome.status == 2
    assert cause in outcome.err
    assert not (tmp_path / "out").exists()
