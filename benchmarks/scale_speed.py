"""Ten copies of the sepsis cohort, shuffled over forty files, through the command line."""

import tempfile
from pathlib import Path

from benchmarks import cohorts, copies, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost, flags

ROWS, EPOCHS = 790_215, 2


def row(command, count, run):
    return {
        "Command": f"`{command}`",
        "Rows": f"{count * ROWS:,}",
        "Seconds": f"{run.seconds:.0f}",
        "µs a row": f"{run.seconds / count / ROWS * 1e6:.1f}",
        "Largest worker, GB": f"{run.worker_megabytes / 1000:.2f}",
        "Flow's process, GB": f"{run.own_megabytes / 1000:.2f}",
    }


def main():
    model, roles, rows = copies.default_model(), flags(cohorts.SEPSIS_COLUMNS), []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        public = copies.public(scratch / "public.parquet")
        tables = {count: copies.shuffled(scratch / str(count), count) for count in (2, 10)}
        private = ["--epsilon", 1, "--dataset", "copies", "--public", public]
        commands = [
            ("predict", 2, ["--model", model]),
            ("predict", 10, ["--model", model]),
            ("evaluate", 10, ["--model", model]),
            ("train", 10, [*roles, "--epochs", EPOCHS]),
            ("dp-sgd", 10, [*roles, *private]),
        ]
        for name, count, options in commands:
            run = cost([*SEAGLASS, name, tables[count], *options], as_a_user(scratch / "home"))
            rows.append(row(name, count, run))
            print(rows[-1], flush=True)
    harness.publish(
        "scale_speed",
        "Tables that workers read",
        f"Copies of the sepsis cohort with new ids, their rows shuffled over {copies.FILES} "
        "Parquet files. One run of each whole command, with two workers and the default model. "
        f"`train` has {EPOCHS} epochs. Memory is each process's peak. {harness.load()}",
        harness.table(rows),
    )
