"""Ten copies of the sepsis cohort, shuffled over forty files, through the command line."""

import tempfile
from pathlib import Path

from benchmarks import copies, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost


def main():
    model, rows = copies.default_model(), []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for count in (2, 5, 10):
            table = copies.shuffled(scratch / str(count), count)
            run = cost([*SEAGLASS, "predict", table, "--model", model], as_a_user(scratch / "home"))
            rows.append(copies.row("predict", count, run))
    harness.publish(
        "scale_speed",
        "Large tables: time",
        f"Copies of the sepsis cohort with new ids, their rows shuffled over {copies.FILES} "
        "Parquet files. One run of each whole command, with two workers and the default model. "
        f"Memory is each process's peak.",
        harness.table(rows),
    )
