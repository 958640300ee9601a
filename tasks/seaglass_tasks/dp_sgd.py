"""Steps of the dp-sgd flow."""

from functools import partial

from seaglass.models.model import Model
from seaglass.models.scores import scores
from seaglass.privacy.dp_sgd.pipeline import dp_sgd_model
from seaglass.privacy.sealed import sealed
from seaglass.privacy.start import starting_model
from seaglass.privacy.table_run import TableRun
from seaglass_tasks.private.release import keep_diagnostics
from seaglass_tasks.runs.progress import private_progress
from seaglass_tasks.settings.private import DpSgdSettings
from seaglass_tasks.task import task


def train_model(settings: DpSgdSettings, private: TableRun) -> Model:
    """The scored model with its guarantee. Only a terminal sees the progress."""
    start = starting_model(private.public, settings, settings.seed, settings.blend)
    return dp_sgd_model(private, start, settings, partial(private_progress, "Training"))


@task
@sealed
def diagnose(private: TableRun, model: Model) -> None:
    """The true sizes and exact scores. Rows that were left out show as a shortfall."""
    figures = {
        name: {"units": data.size, "rows": len(data.sequences.x)}
        | (scores(model.network, data.sequences, model.schema.label) if data.size else {})
        for name, data in [("training", private.training), ("held_out", private.held_out)]
    }
    keep_diagnostics(private, figures)
