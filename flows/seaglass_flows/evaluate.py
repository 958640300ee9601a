"""Evaluate a model on a labelled table."""

import pandas as pd
from upath import UPath

from seaglass_flows.flow import flow
from seaglass_tasks.evaluate import publish_evaluation, score_table
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.runs.storage import digest
from seaglass_tasks.settings.evaluate import EvaluateSettings


@flow
def evaluate(settings: EvaluateSettings) -> str:
    """Score a saved model, or one of your own, on a labelled table, and write the report."""
    with found_model(settings) as found:
        evaluation, types = score_table(found, settings)
        title = f"{found.name} on {UPath(settings.data).name}"
        state = found.state
        if not found.files:  # a user's code may read anything, but all of that shows in its results
            state = digest([state, pd.util.hash_pandas_object(evaluation.outcomes).sum().item()])
        with open_run(settings, title, found.files, state) as run:
            if not run.finished:
                found.introduce(run)
                publish_evaluation(run, evaluation, types, settings, found.withholds(settings))
    return str(run.folder)
