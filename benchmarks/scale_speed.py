"""Ten times the ICU cohort through the command line."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import cohorts, harness
from benchmarks.cohort_speed import explain_icu

BUDGET = 180  # it matches shap's error on this model


def main():
    table, rows, runs = pd.read_parquet(cohorts.ICU), [], []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for copies in (1, 10):
            data = scratch / f"{copies}.parquet"
            shifted = (table.assign(subject_id=table.subject_id + n * 10**6) for n in range(copies))
            pd.concat(shifted).to_parquet(data, index=False)
            runs.append(run := explain_icu(scratch, data, 2, "--budget", BUDGET))
            rows.append(
                {
                    "Subjects": f"{copies * table.subject_id.nunique():,}",
                    "Seconds": f"{run.seconds:.0f}",
                    "Ratio": f"{run.seconds / runs[0].seconds:.1f}×",
                    "Fan-out, s": f"{run.fan_out_seconds:.0f}",
                    "Largest worker, MB": f"{run.worker_megabytes:.0f}",
                    "Flow's process, MB": f"{run.megabytes:.0f}",
                }
            )
    harness.publish(
        "scale_speed",
        "Commands: ten times the cohort",
        f"`seaglass explain --budget {BUDGET}` with two workers, on the ICU cohort and on ten "
        "copies of it with new ids.",
        harness.table(rows),
    )
