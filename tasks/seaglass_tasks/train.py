"""Tasks of the train flow."""

import numpy as np
import pandas as pd

from seaglass.data.partitions import Partitioned
from seaglass.evaluation.folds import (
    FOLD,
    describe_folds,
    fold_scores,
    fold_table,
    pooled,
    split_name,
)
from seaglass.evaluation.held_out import held_out_evaluation
from seaglass.evaluation.outcomes import BY, PERIOD
from seaglass.evaluation.run_tables import comparison_table, prediction_rows
from seaglass.models.model import Model
from seaglass.models.supervised import Problem, train_model
from seaglass.report.page import Section
from seaglass.settings import Training
from seaglass_tasks.evaluate import Report
from seaglass_tasks.predict import write_predictions
from seaglass_tasks.runs.progress import progress
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.task import task

SAVED = "The saved model is the first period's. On all the test dates, without training anew:"
Trained = tuple[Model, list[dict[str, float]]]
"""A model, and each epoch's losses."""


@task
def load_problem(
    settings: TrainSettings, table: Partitioned[pd.DataFrame] | None = None
) -> Problem:
    """The tables, checked and split. DATA is read here, unless it is given as `table`."""
    data = settings.data if table is None else table
    return Problem.read(data, settings, settings.test, settings.static)


@task
def train_here(run: Run, problem: Problem, training: Training, seed: int) -> Trained:
    """Train in the flow's process, and log the losses as they come."""
    curve: list[dict[str, float]] = []
    with progress("Training", training.epochs) as advance:

        def on_epoch(epoch: int, losses: dict[str, float]) -> None:
            curve.append(losses)
            run.log_curve(epoch, losses)
            advance()

        data = problem.schema, problem.train, problem.validation
        return train_model(*data, training, seed, on_epoch), curve


@task
def keep_model(run: Run, problem: Problem, trained: Trained, name: str | None) -> Model:
    """Give the run the model, its predictions and its scores."""
    model, curve = trained
    run.save_model(model)
    write_predictions(run, problem.partitioned_predictions(model).kept())
    # MLflow shows a metric's last value, which must be that of the weights that were kept.
    kept, scores = curve[int(curve[-1]["kept_epoch"])], problem.scores(model)
    run.log_metrics(dict(sorted(scores.items())) | kept)  # the terminal shows the first few
    run.log_summary(problem.describe())
    run.log_model(name or f"{problem.schema.label.name}-{model.design.architecture}")
    return model


@task
def evaluate_model(
    run: Run, problem: Problem, model: Model, folds: list[pd.DataFrame], settings: TrainSettings
) -> None:
    """Give the run its report: the test rows' scores and the `folds`', beside the baselines."""
    types = problem.table.cohorts.take([0]).only(lambda cohort: cohort.rows.dtypes)
    for location, context in [(settings.data, "training"), (settings.test, "testing")]:
        if location:
            run.log_dataset(location, context, types)
    evaluations, sections, seed = {}, [], settings.seed
    if not np.isnan(problem.test.y).all():
        tested = held_out_evaluation(problem, model, seed)
        scores = {f"test_{name}": score for name, score in tested.metrics().items()}
        run.log_metrics({name: scores[name] for name in scores if name not in run.metrics})
        run.log_summary(tested.sentences()[0])
        evaluations["test"] = tested
    if folds:
        validated = pooled(problem, settings, folds)
        evaluations[split_name(validated)] = validated
        predictions = prediction_rows(validated.outcomes, validated.label)
        run.log_metrics(fold_scores(validated))
        run.log_summary(words := describe_folds(validated, bool(settings.trials)))
        if settings.folds:
            predictions[FOLD] = predictions.pop(BY + FOLD).astype(int)
            sections.append(Section("Cross-validation", words, fold_table(validated)))
        else:
            predictions[FOLD] = validated.outcomes[PERIOD].repeat(len(model.outputs)).to_numpy()
            saved = evaluations["test"].sentences()[0]
            sections.append(Section("The saved model", problem.describe(), SAVED, saved))
        write_table(run.result("folds.parquet"), predictions)
    if not evaluations:
        run.log_summary("No labelled row was held out, so there are no test scores and no report.")
        return
    tables = [comparison_table(each, split) for split, each in evaluations.items()]
    write_table(run.result("comparison.parquet"), pd.concat(tables))
    first = next(split for split in ("walk_forward", "test", "cv") if split in evaluations)
    report = Report.of(evaluations[first], *sections)
    report.write(run)
    report.log(run)
