"""`seaglass up`, used as people use it: through the two UIs, in Chromium."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass_flows.catalog import DEPLOYED
from seaglass_flows.cli import run_command
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import environment, web_server
from tests.flows.conftest import bare
from tests.flows.mishaps import SEAGLASS, HeldRun, connect, processes_of, wait_for

PATIENCE = 60_000  # milliseconds


def free_port():
    with listen() as socket:
        return socket.getsockname()[1]


def leave_running(home):
    """A run of `explain` in the home's store, as an `up` that was killed in mid-run leaves it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEAGLASS_HOME", str(home))
        with (
            web_server("api", listen()) as url,
            httpx.Client(base_url=f"{url}/api", timeout=180) as api,
        ):

            def post(path, **body):
                return api.post(path, json=body).raise_for_status().json()

            flow = post("/flows/", name="explain")["id"]
            served = post("/deployments/", name="seaglass", flow_id=flow, concurrency_limit=1)["id"]
            run = post(f"/deployments/{served}/create_flow_run")["id"]
            for kind in ("PENDING", "RUNNING"):
                assert (
                    post(f"/flow_runs/{run}/set_state", state={"type": kind})["status"] == "ACCEPT"
                )
    return run


@pytest.fixture(scope="module")
def up(tmp_path_factory, trained, cohort_file):
    folder = tmp_path_factory.mktemp("up")
    home = folder / "home"
    (folder / "schedules.toml").write_text(
        '[nightly]\nflow = "predict"\ncron = "0 2 * * *"\n'
        f'[nightly.settings]\ndata = "{folder}/growing.csv"\n'
        f'model = "{trained}"\nout = "{folder}/nights"'
    )
    earlier = ["predict", cohort_file, "--model", trained, "--out", folder / "earlier"]
    subprocess.run([*SEAGLASS, *earlier], env=bare(home), check=True)
    abandoned = leave_running(home)
    ports = {name: free_port() for name in ("prefect", "mlflow", "dask")}
    flags = [f"--{name}-port={port}" for name, port in ports.items()]
    command = [*SEAGLASS, "up", "--schedules=schedules.toml", *flags]
    process = subprocess.Popen(
        command, env=bare(home), cwd=folder, stdout=subprocess.PIPE, text=True
    )
    try:
        prefect, mlflow, dask = (process.stdout.readline().split()[1] for _ in ports)
        prefect = prefect.removesuffix("/deployments")
        with httpx.Client(base_url=f"{prefect}/api", timeout=60, follow_redirects=True) as api:
            yield SimpleNamespace(
                folder=folder,
                home=home,
                abandoned=abandoned,
                api=api,
                prefect=prefect,
                mlflow=mlflow,
                dask=dask,
            )
        process.send_signal(signal.SIGINT)
        process.wait(60)
        assert not processes_of(home)
    finally:
        process.kill()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1500, "height": 1000})
    page.set_default_timeout(PATIENCE)
    yield page
    page.close()


def deployment(up, name):
    return up.api.get(f"/deployments/name/{name}").raise_for_status().json()


def state(up, run_id):
    return up.api.get(f"/flow_runs/{run_id}").json()["state"]


def ended(up, run_id):
    final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
    wait_for(lambda: state(up, run_id)["type"] in final)
    return state(up, run_id)


def fill_form(up, page, flow, fields):
    page.goto(f"{up.prefect}/deployments/deployment/{deployment(up, f'{flow}/seaglass')['id']}/run")
    for label, value in fields.items():
        page.get_by_label(re.compile(rf"^{label}( \(Optional\))?$")).fill(str(value))


def submit(page):
    """The new run's id. The UI's own link to it shows for a few seconds only."""
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.status == 201, created.value.text()
    return created.value.json()["id"]


def follow_to_mlflow(up, page, run_id):
    assert ended(up, run_id)["type"] == "COMPLETED", state(up, run_id)["message"]
    page.goto(f"{up.prefect}/runs/flow-run/{run_id}")
    expect(page.get_by_text("Completed").first).to_be_visible(timeout=PATIENCE)
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_role("link", name=re.compile("Summary")).click()
    page.goto(page.get_by_role("link", name="Open this run in MLflow").first.get_attribute("href"))
    back = page.get_by_role("link", name="Open this run in Prefect")
    expect(back).to_have_attribute("href", re.compile(run_id), timeout=PATIENCE)


