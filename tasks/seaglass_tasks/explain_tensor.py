"""Explaining a tensor regression. Its values are exact products, so no worker is needed."""

import pandas as pd

from seaglass.attribution.table.description import Description
from seaglass.io.files import read_for
from seaglass.tensor.forecasting.model import TensorModel
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task


@task
def read_panel(
    model: TensorModel, settings: ExplainSettings
) -> tuple[pd.DataFrame, Description, pd.Series]:
    """The table, what is asked, and the days to explain."""
    table = read_for(settings.data, settings, model)
    return table, *model.requested(table, settings, settings)


@task
def explain_windows(
    run: Run,
    model: TensorModel,
    table: pd.DataFrame,
    description: Description,
    days: pd.Series,
    settings: ExplainSettings,
) -> None:
    """Write the tables, a few windows at a time."""
    for number, frames in enumerate(model.described_parts(table, description, settings, days)):
        for name, frame in zip(description.tables, frames, strict=True):
            write_table(run.result(f"{name}.parquet/part-{number:06}.parquet"), frame)
