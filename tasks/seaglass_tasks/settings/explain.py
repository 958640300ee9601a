from seaglass.attribution.request import Request
from seaglass.settings import ReadOptions
from seaglass_tasks.settings.predict import ModelSettings
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class ExplainSettings(ReadOptions, ClusterSettings, RunSettings, Request, ModelSettings):
    """Explain a model's predictions for a table, with Shapley values and a report."""

    flow = "explain"
    reads = ("data", "reference_file")

    reference_file: Location | None = None
    """A table of one or more rows, in raw units, to use as the reference."""
    share_report: bool = False
    """Send the report, which shows single subjects, to MLflow too."""
