"""The end of a private run: what goes to its folder and the servers, and what may not."""

import logging
from dataclasses import replace
from typing import Any

from seaglass.models.model import Model
from seaglass.privacy.sealed import sealed
from seaglass.privacy.table_run import TableRun
from seaglass.privacy.tested import evaluation_on_test
from seaglass.report.evaluation_noisy import noisy_result
from seaglass.report.page import Section, write_page
from seaglass_tasks.evaluate import Report
from seaglass_tasks.private.statement import write_statement
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import is_local, write_json, writing
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.task import task

logger = logging.getLogger("seaglass.privacy")


@task
@sealed
def release(run: Run, settings: PrivateSettings, private: TableRun, model: Model) -> None:
    """Save the model, and state its scores and guarantee in the folder and in MLflow."""
    guarantee, curve, label = model.guarantee, private.curve, model.schema.label
    assert guarantee
    for paragraph in private.summary:
        run.log_summary(paragraph)
    for step, spent in enumerate(curve):
        run.log_curve(step, {"epsilon": spent})
    name = settings.model_name or f"{label.name}-{settings.flow}-{settings.architecture}"
    guarantee = guarantee.model_copy(update={"model": f"{guarantee.model}, named {name!r}"})
    run.save_model(replace(model, guarantee=guarantee))
    run.log_model(name)
    run.log_metrics(private.metrics | model.scores)
    run.log_metrics({"epsilon": guarantee.epsilon, "delta": guarantee.delta})
    sections = [Section("How it was trained", *run.summary)]
    sections += write_statement(run, guarantee, curve)
    if private.public.test is not None and model.scores:
        Report.of(evaluation_on_test(model, private.public, settings.seed), *sections).write(run)
    else:
        result = noisy_result(private.estimates, label)
        if private.public.test is not None:
            result = Section(
                "Result", "The test table has no labelled row, so there are no scores."
            )
        with writing(run.result("report.html")) as file:
            write_page(file, f"How well the model predicts {label.name}", [result, *sections])
    run.log_file("report.html")


def keep_diagnostics(private: TableRun, figures: dict[str, Any]) -> None:
    """Write figures that ε does not cover, in a folder of their own that outlives the run."""
    assert private.entry
    folder = work_root() / f"diagnostics-{private.entry.run}"
    if is_local(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    warning = "NOT PRIVATE. No ε covers these figures. Protect them as the data itself."
    write_json(folder / "NOT-PRIVATE.json", {"warning": warning} | figures)
    logger.info("The diagnostics, which are NOT private, are in %s.", folder)
