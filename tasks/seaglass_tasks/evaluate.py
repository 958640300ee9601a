"""Tasks of the evaluate flow, and the files and figures of an evaluation, which train has too."""

import pandas as pd

from seaglass.evaluation.result import Evaluation
from seaglass.evaluation.run_tables import comparison_table, prediction_rows
from seaglass.evaluation.table import evaluate_table
from seaglass.report.page import Section
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.evaluate import EvaluateSettings
from seaglass_tasks.task import task


@task
def score_table(found: LoadedModel, settings: EvaluateSettings) -> tuple[Evaluation, pd.Series]:
    """The model's evaluation on the settings' data, and the types of the long table's columns."""
    with withholding(found.withholds(settings)):
        table = found.read(settings.data, settings, settings.static, labelled=True)
        return evaluate_table(found.model, table, settings), table.dtypes


@task
def publish_evaluation(
    run: Run, evaluation: Evaluation, types: pd.Series, settings: EvaluateSettings, withheld: bool
) -> None:
    """Write the results, and log them unless they are `withheld` from the servers."""
    with withholding(withheld):
        predictions = prediction_rows(evaluation.outcomes, evaluation.label)
        write_table(run.result("predictions.parquet"), predictions)
        write_table(run.result("comparison.parquet"), comparison_table(evaluation, "test"))
        write_report(run, evaluation)
    if withheld:
        run.log_summary("The scores are in report.html, and were not sent to the servers.")
        return
    run.log_dataset(settings.data, "evaluation", types)
    run.log_metrics({f"test_{name}": score for name, score in evaluation.metrics().items()})
    run.log_summary(" ".join(evaluation.sentences()))
    log_report(run, evaluation)


def write_report(run: Run, evaluation: Evaluation, *more: Section) -> None:
    """Write an evaluation's page into the run's folder."""
    with writing(run.result("report.html")) as file:
        file.write(evaluation.html(*more).encode())


def log_report(run: Run, evaluation: Evaluation) -> None:
    """Give the servers the report and its figures, none of which shows a single subject."""
    run.log_file("report.html")
    for name, figure in evaluation.figures().items():
        run.log_figure(f"evaluation-{name}", figure)
