"""What a run keeps and logs of how its table differs from the training table."""

from dataclasses import dataclass

import pandas as pd

from seaglass.data.drift import Drift
from seaglass.data.partitions import Partitioned
from seaglass.data.profile import LEAST_SUBJECTS
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table
from seaglass_tasks.runs.tracking import distinct_names

LOGGED_COLUMNS = 200  # the model's first, so that every run logs the same ones


def log_drift(run: Run, drift: Drift | None, withheld: bool) -> None:
    """Write drift.parquet, and log its figures unless they are private or about few subjects."""
    if drift is None:
        return
    write_table(run.result("drift.parquet"), drift.columns)
    if withheld or drift.subjects < LEAST_SUBJECTS:
        return
    for fault in drift.faults:
        run.log_summary(f"Allowed drift: {fault}")
    columns = drift.columns.set_index("column")
    shifts = columns["shift"].where(columns["subjects"] >= LEAST_SUBJECTS)
    run.log_metrics(
        {"max_shift": shifts.abs().max()}
        | _by_name("shift", shifts.head(LOGGED_COLUMNS))
        | _by_name("empty_share", columns["empty_share"].head(LOGGED_COLUMNS))
    )


@dataclass(frozen=True)
class PredictionSums:
    """What a run keeps of a table of predictions."""

    subjects: int
    means: pd.Series
    """By output."""
    checksum: int

    @classmethod
    def of(cls, predictions: Partitioned[pd.DataFrame]) -> "PredictionSums":
        """From each partition's sums."""

        def add_up(rows: pd.DataFrame) -> tuple[int, pd.DataFrame, int]:
            sums = rows.groupby("output", observed=True)["prediction"].agg(["sum", "count"])
            return rows["subject"].nunique(), sums, int(pd.util.hash_pandas_object(rows).sum())

        subjects, sums, checksums = zip(*predictions.map(add_up), strict=True)
        totals = pd.concat(sums).groupby("output").sum()
        return cls(sum(subjects), totals["sum"] / totals["count"], sum(checksums))


def log_mean_prediction(run: Run, sums: PredictionSums) -> None:
    """Log the mean of each output, unless it is about few subjects."""
    if sums.subjects < LEAST_SUBJECTS:
        return
    name, means = "mean_prediction", sums.means
    run.log_metrics({name: means.iloc[0]} if len(means) == 1 else _by_name(name, means))


def _by_name(metric: str, values: pd.Series) -> dict[str, float]:
    names = distinct_names(map(str, values.index), lambda name: name.replace("/", "_"))
    return {f"{metric}/{names[str(name)]}": value for name, value in values.items()}
