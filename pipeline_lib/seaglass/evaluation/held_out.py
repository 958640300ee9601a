"""A model's outcomes on held-out rows, beside baselines that learn from its own training rows."""

import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.split import TEST, TRAIN, VALIDATION
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.outcomes import outcomes_of
from seaglass.models.model import Model


def held_out_outcomes(
    model: Model, cohort: Cohort, parts: NDArray, seed: int, test: Cohort | None = None
) -> pd.DataFrame:
    """The outcomes of the cohort's test part, or of a `test` table."""
    baselines = Baselines.fit(
        model.schema, cohort, training=parts == TRAIN, validation=parts == VALIDATION, seed=seed
    )
    tested, chosen = (cohort, parts == TEST) if test is None else (test, None)
    return outcomes_of(model, tested, chosen, baselines, tested.units[tested.owners])
