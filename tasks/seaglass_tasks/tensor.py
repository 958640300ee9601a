"""Tasks of the tensor flows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from upath import UPath

from seaglass.data.panel import read_panel, read_target
from seaglass.tensor.forecasting import backtest, scores, trials
from seaglass.tensor.forecasting.findings import Findings
from seaglass.tensor.forecasting.forecast import Forecast, Period, trial_of
from seaglass.tensor.forecasting.graph_files import Graph, read_graph
from seaglass.tensor.forecasting.settings import Search
from seaglass.tensor.forecasting.trials import Trial, TunedModel
from seaglass.tensor.regression import search
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.staging import read_arrays, write_arrays
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.tensor import TensorSettings
from seaglass_tasks.task import task, worker_task

TrialSource = Callable[[], Trial]  # small enough to send, and called on the worker


@task
def load_forecast(settings: TensorSettings) -> tuple[Forecast, Graph | None]:
    """Read the panel, the target and the graph, if there is one."""
    source, entity = settings.target or settings.panel, settings.entity * settings.per_entity
    target = read_target(source, settings.time, settings.target_column, settings, entity)
    panel = read_panel(settings.panel, settings.time, settings.entity, settings.ignore, settings)
    forecast = Forecast.of(panel, target, settings, settings, settings)
    if not settings.graph:
        return forecast, None
    return forecast, read_graph(settings.graph, forecast.features.entities, settings, settings)


def share_periods(folder: UPath, forecast: Forecast, graph: Graph | None) -> list[TrialSource]:
    """Workers get the panel, which is a fraction of the size of its windows."""
    arrays = {"series": forecast.features.values, "y": forecast.y}
    if graph:
        edges = graph.adjacency.tocoo()
        arrays |= {"ends": np.array(edges.coords), "weights": edges.data}
    path = folder / "panel.safetensors"
    write_arrays(path, **arrays)
    return [partial(_load_period, path, period) for period in forecast.periods]


def _load_period(path: UPath, period: Period) -> Trial:
    arrays = read_arrays(path)
    graph, shape = None, arrays["series"].shape[1:2] * 2
    if "ends" in arrays:
        graph = sparse.csr_array((arrays["weights"], arrays["ends"]), shape)
    return trial_of(arrays["series"], arrays["y"], period, graph)


@worker_task
def search_grid(
    name: str, source: TrialSource, model: str, settings: Search, seed: int
) -> tuple[str, pd.DataFrame]:
    """Search one model's grid. The name comes back with the points, to tell results apart."""
    return name, trials.tune(source(), model, settings, seed)


@worker_task
def fit_best(
    source: TrialSource, model: str, points: list[dict], settings: Search, seed: int
) -> TunedModel:
    """Fit one model at the best of its searched points, and predict each part."""
    return trials.finish(source(), model, pd.DataFrame(points), settings, seed)


@task
def save_model(
    run: Run, settings: TensorSettings, forecast: Forecast, outcomes: Sequence[TunedModel]
) -> None:
    """The last period's model, and for every window the prediction that could be made then."""
    models = [backtest.model_of(forecast, *fit) for fit in enumerate(outcomes)]
    run.save_model(models[-1])
    write_table(run.result("predictions.parquet"), backtest.predictions(forecast, models))
    run.log_model(settings.model_name or f"{settings.target_column}-tensor")


@task
def publish(run: Run, title: str, findings: Findings) -> None:
    """Write a tensor run's tables and report, and log its scores and figures."""
    from seaglass.report import tensor, tensor_figures

    write_table(run.result("comparison.parquet"), findings.comparison)
    surfaces = [
        outcome.surface.assign(trial=number, model=model)
        for number, outcomes in enumerate(findings.trials)
        for model, outcome in outcomes.items()
    ]
    write_table(run.result("trials.parquet"), pd.concat(surfaces))
    figures = tensor_figures.figures(findings)
    with writing(run.result("report.html")) as file:
        tensor.write_report(file, title, findings, figures)
    for name, figure in figures.items():
        run.log_figure(name, figure)
    for name in ("report.html", "comparison.parquet"):
        run.log_file(name)
    whole = findings.comparison[~findings.comparison["split"].str.startswith("period")]
    for model, rows in whole.groupby("model", sort=False):
        names = rows["split"] + "_" + rows["metric"].str.removeprefix("directional_")
        metrics = dict(zip(names, rows["value"], strict=True))
        outcome = findings.trials[-1].get(model)
        run.log_child(model, {"model": model, **(outcome.chosen if outcome else {})}, metrics)
        if model == findings.main:
            run.log_metrics({k: v for k, v in metrics.items() if not k.startswith("train")})
    up = scores.lookup(findings.comparison, findings.split, "directional_accuracy").value[scores.UP]
    errors = scores.naive_errors(findings.comparison, findings.split)
    naive = {f"{str(name).replace(' ', '_')}_mse": error for name, error in errors.items()}
    run.log_metrics({"always_up_accuracy": up, **naive})
    for paragraph in [*findings.notes, *findings.summary]:
        run.log_summary(paragraph)


def log_search(run: Run, name: str, model: str, points: pd.DataFrame) -> None:
    """Log the best point of a search as a child run in MLflow."""
    best = search.best_point(points)
    metrics = {"validation_mse": best["error"], "seconds": points["seconds"].sum()}
    run.log_child(f"search {name}", {"model": model, **search.settings_of(best)}, metrics)
