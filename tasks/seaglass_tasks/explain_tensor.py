"""Explaining a tensor regression. Its values are exact products, so no worker is needed."""

import pandas as pd

from seaglass.errors import InputError
from seaglass.report.selection import choose_subjects
from seaglass.tensor.forecasting.model import TensorModel
from seaglass_tasks.models.finding import Found
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import read_parquet, write_table
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task

FIXED = {"step", "group", "reference", "reference_file", "log_odds", "max_steps"}


@task
def read_panel(found: Found, settings: ExplainSettings) -> tuple[pd.DataFrame, pd.Series]:
    """The table, and the days to explain."""
    for name in settings.model_dump(include=FIXED, exclude_defaults=True):
        raise InputError(
            "A tensor regression is explained at each window's end, against the training mean. "
            f"Leave `{name}` out."
        )
    table = found.read(settings.data, settings)
    days = found.model.predict(table, settings)["subject"]
    names = days.astype("str")
    if absent := set(settings.subjects) - set(names):
        raise InputError(f"No window ends on {min(absent)!r}. Write days as {names.iloc[-1]!r}.")
    return table, days[names.isin(settings.subjects)] if settings.subjects else days


@task
def explain_windows(
    run: Run, model: TensorModel, table: pd.DataFrame, days: pd.Series, settings: ExplainSettings
) -> None:
    def write(players: str, wanted: pd.Series, *names: str) -> None:
        for number, frames in enumerate(model.explain_parts(table, players, settings, days=wanted)):
            for name, frame in zip(names, frames, strict=False):
                write_table(run.result(f"{name}.parquet/part-{number:06}.parquet"), frame)

    write(settings.players or "cells", days, "attributions", "steps")
    if settings.players != "features":
        write("features", choose_subjects(read_parquet(run.folder / "steps.parquet")), "drivers")
