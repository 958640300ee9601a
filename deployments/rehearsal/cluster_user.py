"""What a user does with the stack. cluster.py runs this with the Prefect worker's variables."""

import json
import os
import subprocess
import sys
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil
from distributed import Client, Security
from harness import check, wait_for
from mlflow import MlflowClient
from prefect import get_client
from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from upath import UPath

from seaglass import Model
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.accounting.mechanisms import RECORDS
from seaglass_flows.catalog import DEPLOYED
from seaglass_flows.dask.cluster import find_profile
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.locking import exclusive
from seaglass_tasks.runs.storage import read_json, read_parquet, write_table

BUCKET = UPath("s3://seaglass")
COHORT, PUBLIC = (BUCKET / "data" / f"{name}.parquet" for name in ("cohort", "public"))
NIGHTLY = BUCKET / "runs" / "nightly"  # the `out` that prefect.yaml saves
TABLE = {"data": str(COHORT), **COLUMNS.model_dump(include={"subject", "time", "label"})}


def main() -> None:
    write_table(COHORT, example_cohort(1000))
    write_table(PUBLIC, example_cohort(200, seed=1))
    with get_client(sync_client=True) as prefect:
        deployed = prefect.read_deployments()
    check("every flow and the nightly example are deployed", len(deployed) == len(DEPLOYED) + 1)
    check_doors()
    trained = train()
    explained = explain()
    check_equal_to_a_local_run(trained, explained)
    check_second_runs_are_refused(trained)
    pate()
    large_table(trained)
    BUCKET.fs.get(BUCKET.path, "bucket", recursive=True)  # for cluster.py to search


def start(deployment: str, **settings: Any) -> FlowRun:
    parameters = {"settings": settings} if settings else None
    return run_deployment(deployment, parameters=parameters, timeout=900, poll_interval=2)


def complete(deployment: str, **settings: Any) -> FlowRun:
    run = start(deployment, **settings)
    check(f"{deployment} completed on the work pool", run.state.is_completed(), run.state)
    return run


def dask_client() -> Client:
    profile = find_profile("default")
    return Client(profile.address, security=profile.security, set_as_default=False)


def check_doors() -> None:
    password = os.environ["MLFLOW_TRACKING_PASSWORD"]
    prefect = f"{os.environ['PREFECT_API_URL']}/flows/count"
    mlflow = f"{os.environ['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/experiments/search"
    answers = [
        httpx.post(prefect),
        httpx.post(mlflow),
        httpx.get(os.environ["AWS_ENDPOINT_URL"] + "/seaglass"),
    ]
    statuses = [answer.status_code for answer in answers]
    check("Prefect, MLflow and S3 ask for credentials", statuses == [401, 401, 403], statuses)

    page = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    answers = [httpx.options(prefect, headers=page)]
    answers += [httpx.post(mlflow, headers=page, auth=("admin", password))]
    statuses = [answer.status_code for answer in answers]
    check("both servers refuse another site's page", statuses == [400, 403], statuses)

    with dask_client() as dask:
        dask.wait_for_workers(2, timeout=300)
        workers = list(dask.nthreads())
    check("two Dask workers joined over TLS", all(w.startswith("tls://") for w in workers), workers)
    try:
        Client("tcp://scheduler:8786", timeout=3, security=Security()).close()
        refused = False
    except OSError:
        refused = True
    check("the scheduler refuses a client without TLS", refused)


def train() -> UPath:
    complete("train/train", **TABLE, epochs=3, model_name="deterioration")
    MlflowClient().set_registered_model_alias("deterioration", "champion", "1")
    [folder] = (BUCKET / "runs").glob("train-*")
    return folder


def explain() -> UPath:
    run = complete("explain/nightly")
    with dask_client() as dask:
        tasks = dask.run(lambda dask_worker: dask_worker.state.executed_count)
    check("both Dask workers did some of it", min(tasks.values()) > 0, tasks)

    parts = {f"Wrote {part.name}." for part in NIGHTLY.glob("attributions.parquet/*")}
    with get_client(sync_client=True) as prefect:
        its_own = LogFilter(flow_run_id={"any_": [run.id]})
        wait_for(
            "the logs", lambda: parts <= {log.message for log in prefect.read_logs(its_own)}, 60
        )
    check(f"the workers' log lines reached Prefect ({len(parts)} parts)", parts)

    mlflow, stated = MlflowClient(), read_json(NIGHTLY / "run.json")
    experiments = [experiment.experiment_id for experiment in mlflow.search_experiments()]
    runs = mlflow.search_runs(experiments)
    check("MLflow has one run for each flow run", len(runs) == 2, runs)
    logged = mlflow.get_run(stated["mlflow_run_id"]).data.metrics
    check("that run has all the metrics", logged and logged == stated["metrics"], logged)
    check("and its figures", mlflow.list_artifacts(stated["mlflow_run_id"], "figures"))
    return NIGHTLY


