"""Predict for a table."""

import pandas as pd
from upath import UPath

from seaglass_flows.flow import flow
from seaglass_tasks.drift import log_drift, log_mean_prediction
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.predict import predict_table
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.runs.storage import digest, write_table
from seaglass_tasks.settings.predict import PredictSettings


@flow
def predict(settings: PredictSettings) -> str:
    """Apply a saved model, or one of your own, to a table."""
    with found_model(settings) as found:
        predictions, drift = predict_table(found, settings)
        title = f"{UPath(settings.data).name} with {found.name}"
        state = found.state
        if not found.files:  # a user's code may read anything, but all of that shows in its results
            state = digest([state, pd.util.hash_pandas_object(predictions).sum().item()])
        with open_run(settings, title, found.files, state) as run:
            if not run.finished:
                found.introduce(run)
                write_table(run.result("predictions.parquet"), predictions)
                if not found.withholds(settings):
                    run.log_summary(f"Predicted for {predictions['subject'].nunique():,} subjects.")
                    log_mean_prediction(run, predictions)
                log_drift(run, drift, found.withholds(settings))
    return str(run.folder)
