"""A model's outcomes on held-out rows, beside baselines that learn from its own training rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.split import TEST, TRAIN, VALIDATION
from seaglass.data.training_table import TrainingTable
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.outcomes import outcomes_of
from seaglass.models.model import Model


def held_out_outcomes(
    model: Model, table: TrainingTable, parts: NDArray, seed: int, test: Cohort | None = None
) -> pd.DataFrame:
    """The outcomes of the table's test part, or of a `test` table."""

    def fit(sample: tuple[Cohort, NDArray]) -> Baselines:
        cohort, part = sample
        return Baselines.fit(model.schema, cohort, part == TRAIN, part == VALIDATION, seed)

    def outcomes(partition: tuple[Cohort, NDArray]) -> pd.DataFrame:
        cohort, units = partition
        return outcomes_of(model, cohort, units >= 0, baselines, units)

    baselines = table.sample(parts).only(fit)
    if test is not None:
        return outcomes_of(model, test, None, baselines, test.units[test.owners])
    tested_units = np.where(parts == TEST, table.keys.units[table.keys.owners], -1)
    found = pd.concat(table.beside(tested_units).map(outcomes))
    return found.sort_values("subject", kind="stable", ignore_index=True)
