"""A local Dask cluster, as a child: `python -m seaglass_flows.dask.server FD N PORT MODULE...`.

It writes the scheduler's address to FD. In a process of its own it works from any caller: a
script without a main guard, a notebook, or a daemonic process, which may not have children.
"""

import multiprocessing
import os
import signal
import sys
import threading

import dask
from distributed import Client, LocalCluster, Security
from distributed.utils import get_mp_context

from seaglass.home import home
from seaglass_flows.dask.gpus import OwnGpu, visible_gpus
from seaglass_flows.dask.keys import PLAIN_HTTP, keep_key, key_file
from seaglass_flows.servers.processes import LOOPBACK, end_with_parent


def main() -> None:
    """Run the cluster until this process is told to end, or its parent does."""
    end_with_parent()
    pipe, workers, dashboard = map(int, sys.argv[1:4])
    dask.config.set(
        PLAIN_HTTP
        | {
            "distributed.worker.multiprocessing-method": "forkserver",
            "distributed.worker.profile.enabled": False,
            "distributed.p2p.comm.buffer": "200 MiB",  # a shuffle would hold 1 GiB
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        }
    )
    get_mp_context()
    # Imported once, before the workers are forked, and not once by each.
    multiprocessing.set_forkserver_preload(["distributed", "prefect.task_engine", *sys.argv[4:]])
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        security=(security := Security.temporary()),
        dashboard_address=f"{LOOPBACK}:{dashboard}",
        scheduler_kwargs={"dashboard": bool(dashboard)},
        memory_limit=0,
        local_directory=str(home() / "dask"),
    ) as cluster:
        address = cluster.scheduler_address
        if gpus := visible_gpus():
            with Client(cluster) as client:
                client.register_plugin(OwnGpu(gpus))
        signal.signal(signal.SIGTERM, lambda *_: _end(address))
        keep_key(address, security)
        with os.fdopen(pipe, "w") as parent:
            print(address, file=parent)
        threading.Event().wait()


def _end(address: str) -> None:
    """At once: the cluster holds nothing worth an orderly shutdown."""
    key_file(address).unlink(missing_ok=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
