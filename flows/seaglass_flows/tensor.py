"""Forecast a series from a panel by graph-regularized tensor regression."""

from collections.abc import Sequence

import pandas as pd
from upath import UPath

from seaglass.tensor.forecasting import findings, trials
from seaglass.tensor.forecasting.scores import TunedModels
from seaglass_flows.dask.fan_out import Workers, dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks import tensor as tasks
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.runs.storage import read_parquet, write_table
from seaglass_tasks.settings.tensor import SearchSettings, TensorSettings


@flow
def tensor(settings: TensorSettings) -> str:
    """Tune tensor regressions and baselines on a panel, and compare them on later days."""
    forecast, graph = tasks.load_forecast(settings)
    models = trials.models(graph is not None)
    title = f"{settings.target_column} from {UPath(settings.panel).name}"
    with (
        dask_workers(settings, len(models) * len(forecast.periods)) as workers,
        open_run(settings, title) as run,
    ):
        if not run.finished:
            sources = tasks.share_periods(run.work, forecast, graph)
            periods = compare(run, workers, sources, models, settings, shared=run.work)
            found = findings.of_forecast(forecast, graph, periods, settings.seed)
            tasks.save_model(run, settings, forecast, [period[found.main] for period in periods])
            tasks.publish(run, f"Tensor regression: {title}", found)
    return str(run.folder)


def compare(
    run: Run,
    workers: Workers,
    sources: Sequence[tasks.TrialSource],
    models: list[str],
    settings: SearchSettings,
    shared: UPath | None = None,
) -> list[TunedModels]:
    """Search each model's grid in each trial, a rank at a time, then fit each at its best."""

    def stored(name: str) -> UPath:
        return run.work / f"{name}.parquet"

    def store(result: tuple[str, pd.DataFrame]) -> None:
        write_table(stored(result[0]), result[1])

    searches: list[dict] = []
    fits = []
    for number, source in enumerate(sources):
        for model in models:
            job: dict = {
                "source": source,
                "model": model,
                "settings": settings,
                "seed": settings.seed,
            }
            pieces = [
                job | {"name": f"{name}, trial {number}", "settings": piece}
                for name, piece in trials.slices(model, settings).items()
            ]
            searches += pieces
            fits.append((job, [piece["name"] for piece in pieces]))

    missing = [job for job in reversed(searches) if not stored(job["name"]).exists()]
    workers.map(tasks.search_grid, missing, "Searching", shared, store)
    points = {job["name"]: read_parquet(stored(job["name"])) for job in searches}
    for job in searches:
        tasks.log_search(run, job["name"], job["model"], points[job["name"]])

    jobs = [
        job | {"points": pd.concat(points[name] for name in names).to_dict("records")}
        for job, names in fits
    ]
    outcomes = iter(workers.map(tasks.fit_best, jobs, "Fitting", shared))
    return [{model: next(outcomes) for model in models} for _ in sources]
