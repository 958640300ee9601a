"""Train a model on a long table."""

from prefect import flow
from upath import UPath

from seaglass_tasks.run import open_run
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.train import fit_model, load_problem


@flow
def train(settings: TrainSettings) -> str:
    """Train a model on a long table, score it on held-out subjects and register it in MLflow."""
    problem = load_problem(settings)
    label = problem.schema.label.name
    with open_run(settings, f"{settings.architecture} on {UPath(settings.data).name}") as run:
        if not run.finished:
            fit_model(run, problem, settings, settings.seed)
            run.log_model(settings.model_name or f"{label}-{settings.architecture}")
    return str(run.folder)
