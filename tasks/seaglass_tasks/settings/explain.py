"""The settings of the explain flow."""

from pydantic import SerializationInfo, field_serializer

from seaglass.attribution.table.request import Request
from seaglass.settings import ReadOptions
from seaglass_tasks.settings.predict import ModelSettings
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class ExplainSettings(ReadOptions, ClusterSettings, RunSettings, Request, ModelSettings):
    """Explain a model's predictions for a table, with Shapley values and a report."""

    flow = "explain"
    reads = ("data", "reference_file", "static")

    reference_file: Location | None = None
    """A table of one or more rows, in raw units, to use as the reference."""
    share_report: bool = False
    """Send the report, which shows single subjects, to MLflow too."""

    @field_serializer("subjects", when_used="json")
    def _unshared(self, subjects: list[str], info: SerializationInfo) -> list[str]:
        """Prefect and MLflow get the settings as JSON. Only the run's folder may name subjects."""
        return ["(not shared)"] if subjects and info.context != "folder" else subjects
