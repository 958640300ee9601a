"""Tasks that run the folds of a cross-validation on workers."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.cohort import Cohort
from seaglass.data.schema import Schema
from seaglass.evaluation.folds import run_fold
from seaglass.models.supervised import Problem
from seaglass.settings import Training
from seaglass_tasks.runs.staging import read_arrays, require_staged, write_arrays
from seaglass_tasks.runs.storage import read_json, read_parquet, write_json, write_table
from seaglass_tasks.task import task, worker_task


@task
def stage_folds(
    work: UPath, problem: Problem, folds: list[NDArray], training: Training, seed: int
) -> list[dict[str, Any]]:
    """Write the rows where workers can read them, and return a job for each unfinished fold."""
    cohort, parts = problem.cohort, {str(number): each for number, each in enumerate(folds)}
    write_json(work / "schema.json", problem.schema.model_dump())
    write_table(work / "rows.parquet", cohort.rows)
    write_arrays(work / "parts", lengths=cohort.lengths, units=cohort.units, **parts)
    given = training.model_dump(include=set(Training.model_fields))
    left = [number for number in range(len(folds)) if not _kept(work, number).exists()]
    # Later folds in time have more rows to train on, and the longest jobs go first.
    return [{"work": work, "number": n, "training": given, "seed": seed} for n in reversed(left)]


@worker_task
def fold(work: UPath, number: int, training: dict[str, Any], seed: int) -> None:
    """Train and test one fold. Its outcomes are kept, for a run that is interrupted."""
    arrays, schema = read_arrays(work / "parts"), Schema(**read_json(work / "schema.json"))
    rows = read_parquet(work / "rows.parquet")
    cohort = Cohort(rows, schema.subject, schema.time, arrays["lengths"], arrays["units"])
    outcomes = run_fold(schema, cohort, arrays[str(number)], Training(**training), seed)
    require_staged(work / "schema.json")
    write_table(_kept(work, number), outcomes)


def fold_outcomes(work: UPath, number: int) -> pd.DataFrame:
    """What `fold` kept."""
    return read_parquet(_kept(work, number))


def _kept(work: UPath, number: int) -> UPath:
    return work / f"fold-{number}.parquet"
