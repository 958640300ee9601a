"""Running a flow from the command line or a script, on existing services or on our own."""

import importlib
import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from filelock import FileLock, Timeout

from seaglass.errors import InputError
from seaglass.home import home
from seaglass_flows.catalog import flow_for
from seaglass_flows.servers.internals import flush_prefect
from seaglass_flows.servers.processes import LOOPBACK, child, listen
from seaglass_tasks.runs.home import local_tracking_uri, prefect_home
from seaglass_tasks.runs.urls import PREFECT_PORT, without_credentials
from seaglass_tasks.settings.run import RunSettings

START_SECONDS = 180  # the first start migrates a database
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def run_flow(settings: RunSettings) -> str:
    """Run the flow that these settings are for, and return the location of its folder.

    `settings` is one of the classes under `seaglass_tasks.settings`, which has one for each command
    and a field for each flag:

        from seaglass_tasks.settings.train import TrainSettings

        folder = run_flow(TrainSettings(data="cohort.csv", subject="id", time="day", label="died"))

    The run is recorded in the Prefect server at PREFECT_API_URL, or in that of a running
    `seaglass up`. With neither, a server is started for this call. It works from a script or a
    notebook. Settings or data that cannot be used raise `InputError`.
    """
    with ExitStack() as stack:
        addresses = _addresses_of_up()
        stack.enter_context(environment(addresses))
        stack.enter_context(without_proxy(urlsplit(url).hostname for url in addresses.values()))
        own_server = not os.environ.get("PREFECT_API_URL")
        if own_server:
            url = stack.enter_context(web_server("api", listen()))
            later_ui = f"http://{LOOPBACK}:{PREFECT_PORT}"  # where `seaglass up` will show the run
            variables = {"PREFECT_API_URL": f"{url}/api", "PREFECT_UI_URL": later_ui}
            stack.enter_context(environment(variables | {"PREFECT_HOME": str(prefect_home())}))
        flow = flow_for(type(settings))  # slow imports, while the server starts
        importlib.import_module("mlflow.tracking")
        stack.enter_context(prefect_client(START_SECONDS if own_server else 10))
        return flow(settings)


@contextmanager
def web_server(name: str, listening: socket.socket) -> Iterator[str]:
    """The server's address, at once. Requests wait in the socket until it is ready."""
    variables = {
        "PREFECT_HOME": str(prefect_home()),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(name == "prefect"),
        "MLFLOW_TRACKING_URI": local_tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE": "true",  # our guard is in front of it
    }
    host, port = listening.getsockname()[:2]
    with child(
        "servers.web_server", name, listening.fileno(), env=variables, keep=(listening.fileno(),)
    ):
        listening.close()
        yield f"http://{reached_as(host)}:{port}"


def reached_as(host: str) -> str:
    """The name by which clients reach a server that listens on this host."""
    return socket.gethostname() if host == "0.0.0.0" else host


@contextmanager
def dask_server(
    workers: int, dashboard_port: int = 0, preload: Sequence[str] = ()
) -> Iterator[Callable[[], str]]:
    """Start a local cluster. The result waits until its workers are up, and gives its address."""

    @cache
    def address() -> str:
        if line := pipe.readline().strip():
            return line
        raise InputError(f"Dask did not start. See {home() / 'logs' / 'dask_server.log'}.")

    reading, writing = os.pipe()
    arguments = [writing, workers, dashboard_port, *preload]
    with (
        os.fdopen(reading) as pipe,
        child("dask.server", *arguments, env=ONE_THREAD, keep=(writing,)),
    ):
        os.close(writing)
        yield address


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Set, for a while, those of the variables that the user has not."""
    added = {name: value for name, value in variables.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def without_proxy(hosts: Iterable[str | None]) -> Iterator[None]:
    """Reach this machine and these hosts directly, here and in child processes."""
    proxies = getproxies()
    direct = [host for host in (LOOPBACK, "localhost", *hosts) if host and not proxy_bypass(host)]
    names = ("no_proxy", "NO_PROXY") if proxies and direct else ()
    earlier = {name: os.environ.pop(name) for name in names if name in os.environ}
    listed = ",".join(filter(None, [proxies.get("no"), *direct]))
    try:
        with environment(dict.fromkeys(names, listed)):
            yield
    finally:
        os.environ.update(earlier)


def _wait_for_prefect(seconds: float) -> None:
    from prefect import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": seconds}) as client:
        try:
            client.hello()
        except Exception as error:
            raise InputError(
                f"Prefect at {without_credentials(str(client.api_url))} does not answer "
                f"({type(error).__name__}). Start it, or correct PREFECT_API_URL and "
                "PREFECT_API_AUTH_STRING; unset them to let Seaglass start its own."
            ) from None


def _addresses_of_up() -> dict[str, str]:
    """The services of a `seaglass up` that is running on this home, which saves starting others."""
    if os.environ.get("PREFECT_API_URL"):
        return {}
    try:
        with FileLock(home() / "up.lock", timeout=0.2):
            return {}
    except Timeout:
        addresses = home() / "up.json"
        return json.loads(addresses.read_text()) if addresses.exists() else {}


@contextmanager
def prefect_client(wait_seconds: float) -> Iterator[None]:
    """Point Prefect at PREFECT_API_URL once it answers, and flush logs and events at the end."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}):
        with temporary_settings({"client.max_retries": 0}):
            _wait_for_prefect(wait_seconds)
        try:
            yield
        finally:  # or the server would stop before the last states and log lines reach it
            flush_prefect()
