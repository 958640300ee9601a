"""Run the demo through the example `slurm` profile, on a one-node SLURM on a test host."""

import shutil
from contextlib import ExitStack

from harness import DEPLOYMENTS, check, rehearsal, wait_for
from hosts import network

CONFIGURATION = """
ClusterName=rehearsal
SlurmctldHost=node
AuthInfo=socket=/srv/munge/socket
StateSaveLocation=/srv/slurm
SlurmdSpoolDir=/srv/slurm/spool
SlurmctldPidFile=/srv/slurm/slurmctld.pid
SlurmdPidFile=/srv/slurm/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node CPUs=2 RealMemory=16000
PartitionName=batch Nodes=node Default=YES State=UP
"""
MUNGE = """
mkdir /srv/munge && cd /srv/munge && mungekey --keyfile key
munged --foreground --key-file key --socket $PWD/socket --pid-file pid --seed-file seed
"""
VARIABLES = {
    "SLURM_CONF": "/srv/slurm/slurm.conf",
    "SEAGLASS_CLUSTERS": "/srv/clusters.toml",
    "DASK_JOBQUEUE__SLURM__INTERFACE": "eth0",
}


def main() -> None:
    programs = ["ip", "munged", "slurmctld", "slurmd", "sbatch", "seaglass"]
    with rehearsal(*programs) as scratch, ExitStack() as stack:
        node = stack.enter_context(network(["node"], scratch))["node"]

        def shell(command: str) -> int:
            return node.run(["sh", "-c", command], VARIABLES)

        (node.disk / "slurm" / "spool").mkdir(parents=True)
        # No job uses cgroups, but slurmd looks for them unless it is told their version.
        (node.disk / "slurm" / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (node.disk / "slurm" / "slurm.conf").write_text(CONFIGURATION)
        shutil.copy(DEPLOYMENTS / "clusters.toml", node.disk)
        stack.enter_context(node.start(["sh", "-ec", MUNGE], {}))
        wait_for("munge", (node.disk / "munge" / "socket").exists, 30)
        stack.enter_context(node.start(["sh", "-c", "slurmctld -D & slurmd -D"], VARIABLES))
        wait_for("SLURM", lambda: shell("sinfo --noheader | grep -w idle") == 0, 120)

        demo = "seaglass demo --cluster slurm --workers 2 --out"
        check("the demo completed", shell(f"{demo} demo") == 0)
        home = node.disk / "seaglass"
        logs = [log.read_text() for log in home.glob(".seaglass/logs/dask-worker-*.err")]
        joined = [log for log in logs if "Registered to:" in log and "tls://" in log]
        check("its workers were SLURM jobs, and spoke TLS", joined, logs)
        wait_for("an empty queue", lambda: shell('test -z "$(squeue --noheader)"') == 0, 60)
        check("no job and no key is left", not [*home.rglob(".dask-jobqueue*")])

        shell("sed -i s/batch/absent/ /srv/clusters.toml")
        refused = shell(f"{demo} refused") == 2 and "invalid partition" in node.log.read_text()
        check("a job that SLURM refuses stops the run at once", refused)


if __name__ == "__main__":
    main()
