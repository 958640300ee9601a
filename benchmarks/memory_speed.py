"""The memory that large tables take: training on ten copies, and predicting past the machine's."""

import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import cohorts, copies, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost, flags
from seaglass import limits, read_table

COPIES, EPOCHS = 10, 1


def main():
    size, roles = read_table(cohorts.SEPSIS).memory_usage().sum(), flags(cohorts.SEPSIS_COLUMNS)
    many = math.ceil(1.02 * limits.MEMORY / size)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        ten = copies.shuffled(scratch / "ten", COPIES)
        public = copies.public(scratch / "public.parquet")
        too_large = copies.by_file(scratch / "many", many)
        commands = [
            ("train", COPIES, [ten, *roles, "--epochs", EPOCHS]),
            ("dp-sgd", COPIES, [ten, *roles, "--epsilon=1", "--dataset=ten", "--public", public]),
            ("predict", many, [too_large, "--model", copies.default_model()]),
        ]

        def measured(command):
            name, count, options = command
            environment = as_a_user(scratch / f"home-{name}") | {"OMP_NUM_THREADS": "1"}
            run = cost([*SEAGLASS, name, *options, "--out", scratch / name], environment)
            print(row := copies.row(name, count, run, timed=False), flush=True)
            return row

        with ThreadPoolExecutor() as side_by_side:
            rows = list(side_by_side.map(measured, commands))
        written = pq.read_metadata(scratch / "predict" / "predictions.parquet")
        assert written.num_rows == many * copies.ROWS
    harness.publish(
        "memory_speed",
        "Large tables: memory",
        "Each process's peak in one run, with two workers and the default model. `train` "
        f"(`--epochs {EPOCHS}`) and `dp-sgd` (ε = 1) get {COPIES} copies of the sepsis cohort, "
        f"with rows shuffled over {copies.FILES} files. `predict` gets {many} copies, a file each. "
        f"As one frame those would take {many * size / 2**30:.1f} GiB, and the machine has "
        f"{limits.MEMORY / 2**30:.1f}. The three run side by side, so they are not timed.",
        harness.table(rows),
    )
