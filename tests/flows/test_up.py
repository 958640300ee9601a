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
    """A run of `explain` in the home's store, as a killed `up` of release 0.1.0 leaves it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEAGLASS_HOME", str(home))
        with (
            web_server("api", listen()) as url,
            httpx.Client(base_url=f"{url}/api", timeout=180) as api,
        ):

            def post(path, **body):
                return api.post(path, json=body).raise_for_status().json()

            flow = post("/flows/", name="explain")["id"]
            former = {"name": "seaglass", "entrypoint": "seaglass_flows.explain.explain"}
            served = post("/deployments/", **former, flow_id=flow, concurrency_limit=1)["id"]
            run = post(f"/deployments/{served}/create_flow_run")["id"]
            for kind in ("PENDING", "RUNNING"):
                assert (
                    post(f"/flow_runs/{run}/set_state", state={"type": kind})["status"] == "ACCEPT"
                )
    return run


@pytest.fixture(scope="module")
def up(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("up")
    home = folder / "home"
    (folder / "schedules.toml").write_text(
        '[nightly]\nflow = "predict"\ncron = "0 2 * * *"\n'
        f'[nightly.settings]\ndata = "{folder}/growing.csv"\n'
        f'model = "{trained}"\nout = "{folder}/nights"'
    )
    example_bars(2_000).to_parquet(folder / "bars.parquet")
    earlier = ["candles", folder / "bars.parquet", "--out", folder / "earlier"]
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
        listing, prefect = prefect, prefect.partition("/deployments")[0]
        with httpx.Client(base_url=f"{prefect}/api", timeout=60, follow_redirects=True) as api:
            yield SimpleNamespace(
                folder=folder,
                home=home,
                abandoned=abandoned,
                api=api,
                prefect=prefect,
                mlflow=mlflow.partition("/#")[0],
                runs=mlflow,
                listing=listing,
                dask=dask,
            )
        process.send_signal(signal.SIGINT)
        process.wait(60)
        assert not processes_of(home)
    finally:
        process.kill()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1500, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


def deployment(up, name):
    return up.api.get(f"/deployments/name/{name}").raise_for_status().json()


def state(up, run_id):
    return up.api.get(f"/flow_runs/{run_id}").json()["state"]


def ended(up, run_id):
    final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
    wait_for(lambda: state(up, run_id)["type"] in final)
    return state(up, run_id)


def fill_form(up, page, flow, fields):
    page.goto(f"{up.prefect}/deployments/deployment/{deployment(up, f'{flow}/{flow}')['id']}/run")
    fill(page, fields)


def fill(page, fields):
    for label, value in fields.items():
        page.get_by_label(re.compile(rf"^{label}( \(Optional\))?$")).fill(str(value))


def unfold(page, group):
    label = page.get_by_text(f"{group} (Optional)", exact=True)
    page.locator(".group").filter(has=label).last.get_by_role("tab", name="Change").click()


def start(up, name, settings):
    created = f"/deployments/{deployment(up, name)['id']}/create_flow_run"
    answer = up.api.post(created, json={"parameters": {"settings": settings}})
    return answer.raise_for_status().json()["id"]


def artifacts(up, run_id):
    of_run = {"flow_runs": {"id": {"any_": [run_id]}}}
    return up.api.post("/artifacts/filter", json=of_run).json()


def submit(page):
    """The new run's id. The UI's own link to it shows for a few seconds only."""
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.status == 201, created.value.text()
    return created.value.json()["id"]


def open_in_prefect(up, page, run_id):
    """The addresses that come to head a new run's page, by their text. It is never reloaded."""
    page.goto(f"{up.prefect}/runs/flow-run/{run_id}")
    assert ended(up, run_id)["type"] == "COMPLETED", state(up, run_id)["message"]
    first = page.get_by_role("log").get_by_role("listitem").first
    expect(first.get_by_role("link").first).to_be_in_viewport(timeout=PATIENCE)
    return dict(re.findall(r"(Open [^:]+): (\S+)", first.inner_text()))


def follow(page, text):
    """Click a link that is in view, and give the page that it opens."""
    link = page.get_by_role("link", name=text, exact=True).first
    expect(link).to_be_in_viewport(timeout=PATIENCE)
    if link.get_attribute("target") != "_blank":
        link.click()
        return page
    with page.expect_popup() as opened:
        link.click()
    return opened.value


def shows(page, text):
    expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENCE)


@pytest.fixture(scope="module")
def earlier(up):
    """The folder of the command that ran before `up` did, and its address."""
    run = json.loads((up.folder / "earlier" / "run.json").read_text())
    return up.folder / "earlier", f"{up.mlflow}/folders/{run['mlflow_run_id']}/"


