"""Tasks of the candles flow."""

import pandas as pd

from seaglass.candles.bars import read_bars
from seaglass.candles.patterns import HISTORY, PATTERNS
from seaglass.candles.windows import STEPS, label_windows, split_windows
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
    if settings.split_at:
        tables = split_windows(bars, *settings.split_at)
    else:
        tables = {"windows": label_windows(bars)}
    names = tables["windows"].window
    if empty := [part for part, table in tables.items() if table.empty and len(names)]:
        raise InputError(
            f"The {empty[0]} part would be empty. The windows run from {names.iloc[0]} to "
            f"{names.iloc[-1]}; choose `split_at` dates well within that."
        )
    return tables


@task
def store_windows(run: Run, tables: dict[str, pd.DataFrame], seed: int) -> None:
    """Windows are single subjects, so they, their gallery and the private count stay local."""
    for part, table in tables.items():
        write_table(run.result(f"{part}.parquet"), table)
    with writing(run.result("report.html")) as file:
        write_gallery(file, tables, seed)

    sizes = {part: len(table) // STEPS for part, table in tables.items()}
    if "private" in tables:  # the total, or the counts by pattern, would give its count away
        shared: dict[str, float] = {part: sizes[part] for part in ("public", "test")}
        run.log_metrics(shared)
    else:
        shared, counts = dict(sizes), tables["windows"].pattern.value_counts() // STEPS
        run.log_metrics(sizes | counts.reindex(PATTERNS, fill_value=0).to_dict())
    listed = ", ".join(f"{size:,} in {part}.parquet" for part, size in shared.items())
    run.log_summary(f"Windows: {listed}. report.html has every count, and shows each pattern.")
    if not sizes["windows"]:
        run.log_summary(f"The rules rank a bar among the {HISTORY} before it; give more bars.")
