"""Explaining a tensor regression. Its values are exact products, so no worker is needed."""

import pandas as pd

from seaglass.attribution.games.catalog import FEATURES, Game
from seaglass.io.files import read_for
from seaglass.report.selection import choose_subjects
from seaglass.tensor.forecasting.model import TensorModel
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import read_parquet, write_table
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task


@task
def read_panel(
    model: TensorModel, settings: ExplainSettings
) -> tuple[pd.DataFrame, Game, pd.Series]:
    """The table, the game, and the days to explain."""
    table = read_for(settings.data, settings, model)
    return table, *model.requested(table, settings, settings)


@task
def explain_windows(
    run: Run,
    model: TensorModel,
    table: pd.DataFrame,
    game: Game,
    days: pd.Series,
    settings: ExplainSettings,
) -> None:
    """Write the attributions, the steps and the report's drivers."""

    def write(game: Game, wanted: pd.Series, *names: str) -> None:
        for number, frames in enumerate(model.explain_parts(table, game.name, settings, wanted)):
            for name, frame in zip(names, frames, strict=False):
                write_table(run.result(f"{name}.parquet/part-{number:06}.parquet"), frame)

    write(game, days, "attributions", "steps")
    if game.has_step:
        write(FEATURES, choose_subjects(read_parquet(run.folder / "steps.parquet")), "drivers")
