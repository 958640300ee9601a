"""How Seaglass declares its Prefect flows."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import prefect
from prefect.runtime import deployment

from seaglass.errors import InputError, respelt
from seaglass_flows.catalog import SETTINGS
from seaglass_tasks.runs.home import runs_root
from seaglass_tasks.settings.run import RunSettings

P = ParamSpec("P")
R = TypeVar("R")

# Prefect's form shows the titles that pydantic gives.
FIELDS = {name: f"“{name.replace('_', ' ').title()}”" for name in SETTINGS}


def flow(function: Callable[P, R]) -> prefect.Flow[P, R]:
    """A flow that, run from a deployment, finds earlier results and names the form's fields."""

    @functools.wraps(function)
    def as_deployed(*args: Any, **kwargs: Any) -> R:
        if not deployment.id:
            return function(*args, **kwargs)
        try:
            return function(
                *map(_among_runs, args), **{name: _among_runs(v) for name, v in kwargs.items()}
            )
        except InputError as error:
            error.args = (respelt(str(error), FIELDS, " = "),)
            raise

    return prefect.flow(as_deployed)


def _among_runs(settings: Any) -> Any:
    """A deployment's relative `out` lies under SEAGLASS_RUNS, so its inputs are sought there."""

    def found(location: Any) -> Any:
        if isinstance(location, list):
            return list(map(found, location))
        relative = location and ":" not in location and not location.startswith(("/", "~"))
        return str(path) if relative and (path := runs_root() / location).exists() else location

    if not isinstance(settings, RunSettings):
        return settings
    inputs = {name: found(value) for name, value in settings if name in ("model", *settings.reads)}
    return settings.model_copy(update=inputs)