def test_an_earlier_command_line_run_is_in_both_servers(up):
    run = json.loads((up.folder / "earlier" / "run.json").read_text())
    assert state(up, run["prefect_flow_run_id"])["type"] == "COMPLETED"
    of_run = {"flow_runs": {"id": {"any_": [run["prefect_flow_run_id"]]}}}
    assert [t["state_type"] for t in up.api.post("/task_runs/filter", json=of_run).json()] == [
        "COMPLETED"
    ]
    logged = httpx.get(
        f"{up.mlflow}/api/2.0/mlflow/runs/get?run_id={run['mlflow_run_id']}", timeout=60
    )
    assert logged.json()["run"]["info"]["status"] == "FINISHED"


def test_a_run_that_ended_with_an_earlier_up_is_crashed_and_frees_its_flow(up):
    assert state(up, up.abandoned)["type"] == "CRASHED"
    assert deployment(up, "explain/seaglass")["global_concurrency_limit"]["active_slots"] == 0


def test_explain_from_the_form_to_a_figure_in_mlflow(up, page, trained, cohort_file):
    fill_form(up, page, "explain", {"Data": cohort_file, "Model": trained})
    follow_to_mlflow(up, page, submit(page))
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("figures", exact=True).first.click()
    page.get_by_text(re.compile(r"\.png$")).first.click()
    page.wait_for_function("[...document.images].some(image => image.naturalWidth > 500)")


def test_an_error_names_the_forms_field(up):
    example_bars(2_000).to_parquet(up.folder / "bars.parquet")
    settings = {"bars": [str(up.folder / "bars.parquet")], "split_at": ["2020-01-01", "2020-01-02"]}
    created = f"/deployments/{deployment(up, 'candles/seaglass')['id']}/create_flow_run"
    run_id = up.api.post(created, json={"parameters": {"settings": settings}}).json()["id"]
    assert "choose “Split At” dates" in ended(up, run_id)["message"]


def test_pate_from_the_form_to_the_epsilon_curve(up, page):
    for seed, (name, bars) in enumerate([("private", 30_000), ("public", 10_000)]):
        label_windows(example_bars(bars, seed)).to_parquet(up.folder / f"{name}.parquet")
    fields = {"Subject": "window", "Time": "step", "Label": "pattern", "Dataset": "bars"}
    files = {"Data": up.folder / "private.parquet", "Public": up.folder / "public.parquet"}
    fill_form(up, page, "pate", fields | files | {"Epsilon": 8})
    page.get_by_role("button", name=re.compile("^(Select )?Architecture")).click()
    page.get_by_role("option", name="gaf-cnn").click()
    follow_to_mlflow(up, page, submit(page))
    page.get_by_role("link", name="epsilon", exact=True).click()
    page.locator(".js-plotly-plot .scatterlayer path.js-line").first.wait_for(state="attached")


def test_cancelling_leaves_nothing_running_and_retry_finishes(up, page, tmp_path, monkeypatch):
    held = HeldRun(tmp_path)
    created = f"/deployments/{deployment(up, 'explain/seaglass')['id']}/create_flow_run"
    run_id = up.api.post(created, json={"parameters": {"settings": held.settings}}).json()["id"]
    try:
        wait_for(lambda: (tmp_path / "held").exists() or state(up, run_id)["type"] == "FAILED")
        assert state(up, run_id)["type"] == "RUNNING", state(up, run_id)["message"]
        flow = [p for p in processes_of(up.home) if "prefect.engine" in p.cmdline()]
        page.goto(f"{up.prefect}/runs/flow-run/{run_id}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Cancel").click()
        page.get_by_role("button", name=re.compile("Confirm|Cancel (flow )?run", re.I)).click()
        assert ended(up, run_id)["type"] == "CANCELLED"
        wait_for(lambda: flow and not any(process.is_running() for process in flow), 60)
    finally:
        held.release()
    held.assert_unfinished()
    address = json.loads((up.home / "up.json").read_text())["DASK_SCHEDULER_ADDRESS"]
    monkeypatch.setenv("SEAGLASS_HOME", str(up.home))  # which holds the cluster's key
    with connect(address) as dask:
        wait_for(
            lambda: not dask.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 60
        )

    kept = held.parts()
    page.reload()
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("button", name="Retry").click()
    wait_for(lambda: state(up, run_id)["type"] != "CANCELLED", 60)
    assert ended(up, run_id)["type"] == "COMPLETED"
    held.assert_right()
    assert kept.items() <= held.parts().items()


