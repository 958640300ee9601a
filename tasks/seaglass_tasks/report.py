"""The task that turns a run's attributions into its report, figures and summary."""

from collections.abc import Iterator

import pandas as pd
from upath import UPath

from seaglass.attribution.table.description import Description
from seaglass.report.figures import aggregate_figures
from seaglass_tasks.command import command_of
from seaglass_tasks.drift import log_mean_prediction
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import read_parquet, write_table, writing
from seaglass_tasks.runs.tracking import distinct_names
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task

LOGGED_FEATURES = 100
LEAST_CHOSEN = 10


@task
def report(
    run: Run, found: LoadedModel, settings: ExplainSettings, description: Description
) -> None:
    """Write the report and the predictions, and log what the servers may see."""
    folder, withheld = run.folder, found.withholds(settings)
    with withholding(withheld):
        steps = read_parquet(folder / "steps.parquet")
        predictions = steps[["subject", "step", "time", "output", "prediction"]].dropna()
        if not (path := run.result("predictions.parquet")).exists():
            write_table(path, predictions.astype({"step": "int64"}))
        with writing(run.result("report.html")) as file:
            summary = description.write_report(
                file,
                _parts(folder / "attributions.parquet"),
                steps,
                _parts(folder / "drivers.parquet"),
                about={"Model": found.name, "Data": UPath(settings.data).name},
                command=command_of(settings),
                title=f"Explanation of {found.name}",
                seed=settings.seed,
            )
    if withheld:
        return
    for note in description.choices:
        run.log_summary(note)
    # Means over a few chosen subjects are figures about those subjects.
    few = summary.subjects < (LEAST_CHOSEN if settings.subjects else 2)
    if few and not settings.share_report:
        return
    run.log_summary(summary.headline())
    log_mean_prediction(run, predictions)
    log_ranking(run, summary.ranking())
    for name, figure in aggregate_figures(summary).items():
        run.log_figure(name, figure)
    if settings.share_report:
        run.log_file("report.html")


def log_ranking(run: Run, ranking: pd.DataFrame) -> None:
    """The leading players' `mean_abs_shap`, as metrics."""
    ranking = ranking.head(LOGGED_FEATURES)
    names = distinct_names(ranking["player"], lambda player: player.replace("/", "_"))
    sizes = zip(ranking["player"], ranking["mean_abs_shap"], strict=True)
    run.log_metrics({f"mean_abs_shap/{names[player]}": size for player, size in sizes})


def _parts(table: UPath) -> Iterator[pd.DataFrame]:
    """One at a time, so that the flow never holds a whole cohort's values."""
    return map(read_parquet, sorted(table.glob("part-*")))
