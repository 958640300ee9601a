"""Tasks that explain a table in parts. Parts do not depend on the workers, so any can be kept."""

import hashlib
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from upath import UPath

from seaglass.attribution.batch import Batch
from seaglass.attribution.plan import Plan, TableModel, plan_explanation
from seaglass.data.files import read_table
from seaglass_tasks.models import Found, load
from seaglass_tasks.run import Run
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.storage import (
    copy_files,
    digest,
    read_json,
    read_parquet,
    write_json,
    write_table,
)
from seaglass_tasks.task import task, worker_task
from seaglass_tasks.withholding import withholding

logger = logging.getLogger("seaglass.explain")
PRIVATE_TASKS = 16  # always as many, so that their number says nothing about the data


@task
def prepare(found: Found, settings: ExplainSettings) -> tuple[Plan, Batch]:
    with withholding(found.withholds(settings)):
        table = found.read(settings.data, settings)
        rows = read_table(settings.reference_file, settings) if settings.reference_file else None
        return plan_explanation(found.model, table, settings, settings, rows, settings.seed)


def state_of(found: Found, plan: Plan, batch: Batch) -> str:
    """Changes with the weights, and with a user's preprocessing."""
    inputs = hashlib.sha256(np.ascontiguousarray(batch.x).data).hexdigest()
    return digest([found.state, plan.model_dump(), inputs])


@task
def stage(
    run: Run,
    found: Found,
    plan: Plan,
    batch: Batch,
    tables: Sequence[str],
    withheld: bool,
    most_tasks: int,
) -> list[dict[str, Any]]:
    """Put the unfinished parts' inputs where workers can read them, and return their jobs.

    `tables` names the results: attributions and, if there is a second name, steps.
    """
    staging = run.work / tables[0]
    source = found.source
    if isinstance(source, UPath):
        copy_files(source, source := staging / "model")
    write_json(staging / "plan.json", plan.model_dump())
    done = {path.name for path in run.folder.glob(f"{tables[-1]}.parquet/part-*")}
    parts = []
    for number, subjects in enumerate(batch.split(plan.part_rows)):
        if (name := f"part-{number:06}.parquet") not in done:
            write_table(staging / name, batch.take(subjects).to_frame())
            parts.append(name)
    tasks = PRIVATE_TASKS if withheld else min(len(parts), most_tasks)
    common = {"staging": staging, "source": source, "state": found.state, "withheld": withheld}
    results = [run.folder / f"{table}.parquet" for table in tables]
    return [common | {"parts": parts[n::tasks], "results": results} for n in range(tasks)]


@worker_task
def explain_parts(
    staging: UPath,
    source: UPath | str,
    state: str,
    parts: list[str],
    results: list[UPath],
    withheld: bool,
) -> None:
    model, plan = _model(source, state), Plan(**read_json(staging / "plan.json"))
    with withholding(withheld):
        for name in parts:
            if (results[-1] / name).exists():  # Dask repeats the tasks of a worker that died
                continue
            batch = Batch.from_frame(read_parquet(staging / name))
            for result, table in zip(results, plan.explain(model, batch), strict=False):
                write_table(result / name, table)
            logger.info("Wrote %s of %s.", name, results[0].name)


@lru_cache(maxsize=1)
def _model(source: UPath | str, state: str) -> TableModel:
    return load(source)


@task
def read_steps(run: Run) -> pd.DataFrame:
    return read_parquet(run.folder / "steps.parquet")
