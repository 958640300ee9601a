"""Tasks of the train flow."""

from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Training
from seaglass_tasks.runs.progress import progress
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.task import task


@task
def load_problem(settings: TrainSettings) -> Problem:
    """The tables, read, checked and split."""
    return Problem.read(settings.data, settings, settings.test, settings.static)


@task
def fit_model(run: Run, problem: Problem, training: Training, seed: int, name: str | None) -> None:
    """Train, and give the run the model, its predictions and its scores."""
    curve: list[dict[str, float]] = []
    with progress("Training", training.epochs) as advance:

        def on_epoch(epoch: int, losses: dict[str, float]) -> None:
            curve.append(losses)
            run.log_curve(epoch, losses)
            advance()

        model = train_model(
            problem.schema, problem.train, problem.validation, training, seed, on_epoch
        )
    run.save_model(model)
    write_table(run.result("predictions.parquet"), problem.predictions(model))
    # MLflow shows a metric's last value, which must be that of the weights that were kept.
    run.log_metrics(curve[int(curve[-1]["kept_epoch"])] | problem.scores(model))
    run.log_summary(problem.describe())
    run.log_model(name or f"{problem.schema.label.name}-{training.architecture}")
