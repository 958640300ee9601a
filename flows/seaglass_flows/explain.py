"""Explain a model's predictions for a table."""

import numpy as np
from upath import UPath

from seaglass.attribution.table.batch import Batch
from seaglass.attribution.table.plan import Plan, TableModel
from seaglass.report.selection import choose_subjects
from seaglass_flows.dask.fan_out import Workers, dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks.explain import explain_parts, prepare, read_steps, stage, state_of
from seaglass_tasks.models.finding import Found, found_model
from seaglass_tasks.report import report
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.runs.storage import digest
from seaglass_tasks.settings.explain import ExplainSettings

PARTS_A_WORKER = 4  # for fewer, starting the worker takes longer than it saves


@flow
def explain(settings: ExplainSettings) -> str:
    """Explain every prediction with Shapley values, and write the tables and the report."""
    with found_model(settings) as found:
        title = f"{found.name} on {UPath(settings.data).name}"
        if not isinstance(found.model, TableModel):
            return _explain_tensor(found, settings, title)
        plan, batch = prepare(found, settings)
        with (
            dask_workers(settings, useful_workers(plan, batch, settings)) as workers,
            open_run(settings, title, found.files, state_of(found, plan, batch)) as run,
        ):
            if not run.finished:
                found.introduce(run)
                explain_into(run, workers, found, plan, batch, settings)
        return str(run.folder)


def useful_workers(plan: Plan, batch: Batch, settings: ExplainSettings) -> int:
    return settings.workers or max(1, len(batch.x) // plan.part_rows // PARTS_A_WORKER)


def explain_into(
    run: Run, workers: Workers, found: Found, plan: Plan, batch: Batch, settings: ExplainSettings
) -> None:
    withheld, tasks = found.withholds(settings), workers.most_tasks
    jobs = stage(run, found, plan, batch, ["attributions", "steps"], withheld, tasks)
    workers.map(explain_parts, jobs, "Explaining", shared=run.work)
    if plan.options["players"] != "features":
        shown = np.flatnonzero(batch.cohort.ids.isin(choose_subjects(read_steps(run))))
        jobs = stage(
            run, found, plan.for_drivers(), batch.take(shown), ["drivers"], withheld, tasks
        )
        workers.map(explain_parts, jobs, "Explaining the report's subjects", shared=run.work)
    report(run, found, settings, plan.reference_words, plan.unit)


def _explain_tensor(found: Found, settings: ExplainSettings, title: str) -> str:
    from seaglass_tasks.explain_tensor import explain_windows, read_panel

    table, days = read_panel(found, settings)
    with open_run(settings, title, found.files, digest([found.state, settings.subjects])) as run:
        if not run.finished:
            found.introduce(run)
            explain_windows(run, found.model, table, days, settings)
            report(run, found, settings, "its training mean", "")
    return str(run.folder)
