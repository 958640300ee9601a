"""A default `explain` of the whole ICU cohort, and what a second worker gains."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from benchmarks import cohorts, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost


def explain_icu(scratch, data, workers, *options):
    cohorts.icu_model()
    out = Path(tempfile.mkdtemp(dir=scratch))
    command = [*SEAGLASS, "explain", data, "--model", cohorts.ICU_MODEL, "--out", out]
    run = cost([*command, "--workers", workers, *options], as_a_user(scratch / "home"))
    written = [part.stat().st_mtime for part in out.glob("steps.parquet/part-*")]
    return SimpleNamespace(**vars(run), fan_out_seconds=max(written) - min(written))


def main():
    with tempfile.TemporaryDirectory() as folder:
        runs = {workers: explain_icu(Path(folder), cohorts.ICU, workers) for workers in (1, 2)}
    rows = [
        {
            "Workers": workers,
            "Whole command, s": f"{run.seconds:.1f}",
            "Gain": f"{runs[1].seconds / run.seconds:.2f}×",
            "Fan-out alone, s": f"{run.fan_out_seconds:.1f}",
            "Its gain": f"{runs[1].fan_out_seconds / run.fan_out_seconds:.2f}×",
            "Largest process, MB": f"{run.megabytes:.0f}",
        }
        for workers, run in runs.items()
    ]
    harness.publish(
        "cohort_speed",
        "Commands: the whole ICU cohort",
        "One run of `seaglass explain` on all 180,419 steps, with default settings and the report. "
        "The fan-out is the time from the first part written to the last.",
        harness.table(rows),
    )
