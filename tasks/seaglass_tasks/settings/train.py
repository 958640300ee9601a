"""The settings of the train flow."""

from typing import ClassVar

from pydantic import Field

from seaglass.settings import Columns, Supervised
from seaglass_tasks.settings.form import TOP
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class TableSettings(Columns):
    """A labelled long table to learn from."""

    data: Location
    """A long table, with a row for each subject and time: CSV, Parquet or Excel."""
    test: Location | None = None
    """Other subjects, or later rows, for the test scores. By default some of DATA is held out."""
    model_name: str | None = Field(default=None, pattern=r"^[\w][\w .-]*$", max_length=200)
    """The model's name in MLflow's registry. By default the label, flow and architecture."""


class TrainSettings(ClusterSettings, RunSettings, Supervised, TableSettings):
    """Train a model on a long table."""

    flow = "train"
    reads = ("data", "test", "static")
    placed: ClassVar = {"label": TOP}

    static: Location | None = None
    """A table with a row for each subject: features, and perhaps the label, unit or event time."""
