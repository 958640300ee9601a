"""Tasks that explain a table in parts. Parts do not depend on the workers, so any can be kept."""

import hashlib
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from upath import UPath

from seaglass.attribution.table.batch import Batch
from seaglass.attribution.table.plan import Plan, TableModel, plan_explanation
from seaglass.io.files import read_table
from seaglass.models.own import OwnModel
from seaglass_tasks.models.finding import Found, load_staged, stage_model
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.staging import require_staged
from seaglass_tasks.runs.storage import (
    digest,
    read_json,
    read_parquet,
    write_json,
    write_table,
)
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task, worker_task

logger = logging.getLogger("seaglass.explain")
PRIVATE_TASKS = 16  # always as many, so that their number says nothing about the data


@task
def prepare(found: Found, settings: ExplainSettings) -> tuple[Plan, Batch]:
    with withholding(found.withholds(settings)):
        table = found.read(settings.data, settings)
        file = settings.reference_file
        rows = read_table(file, settings, codes=found.model.codes) if file else None
        return plan_explanation(found.model, table, settings, settings, rows, settings.seed)


def state_of(found: Found, plan: Plan, batch: Batch) -> str:
    """Changes with the model, with a user's preprocessing, and with the chosen subjects."""
    inputs = hashlib.sha256(np.ascontiguousarray(batch.x).data).hexdigest()
    attributes = found.model.attributes_hash() if isinstance(found.model, OwnModel) else None
    subjects = batch.cohort.ids.astype(str).tolist()
    return digest([found.state, attributes, plan.model_dump(), inputs, subjects])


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
    staging = run.staging / tables[0]
    source = stage_model(found, staging)
    write_json(staging / "plan.json", plan.model_dump())
    written = [{p.name for p in run.folder.glob(f"{table}.parquet/part-*")} for table in tables]
    done, parts = set.intersection(*written), []
    for number, subjects in enumerate(batch.split(plan.part_rows)):
        if (name := f"part-{number:06}.parquet") not in done:
            write_table(staging / name, batch.take(subjects).to_frame())
            parts.append(name)
    run.reserve(*(f"{table}.parquet/{name}" for table in tables for name in parts))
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
    model, plan = _model(source, state, staging), Plan(**read_json(staging / "plan.json"))
    with withholding(withheld):
        for name in parts:
            if all((result / name).exists() for result in results):
                continue  # Dask repeats the tasks of a worker that died
            batch = Batch.from_frame(read_parquet(staging / name))
            tables = plan.explain(model, batch)
            require_staged(staging / name)
            for result, table in zip(results, tables, strict=False):
                write_table(result / name, table)
            logger.info("Wrote %s of %s.", name, results[0].name)


@lru_cache(maxsize=1)
def _model(source: UPath | str, state: str, staging: UPath) -> TableModel:
    """Loaded once for each `staging`, and so never kept from another run."""
    return load_staged(source, state)


@task
def read_steps(run: Run) -> pd.DataFrame:
    return read_parquet(run.folder / "steps.parquet")
