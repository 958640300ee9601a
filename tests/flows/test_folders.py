"""Which folder a run takes, and what it does with one that holds something."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from upath import UPath

from seaglass import InputError
from seaglass_tasks.runs import locking
from seaglass_tasks.runs.storage import writing
from seaglass_tasks.settings.predict import PredictSettings


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_is_replaced_only_when_asked(seaglass, trained, cohort_file, tmp_path):
    data, out = shutil.copy(cohort_file, tmp_path), tmp_path / "out"
    command = ["predict", data, "--model", trained, "--out", out]
    (seaglass(*command).folder / "notes.txt").write_text("mine")
    before = snapshot(out)
    assert seaglass(*command).status == 0  # the same run again has nothing to do

    pd.read_csv(data).head(50).to_csv(data, index=False)
    refused = seaglass(*command)
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert seaglass("predict", tmp_path / "absent.csv", *command[2:], "--overwrite").status == 2
    assert snapshot(out) == before

    assert (
        len(pd.read_parquet(seaglass(*command, "--overwrite").folder / "predictions.parquet")) == 50
    )
    assert (out / "notes.txt").read_text() == "mine"


MINE = ["model/best.pt", "figures/fig1.pdf", "figures/fig2.png", "test.parquet", "demo-runs/a.txt"]


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return {folder / name: b"mine" for name in names}


@pytest.fixture
def predict(seaglass, trained, cohort_file):
    return lambda *flags: seaglass("predict", cohort_file, "--model", trained, *flags)


def without_evaluation(trained, out):
    """A copy of a training run as it was before there were evaluations."""
    evaluation = shutil.ignore_patterns("report.html", "comparison.parquet", "figures")
    shutil.copytree(trained, out, ignore=evaluation)
    run = json.loads((out / "run.json").read_text())
    run["files"] = [name for name in run["files"] if (out / name).exists()]
    (out / "run.json").write_text(json.dumps(run))
    return out


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "from before lists"])
def test_overwriting_deletes_only_what_the_run_wrote(predict, trained, tmp_path, listed):
    out = without_evaluation(trained, tmp_path / "out")
    if not listed:
        run = json.loads((out / "run.json").read_text())
        run.pop("files", None)
        (out / "run.json").write_text(json.dumps(run))
    mine = plant(out, [*MINE, "report.html"])
    outcome = predict("--out", out, "--overwrite")
    assert mine.items() <= snapshot(out).items()
    assert set(snapshot(out)) == {*mine, *(out / name for name in outcome.run["files"])}
    results = ["drift.parquet", "predictions.parquet", "run.json", "tracking.json"]
    assert outcome.run["files"] == results


def test_overwriting_a_demo_deletes_only_what_its_nested_runs_wrote(predict, trained, tmp_path):
    out = tmp_path / "out"
    for nested in ("dp-sgd", "pate"):
        shutil.copytree(trained, out / "demo-runs" / nested)
    demo = {"format": 1, "flow": "demo", "parameters": {"example": "private"}, "key": ""}
    (out / "run.json").write_text(json.dumps(demo))
    mine = plant(out, ["demo-runs/a.txt", "demo-runs/pate/model/best.pt"])
    assert predict("--out", out, "--overwrite").status == 0
    assert snapshot(out / "demo-runs") == mine
    assert not (out / "demo-runs" / "dp-sgd").exists()


def test_a_users_file_where_the_new_run_would_write_stops_it(
    seaglass, trained, cohort_file, tmp_path
):
    out = without_evaluation(trained, tmp_path / "out")
    plant(out, ["report.html"])
    before = snapshot(out)
    outcome = seaglass("explain", cohort_file, "--model", trained, "--out", out, "--overwrite")
    assert (outcome.status, "report.html" in outcome.err) == (2, True)
    assert snapshot(out) == before


@pytest.mark.parametrize("text", ['{"format": 1, "loss": 0.2}', '{"format": 1, "flow": "tr', "[1]"])
def test_a_foreign_or_truncated_run_json_is_named_and_kept(
    seaglass, predict, cohort_file, tmp_path, text
):
    mine = plant(tmp_path, MINE)
    (tmp_path / "run.json").write_text(text)
    for outcome in [
        predict("--out", tmp_path, "--overwrite"),
        seaglass("predict", cohort_file, "--model", tmp_path),
        seaglass("track", tmp_path),
    ]:
        assert (outcome.status, "run.json" in outcome.err) == (2, True)
    assert snapshot(tmp_path) == mine | {tmp_path / "run.json": text.encode()}


def test_results_never_go_inside_what_is_read(seaglass, trained, cohort_file, tmp_path):
    data, model = tmp_path / "data", Path(shutil.copytree(trained / "model", tmp_path / "model"))
    data.mkdir()
    pd.read_csv(cohort_file).to_parquet(data / "part-0.parquet")
    before = snapshot(tmp_path)
    for out in (data, data / "out", model / "out"):
        outcome = seaglass("predict", data, "--model", model, "--out", out)
        assert (outcome.status, "--out" in outcome.err) == (2, True)
    assert snapshot(tmp_path) == before


def test_a_run_that_lost_a_file_is_not_taken_for_whole(predict, tmp_path):
    (predict("--out", tmp_path).folder / "predictions.parquet").unlink()
    assert (predict("--out", tmp_path, "--overwrite").folder / "predictions.parquet").exists()


def test_a_new_setting_leaves_a_run_the_same_until_it_is_set():
    class Later(PredictSettings):
        added: int = 1

    given = {"data": "data.csv", "model": "trained", "seed": 3}
    assert Later(**given).identity == PredictSettings(**given).identity
    assert Later(**given, added=2).identity != PredictSettings(**given).identity


def test_a_run_never_replaces_what_it_reads(seaglass, trained, cohort_file):
    before = snapshot(trained)
    outcome = seaglass("predict", cohort_file, "--model", trained, "--out", trained, "--overwrite")
    assert outcome.status == 2
    assert snapshot(trained) == before


def test_files_that_no_run_wrote_are_never_replaced(seaglass, trained, cohort_file, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    outcome = seaglass("predict", cohort_file, "--model", trained, "--out", tmp_path, "--overwrite")
    assert (outcome.status, snapshot(tmp_path)) == (2, {tmp_path / "report.html": b"mine"})


def test_a_run_from_a_later_release_is_left_alone(seaglass, trained, cohort_file, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 2}))
    outcome = seaglass("predict", cohort_file, "--model", trained, "--out", tmp_path)
    assert (outcome.status, "newer Seaglass" in outcome.err) == (2, True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), writing(UPath(tmp_path / "file")) as file:
        file.write(b"half" * (1 // 0))
    assert snapshot(tmp_path) == {tmp_path / "file": b"old"}


def test_an_object_stores_lease_holds_while_renewed_and_ends_with_its_holder(monkeypatch):
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.1)
    folder = UPath(f"memory://bucket/{threading.get_ident()}")
    with locking.exclusive(folder), pytest.raises(InputError, match="Another run"):
        locking.exclusive(folder).__enter__()
    (folder / ".lock").write_bytes(b"of a killed run")
    with locking.exclusive(folder):
        assert (folder / ".lock").read_bytes() != b"of a killed run"


def test_of_two_that_wait_for_a_dead_lease_one_gets_it(monkeypatch):
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.3)
    folder = UPath("memory://bucket/contested")
    (folder / ".lock").write_bytes(b"of a killed run")
    read_bytes, mine = type(folder).read_bytes, threading.local()
    both_judged, taken, ended = threading.Barrier(2), threading.Event(), threading.Barrier(2)

    def slow_to_act(path):
        """Both see the lease unchanged, and the second acts only after the first has it."""
        content = read_bytes(path)
        mine.reads += path.name == ".lock"
        if mine.reads == 2:
            mine.reads += 1
            with suppress(threading.BrokenBarrierError):
                if both_judged.wait(0.3):
                    taken.wait(1)
        return content

    def contend(_):
        mine.reads = 0
        with suppress(InputError), locking.exclusive(folder):
            taken.set()
            ended.wait(30)
            return "holds"
        ended.wait(30)
        return "refused"

    monkeypatch.setattr(type(folder), "read_bytes", slow_to_act)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(contend, range(2))) == ["holds", "refused"]


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parents[1].glob("released/*/runs/*")), ids=lambda run: run.name
)
def test_all_of_a_released_run_is_known_without_a_list_and_nothing_else(stored, tmp_path):
    from seaglass_tasks.runs.contents import owned_files

    folder = Path(shutil.copytree(stored, tmp_path / "run"))
    written = set(snapshot(folder))
    others = [*MINE, "report.html", "privacy.md", "trials.parquet", "figures/epsilon.png"]
    plant(folder, [name for name in others if not (folder / name).exists()])
    assert set(map(Path, owned_files(UPath(folder)))) == written


def test_local_inputs_may_have_their_results_in_another_store(seaglass, trained, cohort_file):
    out = UPath("memory://bucket/predicted")
    assert seaglass("predict", cohort_file, "--model", trained, "--out", out).status == 0
    assert (out / "predictions.parquet").exists()
