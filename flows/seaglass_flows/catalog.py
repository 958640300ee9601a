"""Every flow, by its parameter model. The command line and the deployments come from this list."""

from seaglass_tasks.settings.run import RunSettings
from seaglass_tasks.settings.train import TrainSettings

FLOWS: list[type[RunSettings]] = [
    TrainSettings,
]


def entrypoint(settings: type[RunSettings]) -> str:
    name = settings.flow.replace("-", "_")
    return f"seaglass_flows.{name}.{name}"
