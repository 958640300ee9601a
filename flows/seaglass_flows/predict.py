"""Predict for a table."""

from prefect import flow
from upath import UPath

from seaglass_tasks.models import found_model
from seaglass_tasks.predict import predict_table
from seaglass_tasks.run import open_run
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.storage import write_table


@flow
def predict(settings: PredictSettings) -> str:
    """Apply a saved model, or one of your own, to a table."""
    with found_model(settings.model) as found:
        predictions = predict_table(found, settings)
        title = f"{UPath(settings.data).name} with {found.name}"
        with open_run(settings, title, found.files, found.state) as run:
            if not run.finished:
                found.introduce(run)
                write_table(run.folder / "predictions.parquet", predictions)
                if not found.withholds(settings):
                    run.log_summary(f"Predicted for {predictions['subject'].nunique():,} subjects.")
    return str(run.folder)
