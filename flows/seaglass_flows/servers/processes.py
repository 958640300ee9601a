"""Child processes that never outlive their parent, however it ends."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from seaglass.errors import InputError
from seaglass.home import home

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 10


def listen(host: str = LOOPBACK, port: int = 0, option: str = "") -> socket.socket:
    """A listening socket. Handing it to a child leaves no moment when another could take it."""
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {os.strerror(abs(error.errno or 0))}. "
            f"Stop what uses that port, or choose another with {option}."
        ) from None


@contextmanager
def child(
    module: str, *arguments: object, env: Mapping[str, str] = {}, keep: tuple[int, ...] = ()
) -> Iterator[subprocess.Popen]:
    """Run one of our modules, which calls `end_with_parent`. Its errors go to a log in the home."""
    name = module.removeprefix("servers.").replace(".", "_")
    (home() / "logs").mkdir(exist_ok=True)
    with (home() / "logs" / f"{name}.log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"seaglass_flows.{module}", *map(str, arguments)],
            env=os.environ | dict(env),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=keep,
            start_new_session=True,  # Ctrl-C reaches only the parent, which stops things in order
        )
    try:
        yield process
    finally:
        try:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=GRACE_SECONDS)  # closes its input
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def end_with_parent(gently: bool = True) -> None:
    """End this process and its children when our input closes, as it does when the parent dies."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        if gently:
            os.killpg(0, signal.SIGTERM)
            threading.Event().wait(GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
