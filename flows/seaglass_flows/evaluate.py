"""Evaluate a model on a labelled table."""

from upath import UPath

from seaglass_flows.dask.reading import read_for_model
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.evaluate import publish_evaluation, score_table
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.settings.evaluate import EvaluateSettings


@flow
def evaluate(settings: EvaluateSettings) -> str:
    """Score a saved model, or one of your own, on a labelled table, and write the report."""
    with found_model(settings) as found, open_cluster(settings) as cluster:
        scored = score_table(found, *read_for_model(cluster, found, settings, labelled=True))
        title = f"{found.name} on {UPath(settings.data).name}"
        with open_run(
            settings, title, found.files, found.state_with(scored.scores.checksum)
        ) as run:
            if not run.finished:
                found.introduce(run)
                publish_evaluation(run, scored, settings.data, found.withholds(settings))
    return str(run.folder)