def check_equal_to_a_local_run(trained: UPath, explained: UPath) -> None:
    BUCKET.fs.get(COHORT.path, "cohort.parquet")
    BUCKET.fs.get((trained / "model").path, "model", recursive=True)
    command = "-m seaglass_flows explain cohort.parquet --model model --out local"
    bare = {name: os.environ[name] for name in ("PATH", "HOME")}
    local = subprocess.run([sys.executable, *command.split()], env=bare, capture_output=True)
    check("the same run completed on a local cluster", local.returncode == 0, local.stderr.decode())
    ours = read_parquet(explained / "attributions.parquet")
    equal = len(ours) and ours.equals(pd.read_parquet("local/attributions.parquet"))
    check(f"its {len(ours):,} attributions are the same, bit for bit", equal)


def check_second_runs_are_refused(trained: UPath) -> None:
    before = read_json(NIGHTLY / "run.json")
    predict = {"data": str(COHORT), "model": str(trained)}
    state = start("predict/predict", **predict, out=str(NIGHTLY)).state
    refused = state.is_failed() and "holds another run" in state.message
    check("another run into a finished S3 folder is refused", refused, state)
    check("and leaves it as it was", read_json(NIGHTLY / "run.json") == before)
    with exclusive(busy := BUCKET / "runs" / "busy"):
        state = start("predict/predict", **predict, out=str(busy)).state
    refused = state.is_failed() and "Another run is writing" in state.message
    check("a run into an S3 folder that is in use is refused", refused, state)


def large_table(trained: UPath) -> None:
    """The flows run on this host, whose network interface counts what they fetch."""
    table, data = example_cohort(20_000, seed=2), BUCKET / "data" / "large"
    noise = np.random.default_rng(0).random((len(table), 30))  # so that the files are large
    rows = table.join(pd.DataFrame(noise).add_prefix("unused ")).sample(frac=1, random_state=0)
    for number in range(8):
        write_table(data / f"{number}.parquet", rows[number::8])
    stored = BUCKET.fs.du(data.path)
    for flow, *flags in [
        ["predict"],
        ["evaluate"],
        ["explain", "--subjects=7", "--subjects=19000"],
    ]:
        out, before = BUCKET / "runs" / f"large-{flow}", received()
        command = ["seaglass", flow, str(data), "--model", str(trained), "--out", str(out), *flags]
        variables = os.environ | {"SEAGLASS_PARTITION_CELLS": "1000000"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        check(f"{flow} completed on a table that workers shuffle", not done.returncode, done.stderr)
        fetched = received() - before
        claim = f"the flow's host received {fetched / 1e6:.1f} MB, of a table of {stored / 1e6:.0f}"
        check(claim, fetched < stored / 10)
    predicted = read_parquet(BUCKET / "runs" / "large-predict" / "predictions.parquet").prediction
    here = Model.load(trained).predict(table).prediction
    check("the predictions are those of one process", np.allclose(predicted, here, atol=1e-5))
    left = work_root().fs.du(work_root().path, total=False)
    check("no partition is left", not any(left.values()), left)


def received() -> int:
    return psutil.net_io_counters(pernic=True)["eth0"].bytes_recv


def pate() -> None:
    out = BUCKET / "runs" / "private"
    terms = {"dataset": "rehearsal", "epsilon": 8, "public": str(PUBLIC), "test": str(PUBLIC)}
    complete("pate/pate", **TABLE, **terms, teachers=8, answers=50, out=str(out))
    stated = read_json(out / "privacy.json")
    drawn = RECORDS.validate_json(json.dumps(stated["mechanisms"]))
    charged = Ledger().account("rehearsal").runs
    once = drawn and charged == {stated["ledger"]["run"]: drawn}
    check("the ledger on PostgreSQL was charged once for each draw", once, charged)
    left = work_root().fs.du(work_root().path, total=False)  # SeaweedFS lists empty folders too
    check("no private work file is left", not any(left.values()), left)


if __name__ == "__main__":
    main()
