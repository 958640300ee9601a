"""Folds and walk-forward periods: the model and the baselines, trained afresh for each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.columns import Category
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.data.schema import Schema
from seaglass.data.split import check_training_labels, part_of, parts_at, place_at_random
from seaglass.data.training_table import TrainingTable
from seaglass.data.weights import check_weights
from seaglass.errors import InputError
from seaglass.evaluation.held_out import evaluation_of, held_out_outcomes, with_past_labels
from seaglass.evaluation.outcomes import BY, PERIOD
from seaglass.evaluation.result import Evaluation
from seaglass.models.supervised import Problem, fit_schema, train_model
from seaglass.report.evaluation_wording import main_score, with_interval
from seaglass.settings import Columns, ReadOptions, Supervised, Training

FOLD = "fold"


def fold_parts(problem: Problem, settings: Supervised) -> list[NDArray[np.int8]]:
    """For each fold or walk-forward period, the part of each of the problem's rows.

    By subject, each row is tested once. In time, a fold is tested on later rows than it trains on.
    """
    cohort, label, backtest = problem.cohort, problem.schema.label, problem.backtest
    if backtest and settings.walk_forward > 1:
        found = [backtest.parts(period) for period in backtest.periods]
    elif not settings.folds:
        return []
    else:
        too_many = InputError(
            f"There are too few labelled subjects or times for {settings.folds} folds. "
            "Lower `folds`."
        )
        try:
            found = [parts.astype(np.int8) for parts in _folds(problem, settings)]
        except InputError:
            raise too_many from None
        if not all(cohort.rows[label.name][parts == TEST].count() for parts in found):
            raise too_many
    for parts in found:
        check_weights(problem.table, parts)
    return found


def _folds(problem: Problem, settings: Supervised) -> Iterator[NDArray]:
    cohort, label, folds = problem.cohort, problem.schema.label, settings.folds
    if backtest := problem.backtest:
        for period in backtest.folds(folds, settings.validation_share):
            check_training_labels(cohort, label, parts := backtest.parts(period))
            yield parts
        return
    place = place_at_random(cohort, label, settings.seed)
    block = np.ceil(place * folds - 1e-9).clip(1, folds) - 1
    split = settings.model_copy(update={"test_share": 1 / folds})
    for tested in range(folds):
        # Each fold gets places of its own in (0, 1], where its test block comes last.
        moved = (place + (block <= tested) - (tested + 1) / folds).clip(max=1 - 1 / folds)
        yield parts_at(np.where(block == tested, 1, moved), cohort, label, split)


def run_fold(
    schema: Schema, table: TrainingTable, parts: NDArray, training: Training, seed: int
) -> pd.DataFrame:
    """Train on one fold's training rows, and return the outcomes of its test rows.

    `schema` gives the columns and their kinds. All statistics come from the fold's training rows.
    """
    columns = Columns(
        subject=schema.subject,
        time=schema.time,
        label=schema.label.name,
        categorical=[each.name for each in schema.features if isinstance(each, Category)],
    )
    schema, table = fit_schema(
        table, columns, ReadOptions(), schema.label, parts == TRAIN, schema.steps is not None
    )
    encoded = table.encode(schema)
    train, validation = (part_of(encoded, parts == part) for part in (TRAIN, VALIDATION))
    model = train_model(schema, train, validation, training, seed)
    return held_out_outcomes(model, table, parts, seed)


def pooled(problem: Problem, settings: Supervised, outcomes: list[pd.DataFrame]) -> Evaluation:
    """The evaluation of all the folds' test rows together, and of each fold or period apart."""
    count, seed = len(outcomes), settings.seed
    folds = [
        with_past_labels(each, problem, parts, seed)
        for each, parts in zip(outcomes, fold_parts(problem, settings), strict=True)
    ]
    table = pd.concat(folds, ignore_index=True)
    numbers = pd.Series(np.arange(1, count + 1).repeat([len(each) for each in folds]))
    if settings.walk_forward > 1:
        table[PERIOD] = numbers
        note = (
            f"Walk-forward cut the test dates into {count} periods, and trained a model and its "
            "baselines anew before each."
        )
    else:
        table[BY + FOLD] = numbers.astype("str").str.zfill(len(str(count)))  # to sort as numbers
        note = f"Cross-validation trained {count} more models on DATA. " + (
            "Each was tested on a later period than it was trained on."
            if problem.in_time
            else "Each subject was tested once, by a model that had not seen it."
        )
    return evaluation_of(table, problem, note, seed)


def split_name(validated: Evaluation) -> str:
    """What a result of `pooled` is called among a run's scores."""
    return "walk_forward" if PERIOD in validated.outcomes else "cv"


def fold_scores(validated: Evaluation) -> dict[str, float]:
    """The pooled scores, by names such as `cv_auc` and `walk_forward_boosted_auc`."""
    return {f"{split_name(validated)}_{name}": score for name, score in validated.metrics().items()}


def fold_table(validated: Evaluation) -> pd.DataFrame:
    """Each model's main score with its interval, in each fold and over all of them."""
    score = main_score(validated)
    rows = validated.scores.query("score == @score and at == '' and output == ''")
    rows = rows.assign(
        fold=rows["group"].replace("", "all"), text=rows.apply(with_interval, axis=1, score=score)
    )
    table = rows.pivot(index=FOLD, columns="model", values="text")[list(validated.predicted)]
    return table.rename_axis(columns=None).reset_index()


def describe_folds(validated: Evaluation, tuned: bool) -> str:
    """How the folds were made, and how the model stands against the baselines over them."""
    if PERIOD in validated.outcomes:  # trials are judged before the first period
        return f"{validated.notes[0]} Over all periods: {validated.sentences()[0]}"
    hopeful = " Its settings were tuned on some of these rows, so this may be a little hopeful."
    return f"{validated.notes[0]} Over all folds: {validated.sentences()[0]}" + hopeful * tuned
