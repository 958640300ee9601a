"""Tasks of the predict flow."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from seaglass.data.drift import Drift
from seaglass.data.partitions import Partitioned
from seaglass_tasks.drift import PredictionSums
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_frames
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.task import task


@dataclass(frozen=True)
class Predicted:
    """A table's predictions, and how the table differs from the model's training table."""

    predictions: Partitioned[pd.DataFrame]
    sums: PredictionSums
    drift: Drift | None


@task
def predict_table(
    found: LoadedModel, table: Partitioned[pd.DataFrame], settings: PredictSettings
) -> Predicted:
    """Check the long table, and predict for it."""
    with withholding(found.withholds(settings)):
        predictions, drift = found.model.predict_with_drift(table, settings, settings.allow_drift)
        predictions = predictions.kept()
        return Predicted(predictions, PredictionSums.of(predictions), drift)


def write_predictions(run: Run, predictions: Partitioned[pd.DataFrame]) -> None:
    """Write predictions.parquet, as one file however many partitions there are."""
    predictions.together().only(partial(write_frames, run.result("predictions.parquet")))
