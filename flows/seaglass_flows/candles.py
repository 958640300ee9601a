"""From price bars to labelled windows."""

from upath import UPath

from seaglass_flows.flow import flow
from seaglass_tasks.candles import cut_windows, store_windows
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.settings.candles import CandlesSettings


@flow
def candles(settings: CandlesSettings) -> str:
    """Label windows of price bars, and split them in time for training."""
    tables = cut_windows(settings)
    with open_run(settings, f"of {UPath(settings.bars[0]).name}") as run:
        if not run.finished:
            store_windows(run, tables, settings)
    return str(run.folder)
