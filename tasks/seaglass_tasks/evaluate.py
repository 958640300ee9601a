"""Tasks of the evaluate flow, and the files and figures of an evaluation, which train has too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from seaglass.data.partitions import Partitioned
from seaglass.evaluation.result import Evaluation
from seaglass.evaluation.run_tables import comparison_table, prediction_rows
from seaglass.evaluation.table import evaluate_table
from seaglass.report.page import Section
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.predict import write_predictions
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.evaluate import EvaluateSettings
from seaglass_tasks.task import task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Report:
    """What an evaluation shows, without its rows."""

    html: str
    figures: dict[str, "Figure"]

    @classmethod
    def of(cls, evaluation: Evaluation, *more: Section) -> "Report":
        """With `more` sections after the result."""
        return cls(evaluation.html(*more), evaluation.figures())

    def write(self, run: Run) -> None:
        """Write the page into the run's folder."""
        with writing(run.result("report.html")) as file:
            file.write(self.html.encode())

    def log(self, run: Run) -> None:
        """Give the servers the page and its figures, none of which shows a single subject."""
        run.log_file("report.html")
        for name, figure in self.figures.items():
            run.log_figure(f"evaluation-{name}", figure)


@dataclass(frozen=True)
class Scores:
    """What the flow learns of an evaluation."""

    report: Report
    comparison: pd.DataFrame
    metrics: dict[str, float]
    sentences: list[str]
    checksum: int


@dataclass(frozen=True)
class Scored:
    """A table's evaluation."""

    scores: Scores
    predictions: Partitioned[pd.DataFrame]
    types: pd.Series
    """Of the long table's columns."""


@task
def score_table(
    found: LoadedModel, table: Partitioned[pd.DataFrame], settings: EvaluateSettings
) -> Scored:
    """The model's evaluation on the long table."""
    with withholding(found.withholds(settings)):
        evaluation = evaluate_table(found.model, table, settings)
        predictions, (scores,) = evaluation.then(_rows_and_scores).kept_with()
        return Scored(scores, predictions, table.take([0]).only(lambda rows: rows.dtypes))


def _rows_and_scores(evaluation: Evaluation) -> tuple[pd.DataFrame, Scores]:
    return prediction_rows(evaluation.outcomes, evaluation.label), Scores(
        Report.of(evaluation),
        comparison_table(evaluation, "test"),
        evaluation.metrics(),
        evaluation.sentences(),
        int(pd.util.hash_pandas_object(evaluation.outcomes).sum()),
    )


@task
def publish_evaluation(run: Run, scored: Scored, data: str, withheld: bool) -> None:
    """Write the results, and log them unless they are `withheld` from the servers."""
    scores = scored.scores
    with withholding(withheld):
        write_predictions(run, scored.predictions)
        write_table(run.result("comparison.parquet"), scores.comparison)
        scores.report.write(run)
    if withheld:
        run.log_summary("The scores are in report.html, and were not sent to the servers.")
        return
    run.log_dataset(data, "evaluation", scored.types)
    run.log_metrics({f"test_{name}": score for name, score in scores.metrics.items()})
    run.log_summary(" ".join(scores.sentences))
    scores.report.log(run)
