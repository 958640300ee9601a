"""Train a model on a long table."""

from upath import UPath

from seaglass.evaluation.folds import fold_parts
from seaglass.models.supervised import Problem
from seaglass.models.tuning import best_of, describe_best, search
from seaglass.settings import Training
from seaglass_flows.dask.fan_out import Workers, dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks.folds import fold, fold_outcomes, stage_folds
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.train import evaluate_model, fit_model, load_problem
from seaglass_tasks.tuning import stage_problem, trial


@flow
def train(settings: TrainSettings) -> str:
    """Train a model on a long table, evaluate it beside baselines and register it in MLflow."""
    problem = load_problem(settings)
    folds = fold_parts(problem, settings)
    title = f"{settings.architecture} on {UPath(settings.data).name}"
    jobs = max(settings.trials, settings.folds)
    with dask_workers(settings, jobs) as workers, open_run(settings, title) as run:
        if not run.finished:
            training = _tune(run, workers, problem, settings) if settings.trials else settings
            if folds:
                staged = stage_folds(run.staging, problem, folds, training, settings.seed)
                workers.map(fold, staged, "Folds", shared=run.work)
            outcomes = [fold_outcomes(run.staging, number) for number in range(len(folds))]
            model = fit_model(run, problem, training, settings.seed, settings.model_name)
            evaluate_model(run, problem, model, outcomes, settings)
    return str(run.folder)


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
