"""The settings of predict, and those that explain shares with it."""

from seaglass.settings import DriftOptions, ReadOptions, Settings
from seaglass_tasks.settings.foreign import ForeignSettings
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class Applying(Settings):
    """A table, and the model to apply to it."""

    data: Location
    """A table like the one that the model was trained on: CSV, Parquet or Excel."""
    model: Location
    """A training run's folder, an MLflow URI such as models:/NAME@ALIAS, or FILE.py:FUNCTION."""
    static: Location | None = None
    """A table with a row of facts for each subject, if the model was trained with one."""
    data_is_public: bool = False
    """With a privately trained model: let figures about DATA reach MLflow and Prefect."""


class ModelSettings(ForeignSettings, Applying):
    """Those, and then what another library's model leaves open."""


class PredictSettings(ReadOptions, ClusterSettings, RunSettings, DriftOptions, ModelSettings):
    """Predict for every subject and step of a table."""

    flow = "predict"
    reads = ("data", "static")
