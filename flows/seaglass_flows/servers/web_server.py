"""A server as a child process. Its arguments: api, prefect or mlflow, and a socket descriptor."""

import os
import socket
import sys

import uvicorn
from filelock import FileLock
from starlette.types import ASGIApp

from seaglass.home import home
from seaglass_flows.servers.callers import CallerProtocol
from seaglass_flows.servers.guard import guarded
from seaglass_flows.servers.internals import mlflow_application, prefect_application
from seaglass_flows.servers.processes import end_with_parent
from seaglass_flows.servers.refreshing import refreshing
from seaglass_flows.servers.retrying import retrying


class Server(uvicorn.Server):
    """A server that starts only while no other is starting on the same home."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start under the home's lock."""
        with FileLock(home() / "startup.lock"):  # two first runs would race in Prefect's migration
            await super().startup(sockets)


def application(name: str) -> ASGIApp:
    """`api` is Prefect without its UI and its scheduler, which is all that one command needs."""
    password = os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    if name == "mlflow":
        from seaglass_flows.servers.folders import with_folders  # it imports MLflow

        mlflow = with_folders(mlflow_application())
        return guarded(mlflow, shared=bool(password), password=password)
    prefect = refreshing(retrying(prefect_application(api_only=name == "api")))
    return guarded(prefect, shared=bool(password))  # Prefect asks for the password itself


def main() -> None:
    """Serve on the inherited socket until this process is told to end, or its parent does."""
    end_with_parent()
    name, descriptor = sys.argv[1:]
    os.chdir(home())
    config = uvicorn.Config(
        application(name), http=CallerProtocol, log_level="warning", timeout_graceful_shutdown=1
    )
    Server(config).run([socket.socket(fileno=int(descriptor))])
    os._exit(0)  # everything is stored; tearing the interpreter down would take another second


if __name__ == "__main__":
    main()
