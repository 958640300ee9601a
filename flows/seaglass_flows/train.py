"""Train a model on a long table."""

from numpy.typing import NDArray
from upath import UPath

from seaglass.evaluation.folds import fold_parts
from seaglass.models.model import Model
from seaglass.models.supervised import Problem
from seaglass.models.tuning import best_of, describe_best, search
from seaglass.settings import Training
from seaglass_flows.dask.fan_out import Workers
from seaglass_flows.dask.reading import read_for_training
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.folds import fold, fold_outcomes, stage_folds
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.train import Trained, evaluate_model, keep_model, load_problem, train_here
from seaglass_tasks.tuning import stage_problem, train_on_worker, trial


@flow
def train(settings: TrainSettings) -> str:
    """Train a model on a long table, evaluate it beside baselines and register it in MLflow."""
    with open_cluster(settings) as cluster:
        periods = settings.walk_forward if settings.walk_forward > 1 else 0
        jobs = max(settings.trials, settings.folds, periods)
        table, reading = read_for_training(cluster, settings, max(jobs, 1))
        problem = load_problem(reading, table)
        del table  # a small one is held in memory
        folds, workers = fold_parts(problem, settings), cluster.workers(jobs)
        title = f"{settings.architecture} on {UPath(settings.data).name}"
        with open_run(settings, title) as run:
            if not run.finished:
                _train(run, workers, problem, folds, settings)
    return str(run.folder)


def _train(
    run: Run, workers: Workers, problem: Problem, folds: list[NDArray], settings: TrainSettings
) -> None:
    training = _tune(run, workers, problem, settings) if settings.trials else settings
    if folds:
        staged = stage_folds(run.staging, problem, folds, training, settings.seed)
        workers.map(fold, staged, "Folds" if settings.folds else "Periods", shared=run.work)
    outcomes = [fold_outcomes(run.staging, number) for number in range(len(folds))]
    if workers.have_gpus:
        trained = _train_on_worker(run, workers, problem, training, settings.seed)
    else:
        trained = train_here(run, problem, training, settings.seed)
    model = keep_model(run, problem, trained, settings.model_name)
    evaluate_model(run, problem, model, outcomes, settings)


def _train_on_worker(
    run: Run, workers: Workers, problem: Problem, training: Training, seed: int
) -> Trained:
    stage_problem(run.staging, problem)
    given = training.model_dump(include=set(Training.model_fields))
    job = {"work": run.staging, "training": given, "seed": seed}
    (curve,) = workers.map(train_on_worker, [job], "Training", shared=run.work)
    for epoch, losses in enumerate(curve):
        run.log_curve(epoch, losses)
    return Model.load(run.staging / "model"), curve


def _tune(run: Run, workers: Workers, problem: Problem, settings: TrainSettings) -> Training:
    def evaluate(candidates: list[Training]) -> list[dict[str, float]]:
        common = {"work": run.staging, "seed": settings.seed}
        jobs = [common | {"training": candidate.model_dump()} for candidate in candidates]
        return workers.map(trial, jobs, "Trials", shared=run.work)

    stage_problem(run.staging, problem)
    trials = search(settings, settings.trials, evaluate, settings.seed)
    for number, (training, scores) in enumerate(trials):
        run.log_child(f"trial {number}", training.model_dump(), scores)
    run.log_summary(describe_best(trials))
    return best_of(trials)
