"""Rehearse the Compose stack without Docker: each of its services runs on a test host of its own.

Commands, variables and health checks are read from compose.yaml. Programs come from this machine.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from harness import DEPLOYMENTS, check, rehearsal, wait_for
from hosts import Host, network

Service = dict[str, Any]
STORES = ["mlflow.db", "mlruns", "prefect.db", "ledger.db", "*.parquet"]
# What PostgreSQL's image does at its first start.
POSTGRES = """
install -d -o postgres /srv/data
echo "$POSTGRES_PASSWORD" >/tmp/password
as_owner="setpriv --reuid postgres --regid postgres --clear-groups"
$as_owner initdb /srv/data --encoding UTF8 --auth-host scram-sha-256 --pwfile /tmp/password
echo 'host all all all scram-sha-256' >>/srv/data/pg_hba.conf
$as_owner pg_ctl -D /srv/data -o "-k /tmp -h ''" start
psql -h /tmp -U postgres -v ON_ERROR_STOP=1 -f /srv/databases.sql
$as_owner pg_ctl -D /srv/data stop
exec $as_owner postgres -D /srv/data -k /tmp -h '*'
"""


def main() -> None:
    programs = ["ip", "docker-compose", "weed", "initdb", "openssl", "wget", "seaglass"]
    with rehearsal(*programs) as scratch, ExitStack() as stack:
        compose = shutil.copytree(
            DEPLOYMENTS, scratch / "deployments", ignore=shutil.ignore_patterns(".env", "secrets")
        ).joinpath("compose")
        subprocess.run([compose / "make-secrets.sh"], check=True)
        services = read_services(compose)
        names = [host for name in services for host in hosts_of(name, services[name])]
        hosts = stack.enter_context(network([*names, "user"], scratch))
        start_stack(services, hosts, stack)

        user, like_a_worker = hosts["user"], services["prefect-worker"]
        furnish(user, like_a_worker)
        shutil.copytree(Path(__file__).parent, user.disk / "rehearsal")
        variables = like_a_worker["environment"]
        status = user.run(["python", "/srv/rehearsal/cluster_user.py"], variables, echo=True)
        check("the user's checks passed", status == 0)

        stray = [p for name in names for store in STORES for p in hosts[name].disk.rglob(store)]
        check("no host has a store or a table of its own", not stray, stray)
        check_secrets(compose, hosts)


def read_services(compose: Path) -> dict[str, Service]:
    resolved = subprocess.check_output(
        ["docker-compose", "config", "--format", "json"],
        cwd=compose,
        env={"PATH": os.environ["PATH"]},  # or our variables would win over .env
    )
    services = json.loads(resolved)["services"]
    services["postgres"]["command"] = ["sh", "-ec", POSTGRES]
    return services


def hosts_of(name: str, service: Service) -> list[str]:
    return [f"{name}-{n + 1}" for n in range(service["scale"])] if "scale" in service else [name]


def furnish(host: Host, service: Service) -> None:
    """Give the host its own copy of each of the service's volumes."""
    for volume in service.get("volumes", []):
        target = host.disk / Path(volume["target"]).name
        if volume["type"] == "volume":
            target.mkdir(exist_ok=True)
        else:
            subprocess.run(["cp", "-r", volume["source"], target], check=True)


def start_stack(services: dict[str, Service], hosts: dict[str, Host], stack: ExitStack) -> None:
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in TopologicalSorter(needs).static_order():
        service = services[name]
        command = [*(service.get("entrypoint") or []), *service["command"]]
        for host in map(hosts.__getitem__, hosts_of(name, service)):
            furnish(host, service)
            process = stack.enter_context(host.start(command, service.get("environment", {})))
            if service["restart"] == "no":
                check(f"{host.name} finished", process.wait() == 0)
            elif "healthcheck" in service:
                await_health(host, process, service["healthcheck"]["test"][1])


def await_health(host: Host, process: subprocess.Popen, test: str) -> None:
    quiet = ["sh", "-c", f"{test} >/dev/null 2>&1"]
    wait_for(host.name, lambda: process.poll() is not None or host.run(quiet, {}) == 0)
    check(f"{host.name} is healthy", process.poll() is None)


def check_secrets(compose: Path, hosts: dict[str, Host]) -> None:
    """The databases hold every parameter, log line, event and tag that the servers were sent."""
    postgres = hosts["postgres"]
    dump = "pg_dumpall -h /tmp -U postgres --no-role-passwords -f /srv/dump.sql"
    check("the databases were dumped", postgres.run(dump.split(), {}) == 0)
    places = [
        postgres.disk / "dump.sql",
        *(host.log for host in hosts.values()),
        *(hosts["user"].disk / "seaglass" / "bucket").rglob("*"),
        *(hosts["mlflow"].disk / "seaglass" / "mlartifacts").rglob("*"),
    ]
    files = {place: place.read_bytes() for place in places if place.is_file()}
    secrets = dict(line.split("=") for line in (compose / ".env").read_text().splitlines())
    leaks = [
        (name, place)
        for name, secret in secrets.items()
        for place, content in files.items()
        if secret.encode() in content
    ]
    check(
        f"no credential is in the databases, logs or results ({len(files)} files)", not leaks, leaks
    )


if __name__ == "__main__":
    main()
