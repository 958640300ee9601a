"""Tasks that run the folds of a cross-validation, or walk-forward periods, on workers."""

from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.cohort import Cohort
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.schema import Schema
from seaglass.data.training_table import TrainingTable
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
    weights = {} if problem.table.weights is None else {"weights": problem.table.weights}
    write_arrays(work / "parts", units=cohort.units, **parts, **weights)
    cohorts = problem.table.cohorts if len(problem.table.cohorts) > 1 else None
    if cohorts is None:
        write_table(work / "rows.parquet", cohort.rows)
    given = training.model_dump(include=set(Training.model_fields))
    left = [number for number in range(len(folds)) if not _kept(work, number).exists()]
    # Later folds in time have more rows to train on, and the longest jobs go first.
    common = {"work": work, "cohorts": cohorts, "training": given, "seed": seed}
    return [common | {"number": number} for number in reversed(left)]


@worker_task
def fold(
    work: UPath,
    cohorts: Partitioned[Cohort] | None,
    number: int,
    training: dict[str, Any],
    seed: int,
) -> None:
    """Train and test one fold. Its outcomes are kept, for a run that is interrupted."""
    arrays, schema = read_arrays(work / "parts"), Schema(**read_json(work / "schema.json"))
    if cohorts is None:
        rows = read_parquet(work / "rows.parquet")
        cohorts = InMemory(Cohort.sorted(rows, schema.subject, schema.time))
    table = TrainingTable.of(cohorts, schema.label.name)
    keys = replace(table.keys, groups=arrays["units"])
    table = replace(table, keys=keys, weights=arrays.get("weights"))
    outcomes = run_fold(schema, table, arrays[str(number)], Training(**training), seed)
    require_staged(work / "schema.json")
    write_table(_kept(work, number), outcomes)


def fold_outcomes(work: UPath, number: int) -> pd.DataFrame:
    """What `fold` kept."""
    return read_parquet(_kept(work, number))


def _kept(work: UPath, number: int) -> UPath:
    return work / f"fold-{number}.parquet"
