"""`predict` on a table that this machine's memory cannot hold."""

import math
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import cohorts, copies, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost
from benchmarks.scale_speed import ROWS, row
from seaglass import limits, read_table


def main():
    size = read_table(cohorts.SEPSIS).memory_usage().sum()
    count = math.ceil(1.02 * limits.MEMORY / size)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        table, out = copies.by_file(scratch / "table", count), scratch / "out"
        command = [*SEAGLASS, "predict", table, "--model", copies.default_model(), "--out", out]
        run = cost(command, as_a_user(scratch / "home"))
        assert pq.read_metadata(out / "predictions.parquet").num_rows == count * ROWS
    harness.publish(
        "oversize_speed",
        "A table larger than memory",
        f"{count} copies of the sepsis cohort, a file each, so that no shuffle is needed. As one "
        f"frame they would take {count * size / 2**30:.1f} GiB, and this machine has "
        f"{limits.MEMORY / 2**30:.1f}. One run, with two workers. {harness.load()}",
        harness.table([row("predict", count, run)]),
    )
