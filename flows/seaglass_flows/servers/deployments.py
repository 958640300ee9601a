"""The deployments that `seaglass up` serves: one for each flow, and the user's schedules."""

import tomllib
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from pydantic import Field

from seaglass.errors import InputError, describe
from seaglass.home import home
from seaglass.settings import Settings
from seaglass_flows.catalog import DEPLOYED, FlowSettings, entrypoint, flow_for

FORMER_NAME = "seaglass"  # of every flow's deployment, in release 0.1.0


class Scheduled(Settings):
    """An entry of schedules.toml: a flow, when it runs, and its settings."""

    flow: str
    cron: str
    timezone: str = "UTC"
    settings: dict[str, Any] = Field(default_factory=dict)


def deployments(schedules: Path | None) -> list[RunnerDeployment]:
    """A deployment named after each flow, and one for each entry of the schedules file."""
    found = {(each.flow, each.flow): _deployment(each, each.flow) for each in DEPLOYED}
    path = schedules or home() / "schedules.toml"
    if schedules or path.exists():
        try:
            for name, entry in tomllib.loads(path.read_text()).items():
                scheduled = Scheduled.model_validate(entry)
                found[scheduled.flow, name] = _scheduled(name, scheduled)
        except (OSError, ValueError) as error:
            raise InputError(f"Correct the schedules in {path}. {describe(error)}") from None
    return list(found.values())


def former_deployments(served: list[RunnerDeployment]) -> list[RunnerDeployment]:
    """Those that an earlier release left on this server, which users' programs may still start."""
    named = DeploymentFilter.model_validate({"name": {"any_": [FORMER_NAME]}})
    with get_client(sync_client=True) as client:
        left = {found.entrypoint for found in client.read_deployments(deployment_filter=named)}
    left -= {each.entrypoint for each in served if each.name == FORMER_NAME}
    return [_deployment(each, FORMER_NAME) for each in DEPLOYED if entrypoint(each) in left]


def _scheduled(name: str, scheduled: Scheduled) -> RunnerDeployment:
    flows = {settings.flow: settings for settings in DEPLOYED}
    if scheduled.flow not in flows:
        raise InputError(f"There is no flow {scheduled.flow!r}; choose from {list(flows)}.")
    flows[scheduled.flow].model_validate(scheduled.settings)  # now, and not in the night
    return _deployment(
        flows[scheduled.flow],
        name,
        schedule=Cron(scheduled.cron, timezone=scheduled.timezone),
        parameters={"settings": flows[scheduled.flow].folded(scheduled.settings)},
    )


def _deployment(settings: FlowSettings, name: str, **options: Any) -> RunnerDeployment:
    return flow_for(settings).to_deployment(
        name, concurrency_limit=1, entrypoint_type=EntrypointType.MODULE_PATH, **options
    )
