"""A cluster that Seaglass starts serves its owner, and no other user of the machine."""

import os
import stat

import httpx
import pytest
from distributed import Client, Security

from seaglass.home import home
from seaglass_flows.dask.cluster import Profile, connecting, find_profile
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import dask_server


@pytest.mark.parametrize("where", ["a child process", "this process"])
def test_only_the_key_opens_a_local_cluster(services, where):
    profile = find_profile("default") if where == "a child process" else Profile(kind="local")
    with connecting(profile, None, 1) as connect:
        client = connect()
        client.wait_for_workers(1, timeout=120)
        assert set(client.run(os.getuid).values()) == {os.getuid()}
        scheduler = client.scheduler_info(n_workers=-1)
        workers = list(scheduler["workers"].values())
        listening = [scheduler["address"], *scheduler["workers"], *(w["nanny"] for w in workers)]
        assert all(address.startswith("tls://") for address in listening if address)
        with pytest.raises(OSError):
            Client(
                scheduler["address"],
                security=Security.temporary(),
                timeout=0.5,
                set_as_default=False,
            )

        for server in (scheduler, *workers):
            for page in ("info/main/logs.html", "json/identity.json", "metrics"):
                url = f"http://127.0.0.1:{server['services']['dashboard']}/{page}"
                assert httpx.get(url, trust_env=False).status_code == 404


def test_a_key_is_its_owners_alone_and_ends_with_its_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("SEAGLASS_HOME", str(tmp_path))
    with listen() as free:
        port = free.getsockname()[1]
    with dask_server(1, port) as address:
        address()
        (key,) = home().rglob("*.pem")
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert httpx.get(f"http://127.0.0.1:{port}/status", timeout=60, trust_env=False).is_success
    assert not key.exists()
