"""The task that turns a run's attributions into its report, figures and summary."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from upath import UPath

from seaglass.attribution.table.description import Description
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.report.figures import aggregate_figures
from seaglass.report.gathering import Explained
from seaglass_tasks.command import command_of
from seaglass_tasks.drift import PredictionSums, log_mean_prediction
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.predict import write_predictions
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.partitions import Calling, InFiles, call_here
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import read_parquet, writing
from seaglass_tasks.runs.tracking import distinct_names
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task

LOGGED_FEATURES = 100
LEAST_CHOSEN = 10
PARTS_A_GROUP, MOST_GROUPS = 32, 128  # that one call summarises; the flow adds their summaries up


@task
def report(
    run: Run,
    found: LoadedModel,
    settings: ExplainSettings,
    description: Description,
    calling: Calling = call_here,
) -> None:
    """Write the report and the predictions, and log what the servers may see.

    `calling` has workers read the tables, if they have many parts.
    """
    folder, withheld = run.folder, found.withholds(settings)
    names = sorted(path.name for path in folder.glob("steps.parquet/part-*"))
    groups = np.array_split(names, min(-(-len(names) // PARTS_A_GROUP), MOST_GROUPS))
    loaders = [partial(_explained, folder, group.tolist()) for group in groups]
    with withholding(withheld):
        tables: Partitioned[Explained] = (
            InFiles(loaders, calling, run.staging) if len(groups) > 1 else InMemory(loaders[0]())
        )
        predictions = tables.then(_predictions).kept()
        sums = PredictionSums.of(predictions)
        if not run.result("predictions.parquet").exists():
            write_predictions(run, predictions)
        with writing(run.result("report.html")) as file:
            summary = description.write_report(
                file,
                tables,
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
    log_mean_prediction(run, sums)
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


def _explained(folder: UPath, names: list[str]) -> Explained:
    """The large tables come a part at a time, so that no process holds many of their values."""
    steps = {name: read_parquet(folder / "steps.parquet" / name) for name in names}

    def parts(table: str, subjects: pd.Index | None = None) -> Iterator[pd.DataFrame]:
        for name, rows in steps.items():
            if subjects is None or rows["subject"].isin(subjects).any():
                yield read_parquet(folder / f"{table}.parquet" / name)

    whole = pd.concat(steps.values(), ignore_index=True)
    return Explained(whole, partial(parts, "attributions"), partial(parts, "drivers"))


def _predictions(tables: Explained) -> pd.DataFrame:
    rows = tables.steps[["subject", "step", "time", "output", "prediction"]].dropna()
    return rows.astype({"step": "int64"})
