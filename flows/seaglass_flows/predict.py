"""Predict for a table."""

from upath import UPath

from seaglass_flows.dask.reading import read_for_model
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.drift import log_drift, log_mean_prediction
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.predict import predict_table, write_predictions
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.settings.predict import PredictSettings


@flow
def predict(settings: PredictSettings) -> str:
    """Apply a saved model, or one of your own, to a table."""
    with found_model(settings) as found, open_cluster(settings) as cluster:
        predicted = predict_table(found, *read_for_model(cluster, found, settings))
        title, sums = f"{UPath(settings.data).name} with {found.name}", predicted.sums
        with open_run(settings, title, found.files, found.state_with(sums.checksum)) as run:
            if not run.finished:
                found.introduce(run)
                write_predictions(run, predicted.predictions)
                if not found.withholds(settings):
                    run.log_summary(f"Predicted for {sums.subjects:,} subjects.")
                    log_mean_prediction(run, sums)
                log_drift(run, predicted.drift, found.withholds(settings))
    return str(run.folder)
