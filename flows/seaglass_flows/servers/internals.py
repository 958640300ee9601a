"""All that Seaglass uses of Prefect's and MLflow's undocumented modules.

Each import is slow, and reads the environment, so it waits until it is needed.
"""

from concurrent.futures import ThreadPoolExecutor

from starlette.types import ASGIApp


def prefect_application(api_only: bool) -> ASGIApp:
    """Prefect's server. With `api_only` it has no UI and no scheduler."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=api_only, final=True)


def mlflow_application() -> ASGIApp:
    """MLflow's tracking server and UI."""
    from mlflow.server.fastapi_app import app

    return app


def flush_prefect() -> None:
    """Wait until the logs and events that Prefect's client has queued have been sent."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with ThreadPoolExecutor(1) as thread:  # in a notebook's event loop they would not wait
        for worker in (APILogWorker, EventsWorker):
            thread.submit(worker.drain_all, timeout=10).result()
