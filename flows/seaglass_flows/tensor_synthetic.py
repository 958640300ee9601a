"""The synthetic protocol of graph-regularized tensor regression."""

from functools import partial

from seaglass.tensor import synthetic
from seaglass.tensor.forecasting import findings, trials
from seaglass_flows.dask.fan_out import dask_workers
from seaglass_flows.flow import flow
from seaglass_flows.tensor import compare
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.settings.tensor import SyntheticSettings
from seaglass_tasks.tensor import publish


@flow
def tensor_synthetic(settings: SyntheticSettings) -> str:
    """Compare tensor regressions and baselines on generated data whose true weights are known."""
    models = trials.models(has_graph=True)
    with (
        dask_workers(settings, len(models) * settings.seeds) as workers,
        open_run(settings, f"on {settings.seeds} seeds") as run,
    ):
        if not run.finished:
            sources = [
                partial(synthetic.generate, settings.seed + i) for i in range(settings.seeds)
            ]
            found = findings.of_synthetic(
                compare(run, workers, sources, models, settings), settings.seed
            )
            publish(run, "Tensor regression on generated data", found)
    return str(run.folder)