def test_an_earlier_command_line_run_is_in_both_servers(up):
    run = json.loads((up.folder / "earlier" / "run.json").read_text())
    assert state(up, run["prefect_flow_run_id"])["type"] == "COMPLETED"
    of_run = {"flow_runs": {"id": {"any_": [run["prefect_flow_run_id"]]}}}
    tasks = up.api.post("/task_runs/filter", json=of_run).json()
    assert {task["state_type"] for task in tasks} == {"COMPLETED"}
    logged = httpx.get(
        f"{up.mlflow}/api/2.0/mlflow/runs/get?run_id={run['mlflow_run_id']}", timeout=60
    )
    assert logged.json()["run"]["info"]["status"] == "FINISHED"


def test_the_printed_address_leads_to_an_earlier_runs_report(up, page):
    page.goto(up.runs)
    page.get_by_role("link", name="candles of bars.parquet").first.click()
    shows(follow(page, "Open the report"), "How to read the gallery")


def test_only_a_runs_listed_files_are_served(up, earlier):
    folder, url = earlier
    (folder / "notes.txt").write_text("mine")
    windows = httpx.get(f"{url}windows.parquet", timeout=60)
    assert windows.content == (folder / "windows.parquet").read_bytes()
    assert "report.html" in httpx.get(url).text and "notes" not in httpx.get(url).text
    for other in (f"{url}notes.txt", f"{url}..%2Fbars.parquet", f"{up.mlflow}/folders/absent/"):
        assert httpx.get(other).status_code == 404
    assert httpx.get(url, headers={"Host": "rebound.example"}).status_code == 403
    (folder / "windows.parquet").unlink()
    (folder / "windows.parquet").symlink_to(up.folder / "bars.parquet")
    assert httpx.get(f"{url}windows.parquet").status_code == 404
    moved = folder.rename(up.folder / "moved")
    try:
        assert "seaglass track" in httpx.get(f"{url}report.html").text
    finally:
        moved.rename(folder)


def test_a_reports_scripts_are_strangers_to_the_uis(up, page, earlier):
    page.goto(f"{earlier[1]}report.html")
    assert page.evaluate("origin") == "null"
    reach = "to => fetch(to, {mode: 'no-cors'}).then(_ => 'answered', _ => 'blocked')"
    assert page.evaluate(reach, f"{up.mlflow}/version") == "blocked"


def test_a_run_that_ended_with_an_earlier_up_is_crashed_and_frees_its_flow(up):
    assert state(up, up.abandoned)["type"] == "CRASHED"
    assert deployment(up, "explain/seaglass")["global_concurrency_limit"]["active_slots"] == 0


def test_from_the_forms_to_a_model_its_reports_and_its_figures(up, page, cohort_file):
    columns = {"Subject": "patient", "Time": "hour", "Label": "deteriorated"}
    fill_form(up, page, "train", {"Run Name": "first-try", "Data": f"{cohort_file}\n"} | columns)
    expect(page.get_by_label("Epochs")).to_have_count(0)
    unfold(page, "Training")
    unfold(page, "Results and workers")
    fill(page, {"Epochs": 2, "Out": "first"})
    links = open_in_prefect(up, page, training := submit(page))
    assert up.api.get(f"/flow_runs/{training}").json()["name"] == "first-try"
    report = follow(page, links["Open the report"])
    shows(report.frame_locator("iframe#html"), "How well the model predicts deteriorated")
    report.close()
    page.goto(links["Open this run in MLflow"])
    shows(page, "models:/deteriorated-gru/1")
    shows(follow(page, "Open the registered model"), "Version 1")

    fill_form(up, page, "explain", {"Data": cohort_file, "Model": "first"})
    links = open_in_prefect(up, page, explaining := submit(page))
    shows(page, "explain first on cohort.csv")
    report = follow(page, links["Open the report"])
    report.locator("#next").click()  # its scripts work in their sandbox
    expect(report).to_have_url(re.compile("/folders/.*#subject="))
    report.close()
    assert not list(up.home.glob(f"artifacts/{report.url.split('/')[4]}/**/report.html"))
    figure = next(each for each in artifacts(up, explaining) if "base64" in str(each["data"]))
    page.goto(f"{up.prefect}/artifacts/artifact/{figure['id']}")
    page.wait_for_function("[...document.images].some(image => image.naturalWidth > 500)")
    assert "base64" not in page.locator("body").inner_text()
    page.goto(links["Open this run in MLflow"])
    back = page.get_by_role("link", name="Open this run in Prefect")
    expect(back).to_have_attribute("href", re.compile(explaining), timeout=PATIENCE)
    shows(follow(page, "Open the model's run"), "first-try")


