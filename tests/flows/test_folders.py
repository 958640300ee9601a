"""Which folder a run takes, and what it does with one that holds something."""

import json
import shutil
import threading

import pandas as pd
import pytest
from upath import UPath

from seaglass import InputError
from seaglass_tasks import locking
from seaglass_tasks.storage import writing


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
