"""The Prefect server, as a child process: `python -m seaglass_flows.prefect_server FD [--ui]`."""

import ipaddress
import os
import socket
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from filelock import FileLock
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from seaglass_flows.processes import end_with_parent
from seaglass_tasks.home import home


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def own_pages_only(app: ASGIApp, authenticated: bool) -> ASGIApp:
    """Refuse what another site's page sends, also through a name that it points at this machine."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host, origin = headers.get("host", ""), headers.get("origin")
            foreign = origin is not None and urlsplit(origin).netloc != host
            if foreign or not (authenticated or _is_loopback(urlsplit(f"//{host}").hostname)):
                refusal = PlainTextResponse("Requests from other sites are refused.", 403)
                answer = refusal if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send)

    return guarded


class Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        with FileLock(home() / "prefect.lock"):  # two first runs would race in the migration
            await super().startup(sockets)


def main() -> None:
    end_with_parent()
    from prefect.server.api.server import create_app

    app = create_app(ephemeral="--ui" not in sys.argv, final=True)
    guarded = own_pages_only(app, bool(os.environ.get("PREFECT_SERVER_API_AUTH_STRING")))
    config = uvicorn.Config(
        guarded, log_level="warning", lifespan="on", timeout_graceful_shutdown=1
    )
    Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    os._exit(0)  # everything is stored; tearing the interpreter down would take another second


if __name__ == "__main__":
    main()