def test_a_rejected_form_says_why_in_view(up, page):
    fill_form(up, page, "predict", {"Model": "first"})
    page.get_by_role("button", name="Submit").click()
    said = page.get_by_text(re.compile("Error creating.*'data' is a required"))
    expect(said).to_be_in_viewport(timeout=PATIENCE)


def test_an_error_reaches_the_open_page_and_names_the_forms_field(up, page):
    settings = {"bars": [str(up.folder / "bars.parquet")], "split_at": ["2020-01-01", "2020-01-02"]}
    run_id = start(up, "candles/candles", settings)
    page.goto(f"{up.prefect}/runs/flow-run/{run_id}")
    assert "choose “Split At” dates" in ended(up, run_id)["message"]
    expect(page.get_by_role("log")).to_contain_text("choose “Split At” dates", timeout=PATIENCE)


def test_pate_from_the_form_to_its_epsilon_curve_and_its_budget(up, page):
    for seed, (name, bars) in enumerate([("private", 30_000), ("public", 10_000)]):
        label_windows(example_bars(bars, seed)).to_parquet(up.folder / f"{name}.parquet")
    fields = {"Subject": "window", "Time": "step", "Label": "pattern", "Dataset": "bars"}
    files = {"Data": up.folder / "private.parquet", "Public": up.folder / "public.parquet"}
    fill_form(up, page, "pate", fields | files | {"Epsilon": 8})
    unfold(page, "Training")
    page.get_by_role("button", name=re.compile("^(Select )?Architecture")).click()
    page.get_by_role("option", name="gaf-cnn").click()
    links = open_in_prefect(up, page, submit(page))
    page.goto(links["Open this run in MLflow"])
    shows(follow(page, "Open the dataset's budget"), "bars: 1 run, ε =")
    page.goto(links["Open this run in MLflow"])
    shows(page, "privacy.delta")
    page.get_by_role("link", name="epsilon", exact=True).click()
    page.locator(".js-plotly-plot .scatterlayer path.js-line").first.wait_for(state="attached")


def test_cancelling_leaves_nothing_running_and_retry_finishes(up, page, tmp_path, monkeypatch):
    held = HeldRun(tmp_path)
    run_id = start(up, "explain/seaglass", held.settings)  # the former name still works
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

    def unfinished_bars():
        return [a for a in artifacts(up, run_id) if a["type"] == "progress" and a["data"] < 100]

    assert unfinished_bars()
    kept = held.parts()
    page.reload()
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("button", name="Retry").click()
    wait_for(lambda: state(up, run_id)["type"] != "CANCELLED", 60)
    assert ended(up, run_id)["type"] == "COMPLETED"
    held.assert_right()
    assert kept.items() <= held.parts().items()
    assert not unfinished_bars()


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


def test_each_flow_has_a_deployment_of_its_own_name(up, page):
    names = sorted(each["name"] for each in up.api.post("/deployments/filter").json())
    assert names == sorted(["nightly", "seaglass", *(settings.flow for settings in DEPLOYED)])
    page.goto(up.listing)
    expect(page.get_by_role("row")).to_have_count(1 + len(names), timeout=PATIENCE)


@pytest.mark.parametrize(
    "settings", [{"seed": -1}, {"sede": 1}, {"example": "other"}, {"out": "s3://key:secret@bucket"}]
)
def test_the_server_checks_values_before_it_stores_them(up, settings):
    demo = deployment(up, "demo/demo")
    assert not demo["parameter_openapi_schema"].get("required")
    created = f"/deployments/{demo['id']}/create_flow_run"
    assert up.api.post(created, json={"parameters": {"settings": settings}}).status_code == 409


def test_a_click_that_meets_another_write_is_not_lost(up):
    created = f"/deployments/{deployment(up, 'candles/candles')['id']}/create_flow_run"
    run = {"parameters": {"settings": {"bars": ["bars.csv"]}}, "state": {"type": "PENDING"}}
    path = up.home / "prefect" / "prefect.db"
    with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
        database.execute("BEGIN IMMEDIATE")
        threading.Timer(1, database.rollback).start()
        answer = up.api.post(created, json=run)
    assert answer.status_code == 201


def test_another_sites_page_cannot_start_a_run(up, page):
    demo = deployment(up, "demo/demo")["id"]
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
    ("server", "paths"),
    [("api", {"/api/admin/settings": 200}), ("mlflow", {"/version": 200, "/folders/absent/": 404})],
)
def test_with_a_password_both_servers_ask_for_it(server, paths):
    with (
        environment({"PREFECT_SERVER_API_AUTH_STRING": "ada:pass"}),
        web_server(server, listen()) as url,
    ):
        for path, signed_in in paths.items():
            codes = [
                httpx.get(url + path, auth=auth, timeout=180).status_code
                for auth in (None, ("ada", "x"), ("ada", "pass"))
            ]
            assert codes == [401, 401, signed_in]
