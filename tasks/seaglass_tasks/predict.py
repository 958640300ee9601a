"""The task of the predict flow."""

import pandas as pd

from seaglass.models.own import OwnModel
from seaglass_tasks.models.finding import Found
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.task import task


@task
def predict_table(found: Found, settings: PredictSettings) -> pd.DataFrame:
    with withholding(found.withholds(settings)):
        table = found.read(settings.data, settings)
        if isinstance(found.model, OwnModel):
            from seaglass.attribution.table.plan import (
                predict_own,  # Numba takes a second to import
            )

            return predict_own(found.model, table, settings)
        return found.model.predict(table, settings)
