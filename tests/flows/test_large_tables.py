"""Tables that workers read give what the flow's own process would."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from seaglass import Model
from seaglass.data.example import example_cohort
from seaglass.io import files
from seaglass.privacy.table_run import TableRun
from seaglass_flows import predict as predict_flow
from seaglass_flows.dask import reading, spreading
from seaglass_tasks import report
from seaglass_tasks.runs.home import work_root
from tests.flows import own_model
from tests.flows.mishaps import connect, wait_for

TABLE = example_cohort(120)


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("shuffled"), TABLE.sample(frac=1, random_state=0)
    for number in range(5):
        rows[number::5].to_parquet(folder / f"{number}.parquet", index=False)
    return folder


@pytest.fixture
def large(seaglass, monkeypatch):
    """Run a command on a table that counts as large, which this process must not read."""

    def run(*arguments, cells=1500):
        with monkeypatch.context() as patch:
            patch.setenv("SEAGLASS_PARTITION_CELLS", str(cells))
            for name in ("plain_cells", "private_cells"):
                patch.setattr(files, name, only_others(getattr(files, name), arguments[1]))
            return seaglass(*arguments)

    earlier = set(work_root().glob("table-*"))
    yield run
    assert set(work_root().glob("table-*")) == earlier


def only_others(read, data):
    def guarded(stored, *arguments):
        assert not stored[0].path.startswith(str(data))
        return read(stored, *arguments)

    return guarded


def assert_same(one, other, *tables):
    for name in tables:
        frames = (pd.read_parquet(each.folder / f"{name}.parquet") for each in (one, other))
        pd.testing.assert_frame_equal(*frames, atol=1e-5)
    assert one.run["metrics"] == pytest.approx(other.run["metrics"], abs=1e-5)


def test_predict_shuffles_only_where_it_must(
    seaglass, large, trained, shuffled, cohort_file, monkeypatch
):
    whole = seaglass("predict", shuffled, "--model", trained)
    cut = large("predict", shuffled, "--model", trained)
    assert_same(whole, cut, "predictions", "drift")
    assert whole.run["fingerprint"] == cut.run["fingerprint"]
    monkeypatch.setattr(spreading, "shuffle", None)
    assert_same(whole, large("predict", cohort_file, "--model", trained), "predictions", "drift")


def test_evaluate(seaglass, large, trained, shuffled):
    command = "evaluate", shuffled, "--model", trained, "--by", "ward"
    assert_same(seaglass(*command), large(*command), "predictions", "comparison")


def test_explain_and_its_report(seaglass, large, trained, shuffled, monkeypatch):
    command = "explain", shuffled, "--model", trained, "--at", 14
    whole = seaglass(*command)
    monkeypatch.setattr(report, "PARTS_A_GROUP", 3)
    cut = large(*command)
    assert_same(whole, cut, "attributions", "steps", "drivers", "predictions")
    pages = [(each.folder / "report.html").stat().st_size for each in (whole, cut)]
    assert pages[1] == pytest.approx(pages[0], rel=0.01)
    refused = large(*command, "--subjects", 7, "--subjects", 999)
    assert "has no subject '999'" in refused.err


@pytest.mark.parametrize(("variables", "by_workers"), [(4, False), (64, True)])
def test_events_go_to_workers_only_if_they_grow_large(
    seaglass, tmp_path, monkeypatch, variables, by_workers
):
    number = np.arange(3200)
    events = pd.DataFrame({"id": number // 40, "hour": number // 4 % 10})
    events = events.assign(variable=[f"v{n % variables}" for n in number], value=np.sin(number))
    events.to_parquet(tmp_path / "events.parquet")
    pd.DataFrame({"id": range(80), "died": [0, 1] * 40}).to_parquet(tmp_path / "facts.parquet")
    gathered, gather = [], reading._gathered
    monkeypatch.setattr(reading, "_gathered", lambda *given: gathered.append(1) or gather(*given))
    monkeypatch.setenv("SEAGLASS_PARTITION_CELLS", str(events.size // 2))
    roles = [
        "--subject",
        "id",
        "--time",
        "hour",
        "--variable",
        "variable",
        "--label",
        "died",
        "--epochs",
        "1",
    ]
    facts = "--static", tmp_path / "facts.parquet"
    outcome = seaglass("train", tmp_path / "events.parquet", *facts, *roles)
    assert (outcome.status, bool(gathered)) == (0, by_workers), outcome.err


def test_train_with_folds_and_trials(seaglass, large, shuffled, train_flags):
    command = "train", shuffled, *train_flags[:-1], 2, "--folds", 2, "--trials", 2
    assert_same(seaglass(*command), large(*command), "predictions", "folds")


def test_an_own_model_gets_the_whole_table_unless_it_works_by_subject(
    seaglass, large, shuffled, monkeypatch
):
    whole = seaglass("predict", shuffled, "--model", f"{own_model.__file__}:load_callable")
    cut = large("predict", shuffled, "--model", f"{own_model.__file__}:load_by_subject")
    assert_same(whole, cut, "predictions")
    monkeypatch.setenv("SEAGLASS_PARTITION_CELLS", "1500")
    monkeypatch.setattr(spreading.Cluster, "spread", None)
    assert seaglass("predict", shuffled, "--model", f"{own_model.__file__}:load").status == 0


def test_bad_input_leaves_nothing_behind(large, trained, tmp_path):
    spoilt = TABLE.assign(lactate=TABLE.lactate.astype(str).mask(TABLE.index == 900, "high"))
    spoilt.to_csv(data := tmp_path / "spoilt.csv", index=False)
    outcome = large("predict", data, "--model", trained, "--out", tmp_path / "out")
    assert (outcome.status, "such as 'high'" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flow", ["dp-sgd", "pate"])
def test_private_flows_get_the_same_units(
    seaglass, large, shuffled, train_flags, dataset, tmp_path, monkeypatch, flow
):
    def seen(self, privacy, public, data, *arguments):
        order = np.argsort(data.units)
        found.append((data.units[order], data.sequences.take(order).loaded()))
        begin(self, privacy, public, data, *arguments)

    found, begin = [], TableRun.__init__
    monkeypatch.setattr(TableRun, "__init__", seen)
    example_cohort(60, seed=1).to_parquet(public := tmp_path / "public.parquet")
    terms = [
        "--public",
        public,
        "--dataset",
        dataset,
        "--epsilon",
        8,
        "--size",
        120,
        "--draw-again",
    ]
    terms += ["--teacher-kind", "network", "--teachers", 4] * (flow == "pate")
    for run in (seaglass, large):
        outcome = run(flow, shuffled, *train_flags[:-2], *terms)
        assert Model.load(outcome.folder).private
    (units, whole), (same_units, cut) = found
    np.testing.assert_array_equal(units, same_units)
    for name in ("x", "y", "lengths", "time"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(cut, name))


def test_a_worker_killed_in_the_shuffle_and_a_flow_stopped_after_it(
    seaglass, large, trained, shuffled, monkeypatch
):
    def shuffling(dask_scheduler):
        return bool(dask_scheduler.plugins["shuffle"].active_shuffles)

    def kill_a_worker():
        with connect(os.environ["DASK_SCHEDULER_ADDRESS"]) as client:
            worker = max(client.run(os.getpid).values())
            wait_for(lambda: client.run_on_scheduler(shuffling), pause=0.005)
            os.kill(worker, signal.SIGKILL)

    def stop(*_):
        raise KeyboardInterrupt

    command = "predict", shuffled, "--model", trained
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(predict_flow, "predict_table", stop)
        killing = pool.submit(kill_a_worker)
        assert large(*command, cells=500).status == 130
        killing.result()
    monkeypatch.setattr(spreading, "shuffle", None)
    assert_same(large(*command, cells=500), seaglass(*command), "predictions")


def test_a_profiles_resources_choose_the_worker_that_trains(
    seaglass, trained, cohort_file, train_flags, tmp_path, monkeypatch
):
    profiles = '[gpu]\nkind = "local"\nworkers = 2\npriority = 5\nresources = { GPU = 1 }'
    (tmp_path / "clusters.toml").write_text(profiles)
    monkeypatch.setenv("SEAGLASS_CLUSTERS", str(tmp_path / "clusters.toml"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = "train", cohort_file, *train_flags, "--cluster", "gpu"
    assert "No Dask worker has the profile's resources" in seaglass(*command).err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")  # a name alone: without a GPU, the CPU trains
    folders = seaglass(*command).folder, trained
    predictions = (pd.read_parquet(each / "predictions.parquet") for each in folders)
    pd.testing.assert_frame_equal(*predictions, atol=1e-3)
