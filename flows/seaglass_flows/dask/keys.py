"""The keys of local Dask clusters. Without one, any user of the machine could run code there.

A cluster's key is a file that only its owner can read, named after the scheduler's address.
So the address, which is no secret, is all that the owner's other processes need.
"""

from pathlib import Path
from urllib.parse import quote

from distributed import Security

from seaglass.home import home

# Dask's HTTP servers ask for no key. By default they also serve logs, call stacks and a proxy.
PLAIN_HTTP = {
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
    "distributed.worker.http.routes": [],
}


def key_file(address: str) -> Path:
    """Where the key of the scheduler at this address is kept."""
    return home() / "dask" / f"{quote(address, safe='')}.pem"


def keep_key(address: str, security: Security) -> None:
    """Write the client's certificate and key, for the owner's eyes only."""
    path = key_file(address)
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    client = security.get_tls_config_for_role("client")
    path.write_text(client["cert"] + client["key"])


def local_security(address: str) -> Security | None:
    """What a client needs, if Seaglass started this cluster on this home."""
    path = key_file(address)
    if not path.exists():
        return None
    return Security(require_encryption=True, tls_ca_file=str(path), tls_client_cert=str(path))
