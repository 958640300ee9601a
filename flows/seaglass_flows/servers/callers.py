"""Which user of this machine is at the other end of a connection."""

import asyncio
import os
import socket
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

from uvicorn.protocols.http.h11_impl import H11Protocol

from seaglass_flows.servers.processes import listen

Address = tuple[str, int]
CALLER = "caller"  # the key in a request's `state`
TABLES = {"/proc/net/tcp": b"", "/proc/net/tcp6": bytes(10) + b"\xff\xff"}  # with IPv4's prefix


class CallerProtocol(H11Protocol):
    """HTTP whose requests carry the caller's uid, which is looked up once for each connection."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Note the caller, for this connection's requests and any WebSocket that it becomes."""
        super().connection_made(transport)
        ends = [transport.get_extra_info(end) for end in ("peername", "sockname")]
        self.app_state = self.app_state | {CALLER: owner(*ends) if all(ends) else None}


@cache
def callers_are_listed() -> bool:
    """Whether this system names a socket's owner. Some have no table, and some an empty one."""
    with listen() as server, socket.create_connection(server.getsockname()) as client:
        return owner(client.getsockname(), server.getsockname()) == os.geteuid()


def owner(client: Address, server: Address) -> int | None:
    """The uid of the client's socket, if that is on this machine and still open."""
    for table, prefix in TABLES.items():
        ends = f" {_listed(client, prefix)} {_listed(server, prefix)} "
        with suppress(FileNotFoundError), Path(table).open() as rows:
            for row in rows:
                if ends in row:
                    uid, _, inode = map(int, row.split()[7:10])
                    if inode:  # a closed socket has none, and is listed as root's
                        return uid
    return None


def _listed(address: Address, prefix: bytes) -> str:
    """An IPv4 address and port, as Linux writes them."""
    words = struct.iter_unpack("=I", prefix + socket.inet_aton(address[0]))
    return "".join(f"{word:08X}" for (word,) in words) + f":{address[1]:04X}"
