"""Explaining a tensor regression. Its values are exact products, so no worker is needed."""

from seaglass.attribution.table.description import Description
from seaglass.data.drift import Drift
from seaglass.io.files import read_for
from seaglass.tensor.forecasting.features import Features
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.tables import Subjects
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task


@task
def read_panel(
    model: TensorModel, settings: ExplainSettings
) -> tuple[Features, Description, Subjects, Drift | None]:
    """The panel, what is asked, the forecasts to explain, and the panel's drift."""
    features = model.read(read_for(settings.data, settings, model), settings)
    drift = model.drift(features, settings.allow_drift)
    return features, *model.requested(features, settings, settings), drift


@task
def explain_windows(
    run: Run,
    model: TensorModel,
    features: Features,
    description: Description,
    subjects: Subjects,
) -> None:
    """Write the tables, a few windows at a time."""
    for number, frames in enumerate(model.explain_parts(features, description, subjects)):
        for name, frame in zip(description.tables, frames, strict=True):
            write_table(run.result(f"{name}.parquet/part-{number:06}.parquet"), frame)
