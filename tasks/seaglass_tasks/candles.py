"""Tasks of the candles flow."""

import pandas as pd

from seaglass.candles.bars import read_bars
from seaglass.candles.options import Windowing
from seaglass.candles.patterns import HISTORY
from seaglass.candles.windows import CLASSES, label_windows, split_windows
from seaglass.errors import InputError
from seaglass.report.gallery import write_gallery
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.candles import CandlesSettings
from seaglass_tasks.task import task


@task
def cut_windows(settings: CandlesSettings) -> dict[str, pd.DataFrame]:
    """The tables to write, by name."""
    bars = read_bars(settings.bars, settings, bad_bars=settings.bad_bars)
    windowing = settings.model_dump(include=set(Windowing.model_fields))
    if settings.split_at:
        tables = split_windows(bars, *settings.split_at, **windowing)
    else:
        tables = {"windows": label_windows(bars, **windowing)}
    names = tables["windows"].window
    if empty := [part for part, table in tables.items() if table.empty and len(names)]:
        raise InputError(
            f"The {empty[0]} part would be empty. The windows run from {names.iloc[0]} to "
            f"{names.iloc[-1]}; choose `split_at` dates well within that."
        )
    return tables


@task
def store_windows(run: Run, tables: dict[str, pd.DataFrame], settings: CandlesSettings) -> None:
    """Windows are single subjects, so they, their gallery and the private count stay local."""
    for part, table in tables.items():
        write_table(run.result(f"{part}.parquet"), table)
    with writing(run.result("report.html")) as file:
        write_gallery(file, tables, settings, settings.seed)

    sizes = {part: len(table) // settings.window for part, table in tables.items()}
    if "private" in tables:  # the total, or the counts by class, would give its count away
        shared = {part: sizes[part] for part in ("public", "test")}
        run.log_metrics(shared)
    else:
        shared = sizes
        run.log_metrics(sizes | _label_metrics(tables["windows"], settings))
    listed = ", ".join(f"{size:,} in {part}.parquet" for part, size in shared.items())
    run.log_summary(f"Windows: {listed}. report.html has every count, and shows examples.")
    if not sizes["windows"]:
        needs = (
            f"A window and its bars ahead take {settings.window + settings.bars_ahead:,} bars"
            if settings.bars_ahead
            else f"The rules rank a bar among the {HISTORY} before it"
        )
        run.log_summary(f"{needs}; give more bars.")


def _label_metrics(windows: pd.DataFrame, windowing: Windowing) -> dict[str, float]:
    labels = windows[windowing.label].iloc[:: windowing.window]
    if windowing.label in CLASSES:
        return labels.value_counts().reindex(CLASSES[windowing.label], fill_value=0).to_dict()
    return {f"median_{windowing.label}": labels.median()}
