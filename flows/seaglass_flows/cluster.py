"""Choosing a Dask cluster by its profile's name, and connecting to it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any, Literal

from dask.system import CPU_COUNT
from distributed import LocalCluster, Security
from prefect_dask import DaskTaskRunner
from pydantic import Field, FilePath, ValidationError

from seaglass.errors import InputError, describe
from seaglass.settings import Settings
from seaglass_flows.processes import LOOPBACK
from seaglass_flows.services import dask_server
from seaglass_tasks.home import cluster_profiles, home
from seaglass_tasks.links import without_credentials

# A form names a profile and never a class, because a class name would import any code.
MANAGERS = {
    "slurm": "dask_jobqueue:SLURMCluster",
    "kubernetes": "dask_kubernetes.operator:KubeCluster",
}


class Profile(Settings):
    kind: Literal["local", "existing", "slurm", "kubernetes"]
    address: str | None = None
    """Of an existing scheduler."""
    workers: int | None = None
    wait: float = 30
    """Seconds to go without any worker before the run fails. Raise it for a batch queue."""
    tls_ca: FilePath | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """Passed to SLURMCluster or KubeCluster."""

    @property
    def security(self) -> dict[str, Security]:
        if not self.tls_ca:
            return {}
        files = {
            f"tls_{role}_{kind}": str(path or self.tls_cert)
            for role in ("client", "scheduler", "worker")
            for kind, path in [("cert", self.tls_cert), ("key", self.tls_key)]
        }
        return {
            "security": Security(require_encryption=True, tls_ca_file=str(self.tls_ca), **files)
        }


def find_profile(name: str) -> Profile:
    address = os.environ.get("DASK_SCHEDULER_ADDRESS")
    local: dict[str, Any] = {"kind": "local"}
    profiles = {"default": local, "local": local} | cluster_profiles()
    if address:
        profiles["default"] = {"kind": "existing", "address": address}
    if name not in profiles:
        raise InputError(
            f"There is no cluster profile {name!r}. Choose from {list(profiles)}, or add it to "
            "clusters.toml in SEAGLASS_HOME."
        )
    try:
        profile = Profile(**profiles[name])
    except ValidationError as error:
        raise InputError(f"Correct the cluster profile {name!r}. {describe(error)}") from None
    if profile.kind == "existing" and not profile.address:
        raise InputError(f"The cluster profile {name!r} needs the scheduler's `address`. Add it.")
    return profile


@contextmanager
def task_runner(profile: Profile, workers: int | None, jobs: int) -> Iterator[DaskTaskRunner]:
    """A runner on the profile's cluster. One that we start has no more workers than jobs."""
    asked = workers or profile.workers
    workers = max(1, min(jobs, asked or CPU_COUNT))
    with ExitStack() as stack:
        if profile.kind == "existing":
            address = profile.address
        elif profile.kind != "local":
            address = stack.enter_context(_managed(profile, workers))
        elif jobs > 1 or asked:
            address = stack.enter_context(dask_server(workers))
        else:  # a worker process would take longer to start than one job to run
            address = stack.enter_context(_in_this_process()).scheduler_address
        options = {"timeout": 10, **profile.security}
        runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs=options))
        try:
            _ = runner.client
        except (OSError, ValueError, TypeError, RuntimeError):
            raise InputError(
                f"The Dask scheduler at {without_credentials(str(address))} does not answer. Start "
                "it, or correct DASK_SCHEDULER_ADDRESS or the profile's address and TLS files."
            ) from None
        yield runner


def _in_this_process() -> LocalCluster:
    return LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        local_directory=str(home() / "dask"),
    )


@contextmanager
def _managed(profile: Profile, workers: int) -> Iterator[str]:
    try:
        manager = resolve_name(MANAGERS[profile.kind])
    except ImportError:
        raise InputError(
            f"This profile needs Seaglass's `{profile.kind}` extra. Install it."
        ) from None
    with manager(**profile.options, **profile.security) as cluster:
        cluster.scale(workers)
        yield cluster.scheduler_address
