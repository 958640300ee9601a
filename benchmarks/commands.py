"""Timing whole commands, with the memory of every process that they start."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import psutil

SEAGLASS = [sys.executable, "-m", "seaglass_flows"]


@dataclass
class Cost:
    seconds: float
    megabytes: float
    """The peak of the largest process."""
    worker_megabytes: float
    """The same among those that Dask forks."""
    own_megabytes: float = 0
    """That of the command's own process."""
    cpu: dict[str, float] = field(default_factory=dict)
    """Processor seconds of the flow, the workers, the scheduler and Prefect."""


def flags(columns):
    return ["--subject", columns.subject, "--time", columns.time, "--label", columns.label]


def as_a_user(home):
    """The environment without the thread limits that the other benchmarks run under."""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {"SEAGLASS_HOME": str(home)}


def peak_megabytes(process):
    """It needs Linux, which keeps a peak that sampling would miss."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status))) * 1024 / 1e6


def role_of(process):
    line = " ".join(process.cmdline())
    roles = {"forkserver": "workers", "dask.server": "scheduler", "web_server": "prefect"}
    return next((role for word, role in roles.items() if word in line), "flow")


def cost(command, environment):
    start, seen = time.perf_counter(), {}
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            for one in [process, *process.children(recursive=True)]:
                if size := peak_megabytes(one):
                    seen[one.pid] = role_of(one), size, sum(one.cpu_times()[:2])
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if status := process.wait():
        raise subprocess.CalledProcessError(status, command)
    used = pd.DataFrame(seen.values(), columns=["role", "peak", "cpu"]).groupby("role")
    peaks, cpu = used.peak.max(), used.cpu.sum().to_dict()
    return Cost(
        time.perf_counter() - start, peaks.max(), peaks.get("workers", 0), peaks["flow"], cpu
    )
