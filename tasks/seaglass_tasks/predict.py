"""The task of the predict flow."""

import pandas as pd

from seaglass.data.drift import Drift
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.task import task


@task
def predict_table(
    found: LoadedModel, settings: PredictSettings
) -> tuple[pd.DataFrame, Drift | None]:
    """The model's predictions for the data, and how those differ from its training table."""
    with withholding(found.withholds(settings)):
        table = found.read(settings.data, settings, settings.static)
        return found.model.predict_with_drift(table, settings, settings.allow_drift)
