"""Prefect, MLflow and Dask on this machine, with every flow deployed."""

import json
import os
from contextlib import ExitStack, suppress
from typing import cast
from uuid import UUID

import httpx
import prefect
from dask.system import CPU_COUNT
from filelock import FileLock, Timeout
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.states import Crashed

from seaglass.errors import InputError
from seaglass.home import home
from seaglass_flows import services
from seaglass_flows.catalog import FLOWS, flow_for
from seaglass_flows.dask.cluster import FOR_NETWORKS
from seaglass_flows.servers.deployments import deployments, former_deployments
from seaglass_flows.servers.guard import is_loopback
from seaglass_flows.servers.processes import LOOPBACK, listen
from seaglass_tasks.runs.tracking import Tracker
from seaglass_tasks.settings.up import UpSettings


def up(settings: UpSettings) -> None:
    """Start the servers, deploy every flow, and serve until interrupted."""
    password = os.environ.get("PREFECT_API_AUTH_STRING", "")
    if not is_loopback(settings.host) and not all(password.partition(":")):
        raise InputError(
            f"Anyone who can reach {settings.host} could run code as you. Set "
            "PREFECT_API_AUTH_STRING to USER:PASSWORD; both UIs will ask for it."
        )
    served = deployments(settings.schedules)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home() / "up.lock", timeout=1))
        except Timeout:
            raise InputError(
                f"`seaglass up` already runs on {home()}. Use it, or stop it."
            ) from None
        addresses = home() / "up.json"
        addresses.unlink(missing_ok=True)
        os.environ.pop("MLFLOW_TRACKING_URI", None)  # runs go to the store that this MLflow shows
        variables = _start(settings, password, stack)
        os.environ.update(variables)  # for the flow runs, which are children of this process
        stack.enter_context(services.prefect_client(services.START_SECONDS))
        addresses.write_text(json.dumps(variables))
        stack.callback(addresses.unlink)
        served += former_deployments(served)
        _end_abandoned_runs([cast(UUID, deployment.apply()) for deployment in served])
        print(f"Prefect  {variables['PREFECT_UI_URL']}/deployments?limit=50")  # not 10 a page
        print(f"MLflow   {Tracker().runs_url}")
        print(f"Dask     http://{LOOPBACK}:{settings.dask_port}/status")
        print("Ready. Ctrl-C stops all three.", flush=True)
        with suppress(KeyboardInterrupt):
            prefect.serve(*served, print_starting_message=False, query_seconds=1)


def _end_abandoned_runs(served: list[UUID]) -> None:
    """Runs that ended with an earlier `seaglass up` would hold their deployment's one slot."""
    ours = DeploymentFilter.model_validate({"id": {"any_": served}})
    active = FlowRunFilter.model_validate(
        {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    )
    crashed = "`seaglass up` ended in mid-run. Retry finishes the run."
    with prefect.get_client(sync_client=True) as client:
        for run in client.read_flow_runs(deployment_filter=ours, flow_run_filter=active):
            client.set_flow_run_state(run.id, Crashed(message=crashed), force=True)
            Tracker().end_runs_of(str(run.id))


def _start(settings: UpSettings, password: str, stack: ExitStack) -> dict[str, str]:
    """Start the three services, and return the variables that point a run at them."""
    prefect_socket, mlflow_socket, dask_socket = (
        stack.enter_context(listen(host, port, f"--{name}-port"))
        for name, host, port in [
            ("prefect", settings.host, settings.prefect_port),
            ("mlflow", settings.host, settings.mlflow_port),
            ("dask", LOOPBACK, settings.dask_port),  # it has no password, so it stays on loopback
        ]
    )
    dask_socket.close()
    host = services.reached_as(prefect_socket.getsockname()[0])
    stack.enter_context(services.without_proxy([host]))
    secret = {"PREFECT_SERVER_API_AUTH_STRING": password} if password else {}
    stack.enter_context(services.environment(secret))
    prefect_url = stack.enter_context(services.web_server("prefect", prefect_socket))
    mlflow_url = stack.enter_context(services.web_server("mlflow", mlflow_socket))
    workers = settings.workers or CPU_COUNT
    modules = [flow_for(flow).fn.__module__ for flow in FLOWS] + list(FOR_NETWORKS)
    scheduler = stack.enter_context(services.dask_server(workers, settings.dask_port, modules))
    Tracker()  # so that MLflow's first page finds the store and the experiment
    httpx.get(f"{mlflow_url}/health", timeout=services.START_SECONDS, trust_env=False)
    return {
        "PREFECT_API_URL": f"{prefect_url}/api",
        "PREFECT_UI_URL": prefect_url,
        "SEAGLASS_MLFLOW_UI_URL": mlflow_url,
        "DASK_SCHEDULER_ADDRESS": scheduler(),
    }
