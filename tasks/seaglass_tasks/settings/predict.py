from seaglass.settings import ReadOptions, Settings
from seaglass_tasks.settings.run import Location, RunSettings


class ModelSettings(Settings):
    """A table, and the model to apply to it."""

    data: Location
    """A long table with the model's columns: CSV, Parquet or Excel."""
    model: Location
    """A training run's folder, an MLflow URI such as models:/NAME@ALIAS, or FILE.py:FUNCTION."""
    data_is_public: bool = False
    """With a privately trained model: let figures about DATA reach MLflow and Prefect."""


class PredictSettings(ReadOptions, RunSettings, ModelSettings):
    """Predict for every subject and step of a table."""

    flow = "predict"
    reads = ("data",)
