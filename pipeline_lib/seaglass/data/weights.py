"""A column that says how much each row's label counts in training."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.periods import PARTS, TRAIN, VALIDATION
from seaglass.data.training_table import TrainingTable
from seaglass.errors import InputError
from seaglass.io.levels import without_missing
from seaglass.io.values import find_column, numbers_of
from seaglass.settings import ReadOptions


def weighted(
    table: TrainingTable, column: str, label: Label, options: ReadOptions
) -> TrainingTable:
    """With the weights in this column. A subject with one label has its last weight."""

    def numbers(cohort: Cohort) -> NDArray:
        name = find_column(cohort.rows.columns, column)
        if name in (cohort.subject, cohort.time, label.name):
            raise InputError(f"{name!r} has another role. Give `weight` a column of its own.")
        return numbers_of(cohort.rows[name], options).to_numpy(float)

    cohort, weights = table.keys, pd.Series(table.gathered(numbers))
    labelled = without_missing(cohort.rows[label.name]).notna()
    if label.by_subject:
        weights = weights.groupby(cohort.owners).transform("last")
        labelled = labelled.groupby(cohort.owners).transform("any")
    if unfit := int((labelled & ~(weights >= 0)).sum()):
        raise InputError(
            f"The `weight` column, {column!r}, is empty or negative in {unfit:,} labelled rows. "
            "Give each a number of 0 or more."
        )
    weights = weights.where(labelled, 0)
    return replace(table, weights=(weights / (weights.max() or 1)).to_numpy(np.float32))


def check_weights(table: TrainingTable, parts: NDArray) -> None:
    """Refuse a split in which nothing would be learnt, or nothing would stop training."""
    for part in (TRAIN, VALIDATION):
        rows = parts == part
        if table.weights is not None and rows.any() and not table.weights[rows].any():
            raise InputError(
                f"Every row of the {PARTS[part]} part has a `weight` of 0. Give some of them more, "
                "or split the table elsewhere."
            )
