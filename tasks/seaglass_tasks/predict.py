"""The task of the predict flow."""

import pandas as pd

from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.task import task


@task
def predict_table(found: LoadedModel, settings: PredictSettings) -> pd.DataFrame:
    """The model's predictions for the settings' data."""
    with withholding(found.withholds(settings)):
        return found.model.predict(settings.data, settings, static=settings.static)
