"""A model's outcomes on held-out rows, beside baselines that learn from its own training rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.data.training_table import TrainingTable
from seaglass.evaluation.autoregression import past_label_baselines
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.outcomes import DATE, labels_of, outcomes_of, output_columns
from seaglass.evaluation.result import Evaluation
from seaglass.models.model import Model
from seaglass.models.supervised import Problem


def held_out_evaluation(problem: Problem, model: Model, seed: int) -> Evaluation:
    """The evaluation of a model that was trained on this problem, on its test rows."""
    outcomes = held_out_outcomes(model, problem.table, problem.parts, seed, problem.tested)
    if problem.tested is None:
        outcomes = with_past_labels(outcomes, problem, problem.parts, seed)
    return evaluation_of(outcomes, problem, problem.describe(), seed)


def evaluation_of(outcomes: pd.DataFrame, problem: Problem, note: str, seed: int) -> Evaluation:
    """With the intervals that the problem's split calls for."""
    label, backtest = problem.schema.label, problem.backtest
    overlap = backtest.timeline.overlap if backtest else None
    return Evaluation.of(
        outcomes, label, in_time=problem.in_time, overlap=overlap, note=note, seed=seed
    )


def with_past_labels(
    outcomes: pd.DataFrame, problem: Problem, parts: NDArray, seed: int
) -> pd.DataFrame:
    """After a split in time, with each row's date and the baselines that read earlier labels."""
    if (backtest := problem.backtest) is None:
        return outcomes
    cohort, label, line = problem.cohort, problem.schema.label, backtest.timeline
    subjects = pd.Index(cohort.ids).get_indexer(pd.Index(outcomes["subject"]))
    rows = cohort.starts[subjects] + outcomes["step"].to_numpy()
    outcomes = outcomes.assign(**{DATE: line.dates.array.take(line.at[rows])})
    y, weights = labels_of(cohort, label), problem.table.weights
    for name, found in past_label_baselines(backtest, label, y, parts, rows, weights, seed).items():
        outcomes[output_columns(name, label)] = found
    return outcomes


def held_out_outcomes(
    model: Model, table: TrainingTable, parts: NDArray, seed: int, test: Cohort | None = None
) -> pd.DataFrame:
    """The outcomes of the table's test part, or of a `test` table."""

    def fit(sample: tuple[Cohort, NDArray]) -> Baselines:
        cohort, values = sample
        part, weights = values.T if values.ndim > 1 else (values, None)
        return Baselines.fit(model.schema, cohort, part == TRAIN, part == VALIDATION, seed, weights)

    def outcomes(partition: tuple[Cohort, NDArray]) -> pd.DataFrame:
        cohort, units = partition
        return outcomes_of(model, cohort, units >= 0, baselines, units)

    values = parts if table.weights is None else np.column_stack([parts, table.weights])
    baselines = table.sample(values).only(fit)
    if test is not None:
        return outcomes_of(model, test, None, baselines, test.units[test.owners])
    tested_units = np.where(parts == TEST, table.keys.units[table.keys.owners], -1)
    found = pd.concat(table.beside(tested_units).map(outcomes))
    return found.sort_values("subject", kind="stable", ignore_index=True)
