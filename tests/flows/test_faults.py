"""The fault table of docs/operations.md, on real processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pandas as pd
import pytest
from prefect.client.schemas.filters import LogFilter

from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.privacy.accounting.ledger import Ledger
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import dask_server, web_server
from seaglass_tasks.runs.home import work_root
from tests.flows.mishaps import PARTS, SEAGLASS, HeldRun, connect, processes_of, wait_for


@pytest.fixture
def held(tmp_path):
    run = HeldRun(tmp_path)
    yield run
    run.release()


@pytest.fixture
def dask_client(services):
    with connect(os.environ["DASK_SCHEDULER_ADDRESS"]) as client:
        client.wait_for_workers(2, timeout=120)  # an earlier test may have killed one
        yield client


def state_of(held, prefect_client):
    attempt = json.loads((held.out / "_work" / "attempt.json").read_text())
    return prefect_client.read_flow_run(attempt["prefect_flow_run_id"]).state


def test_a_killed_worker_costs_nothing(seaglass, held, dask_client, prefect_client):
    with held.meanwhile(lambda worker: os.kill(worker, signal.SIGKILL)):
        outcome = seaglass(*held.command)
    held.assert_right()
    wait_for(
        lambda: not dask_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    )
    of_run = LogFilter(flow_run_id={"any_": [outcome.run["prefect_flow_run_id"]]})
    wait_for(lambda: any("Wrote part-" in log.message for log in prefect_client.read_logs(of_run)))


def test_a_worker_killed_among_the_teachers_is_charged_for_once(seaglass, dask_client, tmp_path):
    for seed, name in enumerate(["private", "public"]):
        label_windows(example_bars(30_000, seed)).to_parquet(tmp_path / name)
    workers = dask_client.run(os.getpid).values()

    def kill_once_some_have_voted():
        wait_for(lambda: set(work_root().glob("*/*/votes-*")) - earlier)
        os.kill(max(workers), signal.SIGKILL)

    earlier = set(work_root().glob("*/*/votes-*"))
    columns = ["--subject=window", "--time=step", "--label=pattern", "--architecture=gaf-cnn"]
    terms = ["--dataset=killed", "--epsilon=8", "--teachers=150", "--public", tmp_path / "public"]
    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_once_some_have_voted)
        outcome = seaglass("pate", tmp_path / "private", *columns, *terms)
        killing.result()
    (charged,) = Ledger().account("killed").runs.values()
    stated = json.loads((outcome.folder / "privacy.json").read_text())["mechanisms"]
    assert [mechanism.model_dump() for mechanism in charged] == stated
    assert outcome.run["metrics"]["epsilon"] <= 8


def test_a_task_that_kills_its_workers_fails_the_flow(seaglass, held, prefect_client):
    (held.folder / "die").touch()
    outcome = seaglass(*held.command)
    assert (outcome.status, "killed its workers" in outcome.err) == (1, True), outcome.err
    assert state_of(held, prefect_client).is_failed()
    held.assert_unfinished()


@pytest.mark.parametrize(("lost", "message"), [("workers", "no worker"), ("scheduler", "was lost")])
def test_a_lost_cluster_fails_soon_and_a_rerun_keeps_its_parts(
    seaglass, held, prefect_client, monkeypatch, lost, message
):
    def mishap(worker):
        wait_for(lambda: len(held.parts()) == PARTS - 1)
        since.append(time.monotonic())
        if lost == "scheduler":
            os.killpg(os.getpgid(worker), signal.SIGKILL)
        else:
            with connect(address()) as client:
                client.retire_workers(list(client.nthreads()))
                client.run_on_scheduler(
                    lambda dask_scheduler: [
                        dask_scheduler.close_worker(w) for w in list(dask_scheduler.workers)
                    ]
                )
        wait_for(lambda: state_of(held, prefect_client).is_final(), 60)

    since = []
    with (
        dask_server(2, preload=["seaglass_flows.explain", "seaglass_tasks.explain"]) as address,
        held.meanwhile(mishap),
    ):
        profiles = held.folder / "clusters.toml"
        profiles.write_text(f'[other]\nkind = "existing"\naddress = "{address()}"\nwait = 3')
        monkeypatch.setenv("SEAGLASS_CLUSTERS", str(profiles))
        outcome = seaglass(*held.command, "--cluster", "other")
        assert time.monotonic() - since[0] < 60
    assert (outcome.status, message in outcome.err) == (1, True), outcome.err
    assert state_of(held, prefect_client).is_failed()
    held.assert_unfinished()

    kept = held.parts()
    assert seaglass(*held.command, "--seed", 1).status == 2  # other settings never share parts
    assert seaglass(*held.command).status == 0
    held.assert_right()
    assert kept.items() < held.parts().items()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_flow_leaves_no_process_and_can_be_finished(
    seaglass, held, bare_environment, sent, status
):
    command = [*SEAGLASS, *map(str, held.command), "--workers", "1"]
    flow = subprocess.Popen(command, env=bare_environment, stderr=subprocess.PIPE, text=True)
    try:
        held.held_worker()
        second = seaglass(*held.command)
        assert (second.status, "Another run is writing" in second.err) == (2, True), second.err
        flow.send_signal(sent)
        assert "Traceback" not in flow.communicate(timeout=60)[1]
    finally:
        flow.kill()
    assert flow.returncode == status
    wait_for(lambda: not processes_of(bare_environment["SEAGLASS_HOME"]), 20)
    held.assert_unfinished()
    held.release()
    assert seaglass(*held.command).status == 0
    held.assert_right()


def fail_in_the_last_part(seaglass, held, error):
    """The model raises once the other parts are written, for as long as the gate is there."""
    source = held.folder / "held_model.py"
    waits = f'if len(list(HERE.glob("out/steps.parquet/part-*"))) == {PARTS - 1}: raise {error}'
    source.write_text(
        source.read_text().replace("time.sleep(0.2)", f"time.sleep(0.2)\n{' ' * 16}{waits}")
    )
    return seaglass(*held.command)


def test_late_bad_input_keeps_finished_parts_and_an_edit_replaces_only_them(
    seaglass, held, dask_client
):
    assert fail_in_the_last_part(seaglass, held, 'seaglass.InputError("Bad.")').status == 2
    assert len(held.parts()) == PARTS - 1
    held.release()
    draft = held.out / "steps.parquet" / f".part-000002.parquet.{'0' * 32}"  # of a killed worker
    for path in (draft, mine := held.out / "test.parquet", report := held.out / "report.html"):
        path.write_text("mine")
    refused = seaglass(*held.command)
    assert (refused.status, "report.html" in refused.err, report.read_text()) == (2, True, "mine")
    report.unlink()

    source = held.folder / "held_model.py"
    source.write_text(source.read_text().replace("return torch.tanh", "return 2 * torch.tanh"))
    assert seaglass(*held.command).status == 2  # the parts of two models never meet
    listed = seaglass(*held.command, "--overwrite").run["files"]
    held.assert_right(factor=2)
    files = {path for path in held.out.rglob("*") if path.is_file()}
    assert files == {mine, *(held.out / name for name in listed)}


def test_a_folder_removed_in_mid_run_gets_one_message(seaglass, held, dask_client):
    def remove(_):
        wait_for(lambda: len(held.parts()) == PARTS - 1)
        shutil.rmtree(held.out)

    with held.meanwhile(remove):
        outcome = seaglass(*held.command)
    assert (outcome.status, "was removed while" in outcome.err) == (1, True), outcome.err
    assert not held.out.exists()


def test_a_tracking_outage_costs_no_results(seaglass, held, mlflow_client, monkeypatch):
    with ExitStack() as server, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", server.enter_context(web_server("mlflow", listen())))
        patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "180")  # it is still starting
        with held.meanwhile(lambda _: server.close()):
            outcome = seaglass(*held.command)
    held.assert_right()
    assert not outcome.run["tracked"]

    assert seaglass("track", held.out).status == 0
    logged = mlflow_client.get_run(outcome.run["mlflow_run_id"])
    assert outcome.run["tracked"]
    assert (logged.info.status, logged.data.metrics) == ("FINISHED", outcome.run["metrics"])


def test_a_full_disk_fails_clearly_and_a_rerun_finishes(seaglass, held):
    held.release()
    held.out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600k", "small", held.out]).returncode:
        pytest.skip("a small file system can be mounted only by root")
    try:
        outcome = seaglass(*held.command)
        assert (outcome.status, "No space left" in outcome.err) == (1, True), outcome.err
        held.assert_unfinished()
        subprocess.run(["mount", "-o", "remount,size=50m", held.out], check=True)
        assert seaglass(*held.command).status == 0
        held.assert_right()
    finally:
        subprocess.run(["umount", "--lazy", held.out], check=True)


def test_a_worker_of_another_version_is_refused_before_the_fan_out(seaglass, held, dask_client):
    def pretend(version):
        import seaglass

        seaglass.__version__, earlier = version, seaglass.__version__
        return earlier

    (ours,) = set(dask_client.run(pretend, "0.0").values())
    try:
        outcome = seaglass(*held.command)
    finally:
        dask_client.run(pretend, ours)
    assert (outcome.status, "has Seaglass 0.0" in outcome.err) == (2, True), outcome.err
    assert not held.out.exists()


@pytest.mark.parametrize(
    ("variable", "address"),
    [
        ("PREFECT_API_URL", "http://127.0.0.1:{}/api"),
        ("MLFLOW_TRACKING_URI", "http://user:secret@127.0.0.1:{}"),
        ("DASK_SCHEDULER_ADDRESS", "tcp://127.0.0.1:{}"),
    ],
)
def test_an_unreachable_service_is_named(seaglass, held, monkeypatch, variable, address):
    with listen() as ours:
        monkeypatch.setenv(variable, address.format(ours.getsockname()[1]))
    outcome = seaglass(*held.command)
    assert (outcome.status, variable in outcome.err) == (2, True), outcome.err
    assert "secret" not in outcome.err
    assert not held.out.exists()


def test_a_command_and_a_bare_script_start_at_once_in_an_empty_home_behind_a_proxy(
    held, bare_environment, cohort_file, train_flags
):
    held.release()
    script = held.folder / "notebook.py"  # without a main guard
    script.write_text(
        "from seaglass_flows.services import run_flow\n"
        "from seaglass_tasks.settings.explain import ExplainSettings\n"
        f"run_flow(ExplainSettings(**{held.settings!r}, workers=1))\n"
    )
    commands = [[sys.executable, script], [*SEAGLASS, "train", cohort_file, *train_flags]]
    with socket.socket() as proxy:  # it refuses every connection
        proxy.bind(("127.0.0.1", 0))
        env = {k: v for k, v in bare_environment.items() if not k.lower().endswith("_proxy")}
        env["HTTP_PROXY"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        runs = [subprocess.Popen(c, env=env, cwd=held.folder) for c in commands]
        assert [run.wait(timeout=400) for run in runs] == [0, 0]
    held.assert_right()
    home = held.folder / "home"
    assert len(pd.read_parquet(next(home.glob("runs/train-*/predictions.parquet"))))
    assert not processes_of(home)
    assert not list(held.folder.glob("ml*"))  # no stray store


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from seaglass_flows.cli import run_command\n"
        "assert run_command(['--help']) == run_command(['explain', '--help']) == 0\n"
        "assert not {'torch', 'prefect', 'mlflow', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
