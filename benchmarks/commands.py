"""Timing whole commands, with the memory of every process that they start."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SEAGLASS = [sys.executable, "-m", "seaglass_flows"]


@dataclass
class Cost:
    seconds: float
    megabytes: float
    """The peak of the largest process."""
    worker_megabytes: float
    """The same among those that Dask forks."""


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


def cost(command, environment):
    start, peak, workers = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            for one in [process, *process.children(recursive=True)]:
                size = peak_megabytes(one)
                peak = max(peak, size)
                if "forkserver" in " ".join(one.cmdline()):
                    workers = max(workers, size)
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if status := process.wait():
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.perf_counter() - start, peak, workers)
