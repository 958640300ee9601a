"""Which of the machine's users a server without a password answers."""

import os
import socket
import threading
from http.client import HTTPConnection
from pathlib import Path

import pytest
import uvicorn
from starlette.responses import PlainTextResponse

from seaglass_flows.servers import callers
from seaglass_flows.servers.guard import guarded
from seaglass_flows.servers.processes import LOOPBACK, listen

NOBODY = 65534
pytestmark = pytest.mark.skipif(not callers.callers_are_listed(), reason="needs Linux")


@pytest.fixture
def serve():
    servers = []

    def start(shared=False):
        app = guarded(PlainTextResponse("rows"), shared=shared)
        options = {"http": callers.CallerProtocol, "lifespan": "off", "log_config": None}
        server, listening = uvicorn.Server(uvicorn.Config(app, **options)), listen()
        thread = threading.Thread(target=server.run, args=[[listening]])
        thread.start()
        servers.append((server, thread))
        return listening.getsockname()[1]

    yield start
    for server, thread in servers:
        server.should_exit = True
        thread.join()


@pytest.fixture
def stranger(monkeypatch):
    """A socket that is not the server's user's. Only root can give one away."""
    with socket.socket() as client:
        if os.geteuid() == 0:
            os.fchown(client.fileno(), NOBODY, -1)
        else:
            monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        yield client


def connected(client, port, host=LOOPBACK):
    client.settimeout(30)
    client.connect((host, port))
    connection = HTTPConnection(LOOPBACK, port)
    connection.sock = client
    return connection


def get(connection, headers=None):
    connection.request("GET", "/", headers=headers or {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_the_servers_user_is_answered_and_looked_up_once(serve, monkeypatch):
    asked, owner, port = [], callers.owner, serve()
    monkeypatch.setattr(callers, "owner", lambda *ends: asked.append(ends) or owner(*ends))
    with socket.socket() as client:
        connection = connected(client, port)
        assert [get(connection), get(connection)] == [(200, "rows")] * 2
    assert len(asked) == 1


@pytest.mark.skipif(not Path("/proc/net/tcp6").exists(), reason="needs IPv6")
def test_so_is_an_ipv6_socket_of_theirs(serve):
    with socket.socket(socket.AF_INET6) as client:
        assert get(connected(client, serve(), f"::ffff:{LOOPBACK}")) == (200, "rows")


def test_another_user_is_refused_with_the_remedy(serve, stranger):
    port = serve()
    with socket.create_connection((LOOPBACK, port)) as own:  # naming it in a header is no help
        forwarded = {"X-Forwarded-For": f"{LOOPBACK}:{own.getsockname()[1]}"}
        status, text = get(connected(stranger, port), forwarded)
    assert status == 403 and "PREFECT_API_AUTH_STRING" in text


def test_a_shared_server_leaves_other_users_to_its_password(serve, stranger):
    assert get(connected(stranger, serve(shared=True))) == (200, "rows")


def test_a_closed_socket_is_nobodys():
    with listen() as listening, socket.create_connection(listening.getsockname()) as client:
        ends = client.getsockname(), listening.getsockname()
        assert callers.owner(*ends) == os.geteuid()
        client.close()
        assert callers.owner(*ends) is None
