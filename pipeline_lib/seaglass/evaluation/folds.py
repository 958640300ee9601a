"""Cross-validation: the model and the baselines, trained afresh for each fold."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.columns import Category
from seaglass.data.schema import Schema
from seaglass.data.split import TEST, TRAIN, VALIDATION, part_of, parts_at, place_rows
from seaglass.data.training_table import TrainingTable
from seaglass.errors import InputError
from seaglass.evaluation.held_out import held_out_outcomes
from seaglass.evaluation.outcomes import BY
from seaglass.evaluation.result import Evaluation
from seaglass.models.supervised import Problem, fit_schema, train_model
from seaglass.report.evaluation_wording import main_score, with_interval
from seaglass.settings import Columns, ReadOptions, Supervised, Training

FOLD = "fold"
UNUSED = -1  # the part of rows that come after a fold's test rows


def fold_parts(problem: Problem, settings: Supervised) -> list[NDArray[np.int8]]:
    """For each fold, the part of each of the problem's rows.

    By subject, each row is tested once. In time, the rows make one block more than there are
    folds, and a fold is tested on one block after training on those before it.
    """
    cohort, label, folds = problem.cohort, problem.schema.label, settings.folds
    if not folds:
        return []
    place = place_rows(cohort, label, settings, settings.seed)
    labelled = cohort.rows[label.name].notna().to_numpy()
    blocks = folds + problem.in_time
    block = np.ceil(place * blocks - 1e-9).clip(1, blocks) - 1
    too_many = f"There are too few labelled subjects or times for {folds} folds. Lower `folds`."
    found = []
    for tested in range(problem.in_time, blocks):
        # Each fold gets places of its own in (0, 1], where its test block comes last.
        if problem.in_time:
            share, moved = 1 / (tested + 1), place * blocks / (tested + 1)
        else:
            share, moved = 1 / blocks, place + (block <= tested) - (tested + 1) / blocks
        unused = problem.in_time & (block > tested)
        moved = np.where((block == tested) | unused, 1, moved.clip(max=1 - share))
        try:
            parts = parts_at(
                moved, cohort, label, settings.model_copy(update={"test_share": share})
            )
        except InputError:
            raise InputError(too_many) from None
        parts[unused] = UNUSED
        if not labelled[parts == TEST].any():
            raise InputError(too_many)
        found.append(parts.astype(np.int8))
    return found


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


def pooled(problem: Problem, outcomes: list[pd.DataFrame], seed: int) -> Evaluation:
    """The evaluation of all the folds' test rows together, with each fold as a subgroup."""
    width = len(str(len(outcomes)))  # so that the names sort as the numbers do
    folds = [each.assign(**{BY + FOLD: f"{n:0{width}}"}) for n, each in enumerate(outcomes, 1)]
    how = (
        "Each was tested on a later period than it was trained on."
        if problem.in_time
        else "Each subject was tested once, by a model that had not seen it."
    )
    note = f"Cross-validation trained {len(folds)} more models on DATA. {how}"
    table = pd.concat(folds, ignore_index=True)
    return Evaluation.of(table, problem.schema.label, in_time=problem.in_time, note=note, seed=seed)


def fold_scores(validated: Evaluation) -> dict[str, float]:
    """The pooled scores, by names such as `cv_auc` and `cv_boosted_auc`."""
    return {f"cv_{name}": score for name, score in validated.metrics().items()}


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
    hopeful = " Its settings were tuned on some of these rows, so this may be a little hopeful."
    return f"{validated.notes[0]} Over all folds: {validated.sentences()[0]}" + hopeful * tuned
