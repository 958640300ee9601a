"""Choosing a Dask cluster by its profile's name, and connecting to it."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Security
from prefect.context import FlowRunContext
from pydantic import BeforeValidator, Field, FilePath, ValidationError, model_validator

from seaglass.errors import InputError, describe
from seaglass.home import home
from seaglass.settings import Settings
from seaglass_flows.dask.client import TaskClient
from seaglass_flows.dask.keys import PLAIN_HTTP, local_security
from seaglass_flows.servers.processes import LOOPBACK
from seaglass_flows.services import dask_server
from seaglass_tasks.runs.home import cluster_profiles
from seaglass_tasks.runs.urls import without_credentials

# A lost cluster gets one message of ours, and not Dask's tracebacks too.
for name in ("distributed", "distributed.client"):
    logging.getLogger(name).setLevel(logging.CRITICAL)

FOR_NETWORKS = ("seaglass.models.model", "seaglass.models.own", "seaglass_tasks.explain")
PemFile = Annotated[FilePath, BeforeValidator(lambda path: Path(str(path)).expanduser())]


class Profile(Settings):
    """A form names a profile and never a class, because a class name would import any code."""

    kind: Literal["local", "existing", "slurm"]
    address: str | None = None
    """Of an existing scheduler."""
    workers: int | None = Field(default=None, ge=1)
    wait: float = Field(default=30, gt=0)
    """Seconds to go without any worker before the run fails. Raise it for a batch queue."""
    tls_ca: PemFile | None = None
    tls_cert: PemFile | None = None
    tls_key: PemFile | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """Passed to SLURMCluster."""
    resources: dict[str, float] = Field(default_factory=dict)
    """What each task needs of a worker's Dask resources, such as GPU = 1."""
    priority: int = 0
    """Dask runs tasks of a higher priority first."""

    @model_validator(mode="after")
    def _uses_all_that_it_states(self) -> Self:
        files = [self.tls_ca, self.tls_cert, self.tls_key]
        if (self.kind == "existing") != bool(self.address):
            raise ValueError("The kind `existing` needs an `address`, and no other kind takes one")
        if self.options and self.kind != "slurm":
            raise ValueError("Only the kind `slurm` takes `options`")
        if any(files) and not all(files):
            raise ValueError("Give tls_ca, tls_cert and tls_key together")
        if any(files) and self.kind != "slurm" and not str(self.address).startswith("tls://"):
            raise ValueError("TLS files need an address that starts with tls://")
        return self

    @property
    def placement(self) -> dict[str, Any]:
        """The keywords of Dask's `submit` that say where and when a task runs."""
        return {"resources": self.resources or None, "priority": self.priority}

    def count(self, asked: int | None, jobs: int) -> int:
        """The workers of a cluster that we start: no more than there are jobs."""
        return max(1, min(jobs, asked or self.workers or CPU_COUNT))

    @property
    def security(self) -> Security | None:
        """The profile's TLS files for every role, or None if it has none."""
        if not self.tls_ca:
            return None
        files = {
            f"tls_{role}_{kind}": str(path)
            for role in ("client", "scheduler", "worker")
            for kind, path in [("cert", self.tls_cert), ("key", self.tls_key)]
        }
        return Security(require_encryption=True, tls_ca_file=str(self.tls_ca), **files)


def find_profile(name: str) -> Profile:
    """The checked profile of this name: `default`, `local` or one from clusters.toml."""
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
        return Profile.model_validate(profiles[name])
    except ValidationError as error:
        raise InputError(f"Correct the cluster profile {name!r}. {describe(error)}") from None


@contextmanager
def connecting(
    profile: Profile, workers: int | None, jobs: int
) -> Iterator[Callable[[], TaskClient]]:
    """The result gives a client of the profile's cluster."""
    asked = workers or profile.workers
    count = profile.count(workers, jobs)

    def start() -> tuple[str, Security | None]:
        if address := (local() if local else profile.address):
            return address, profile.security or local_security(address)
        # Without a certificate, anyone who can reach the scheduler could run code as this user.
        security = profile.security or Security.temporary()
        if profile.kind == "slurm":
            return stack.enter_context(_on_slurm(profile.options, security, count)), security
        # A worker process would take longer to start than one job to run.
        return stack.enter_context(_in_this_process(security)).scheduler_address, security

    with ExitStack() as stack:
        local = None
        if profile.kind == "local" and (jobs > 1 or (jobs and asked) or profile.resources):
            # At once, so that its workers import while the flow stages their inputs.
            local = stack.enter_context(dask_server(count, preload=_running_flow()))
        yield cache(lambda: stack.enter_context(_client(*start())))


def _client(address: str, security: Security | None) -> TaskClient:
    try:
        return TaskClient(address, timeout=10, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise InputError(
            f"The Dask scheduler at {without_credentials(address)} does not answer. Start "
            "it, or correct DASK_SCHEDULER_ADDRESS or the profile's address and TLS files."
        ) from None


def _running_flow() -> list[str]:
    """Its module, and those for networks if it has turned out to need them."""
    context = FlowRunContext.get()
    needed = [name for name in FOR_NETWORKS if name in sys.modules]
    return [context.flow.fn.__module__, *needed] if context and context.flow else []


def _in_this_process(security: Security) -> LocalCluster:
    with dask.config.set(PLAIN_HTTP):
        return LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            host=LOOPBACK,
            security=security,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            local_directory=str(home() / "dask"),
        )


@contextmanager
def _on_slurm(options: dict[str, Any], security: Security, workers: int) -> Iterator[str]:
    try:
        from dask_jobqueue import SLURMCluster
    except ImportError:
        raise InputError("This profile needs Seaglass's `slurm` extra. Install it.") from None
    if not shutil.which("sbatch"):
        raise InputError("There is no sbatch here. Run this on a node that can submit SLURM jobs.")
    no_dashboard = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}  # it has no password
    defaults: dict[str, Any] = {
        "shared_temp_directory": str(home()),
        "log_directory": str(home() / "logs"),
    }
    scheduler = {"scheduler_options": no_dashboard | options.get("scheduler_options", {})}
    try:
        with dask.config.set(PLAIN_HTTP):
            cluster = SLURMCluster(**defaults | options | scheduler, security=security)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Correct the SLURM profile's `options`. {error}") from None
    with cluster:
        # dask-jobqueue only logs a job that SLURM refuses, and the run would wait for it.
        trial = subprocess.run(
            ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
        )
        if trial.returncode:
            raise InputError(f"Correct the SLURM profile's `options`. {trial.stderr.strip()}")
        cluster.scale(workers)
        yield cluster.scheduler_address
