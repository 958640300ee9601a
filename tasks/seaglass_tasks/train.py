"""Tasks of the train flow."""

from seaglass.data.files import read_table
from seaglass.errors import InputError
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Training
from seaglass_tasks.progress import progress
from seaglass_tasks.run import Run
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.storage import write_table
from seaglass_tasks.task import task


@task
def load_problem(settings: TrainSettings) -> Problem:
    ids = [settings.subject]
    problem = Problem.of(
        read_table(settings.data, settings, ids=ids),
        settings,
        test=read_table(settings.test, settings, ids=ids) if settings.test else None,
        split=settings,
        options=settings,
        windows=settings.architecture == "gaf-cnn",
        seed=settings.seed,
    )
    if settings.trials and not problem.validation:
        raise InputError("Too few subjects are left to compare trials on. Leave --trials out.")
    return problem


@task
def fit_model(run: Run, problem: Problem, training: Training, seed: int, name: str | None) -> None:
    with progress("Training", training.epochs) as advance:

        def on_epoch(epoch: int, losses: dict[str, float]) -> None:
            run.log_curve(epoch, losses)
            advance()

        model = train_model(
            problem.schema, problem.train, problem.validation, training, seed, on_epoch
        )
    run.save_model(model)
    write_table(run.result("predictions.parquet"), problem.predictions(model))
    run.log_metrics(problem.scores(model))
    run.log_summary(problem.describe())
    run.log_model(name or f"{problem.schema.label.name}-{training.architecture}")