def test_three_nights_on_a_growing_file(up, cohort_file):
    nightly, table = deployment(up, "predict/nightly")["id"], pd.read_csv(cohort_file)
    first = datetime(2025, 3, 1, tzinfo=UTC)

    def pass_nights(start, count):
        span = {
            "start_time": first + timedelta(start),
            "end_time": first + timedelta(start + count),
        }
        body = {name: time.isoformat() for name, time in span.items()}
        up.api.post(
            f"/deployments/{nightly}/schedule",
            json=body | {"min_runs": 0, "min_time": 86400 * count},
        ).raise_for_status()
        due = {"flow_runs": {"expected_start_time": {"before_": body["end_time"]}}}
        runs = up.api.post("/flow_runs/filter", json=due).json()
        assert [ended(up, run["id"])["type"] for run in runs] == ["COMPLETED"] * (start + count)
        return up.api.post("/flow_runs/filter", json=due | {"sort": "START_TIME_ASC"}).json()

    table.head(100).to_csv(up.folder / "growing.csv", index=False)
    pass_nights(0, 1)
    table.head(200).to_csv(up.folder / "growing.csv", index=False)
    runs = pass_nights(1, 2)  # both are due at once
    assert all(earlier["end_time"] <= later["start_time"] for earlier, later in pairwise(runs))
    rows = {
        p.parent.name: len(pd.read_parquet(p))
        for p in up.folder.glob("nights/*/predictions.parquet")
    }
    assert rows == {"2025-03-01_020000": 100, "2025-03-02_020000": 200, "2025-03-03_020000": 200}


@pytest.mark.parametrize("settings", DEPLOYED)
def test_every_flow_has_a_form_with_described_fields(up, settings):
    schema = deployment(up, f"{settings.flow}/seaglass")["parameter_openapi_schema"]
    fields = schema["definitions"][settings.__name__]["properties"]
    assert set(fields) == set(settings.model_fields)
    assert all(field.get("description") for field in fields.values())


@pytest.mark.parametrize(
    "settings", [{"seed": -1}, {"sede": 1}, {"example": "other"}, {"out": "s3://key:secret@bucket"}]
)
def test_the_server_checks_values_before_it_stores_them(up, settings):
    demo = deployment(up, "demo/seaglass")
    assert not demo["parameter_openapi_schema"].get("required")
    created = f"/deployments/{demo['id']}/create_flow_run"
    assert up.api.post(created, json={"parameters": {"settings": settings}}).status_code == 409


def test_a_click_that_meets_another_write_is_not_lost(up):
    created = f"/deployments/{deployment(up, 'candles/seaglass')['id']}/create_flow_run"
    run = {"parameters": {"settings": {"bars": ["bars.csv"]}}, "state": {"type": "PENDING"}}
    path = up.home / "prefect" / "prefect.db"
    with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
        database.execute("BEGIN IMMEDIATE")
        threading.Timer(1, database.rollback).start()
        answer = up.api.post(created, json=run)
    assert answer.status_code == 201


def test_another_sites_page_cannot_start_a_run(up, page):
    demo = deployment(up, "demo/seaglass")["id"]
    page.goto(f"{up.mlflow}/health")  # any other origin
    send = "([to, mode]) => fetch(to, {method: 'POST', mode, body: new Blob(['{}'])}).catch(_ => 0)"
    for mode in ("no-cors", "cors"):
        page.evaluate(send, [f"{up.prefect}/api/deployments/{demo}/create_flow_run", mode])
    assert (
        up.api.post("/flow_runs/count", json={"deployments": {"id": {"any_": [demo]}}}).json() == 0
    )
    for server in (up.prefect, up.mlflow):
        assert httpx.get(server, headers={"Host": "rebound.example"}).status_code == 403
        assert httpx.get(server, headers={"Origin": "http://other.example"}).status_code == 403
    assert httpx.get(up.dask).is_success


def test_a_taken_port_and_an_open_host_are_refused(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", os.environ | {"SEAGLASS_HOME": str(tmp_path)})
    with listen() as taken:
        assert run_command(["up", "--prefect-port", str(taken.getsockname()[1])]) == 2
    assert "choose another with --prefect-port" in capsys.readouterr().err
    assert run_command(["up", "--host", "0.0.0.0"]) == 2
    assert "PREFECT_API_AUTH_STRING" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("server", "path"), [("api", "/api/admin/settings"), ("mlflow", "/version")]
)
def test_with_a_password_both_servers_ask_for_it(server, path):
    with (
        environment({"PREFECT_SERVER_API_AUTH_STRING": "ada:pass"}),
        web_server(server, listen()) as url,
    ):
        codes = [
            httpx.get(url + path, auth=auth, timeout=180).status_code
            for auth in (None, ("ada", "x"), ("ada", "pass"))
        ]
    assert codes == [401, 401, 200]
