"""The settings of the evaluate flow."""

from seaglass.evaluation.request import ScoringArguments
from seaglass_tasks.settings.predict import ModelSettings
from seaglass_tasks.settings.run import ClusterSettings, RunSettings


class EvaluateSettings(ClusterSettings, RunSettings, ScoringArguments, ModelSettings):
    """Score a model on a labelled table, by subgroup and by time, and write a report."""

    flow = "evaluate"
    reads = ("data", "static")
