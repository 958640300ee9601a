"""What stands between a browser and the servers that Seaglass starts."""

import base64
import ipaddress
import os
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from seaglass_flows.servers.callers import CALLER, callers_are_listed

ROOT = 0
ONLY_ITS_USER = (
    "Without a password, Seaglass answers only the user who started it. To let others in, set "
    "PREFECT_API_AUTH_STRING to USER:PASSWORD and start `seaglass up` again."
)


def is_loopback(host: str | None) -> bool:
    """Whether a host's name or address can only mean this machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def guarded(app: ASGIApp, *, shared: bool, password: str | None = None) -> ASGIApp:
    """Refuse what another site's page sends, and with `password` (USER:PASSWORD) ask for it.

    Unless `shared`, also refuse this machine's other users, and other names for it, which a site
    could point here.
    """
    only_its_user = not shared and callers_are_listed()

    def refusal(scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        foreign = origin is not None and urlsplit(origin).netloc != host
        if foreign or not (shared or is_loopback(urlsplit(f"//{host}").hostname)):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if only_its_user and scope["state"][CALLER] not in (ROOT, os.geteuid()):
            return PlainTextResponse(ONLY_ITS_USER, 403)
        expected = b"Basic " + base64.b64encode((password or "").encode())
        if password and not secrets.compare_digest(
            headers.get("authorization", "").encode(), expected
        ):
            return PlainTextResponse(
                "Sign in.", 401, {"WWW-Authenticate": 'Basic realm="Seaglass"'}
            )
        return None

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (refused := refusal(scope)):
            await app(scope, receive, send)
        else:
            await (refused if scope["type"] == "http" else WebSocketClose())(scope, receive, send)

    return answer
