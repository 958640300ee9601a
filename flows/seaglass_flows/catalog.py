"""Every flow, by its parameter model. The command line and the deployments come from this list."""

from pkgutil import resolve_name
from typing import Any

from seaglass_tasks.settings.budget import BudgetSettings
from seaglass_tasks.settings.candles import CandlesSettings
from seaglass_tasks.settings.demo import DemoSettings
from seaglass_tasks.settings.evaluate import EvaluateSettings
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.pate import PateSettings
from seaglass_tasks.settings.predict import PredictSettings
from seaglass_tasks.settings.private import DpSgdSettings
from seaglass_tasks.settings.run import RunSettings
from seaglass_tasks.settings.study import StudySettings
from seaglass_tasks.settings.tensor import SyntheticSettings, TensorSettings
from seaglass_tasks.settings.train import TrainSettings

FLOWS: list[type[RunSettings]] = [
    DemoSettings,
    TrainSettings,
    EvaluateSettings,
    PredictSettings,
    ExplainSettings,
    CandlesSettings,
    DpSgdSettings,
    PateSettings,
    StudySettings,
    TensorSettings,
    SyntheticSettings,
]
FlowSettings = type[RunSettings] | type[BudgetSettings]
DEPLOYED: list[FlowSettings] = [*FLOWS, BudgetSettings]  # the last writes no run folder
SETTINGS = {name for settings in DEPLOYED for name in settings.model_fields}


def entrypoint(settings: FlowSettings) -> str:
    """The dotted path of the flow that takes these settings."""
    name = settings.flow.replace("-", "_")
    return f"seaglass_flows.{name}.{name}"


def flow_for(settings: FlowSettings) -> Any:
    """The Prefect flow, imported only now."""
    return resolve_name(entrypoint(settings))
