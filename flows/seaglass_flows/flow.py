"""How Seaglass declares its Prefect flows."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import prefect
from prefect.runtime import deployment

from seaglass.errors import InputError, respelt
from seaglass_flows.catalog import SETTINGS

P = ParamSpec("P")
R = TypeVar("R")

# Prefect's form shows the titles that pydantic gives.
FIELDS = {name: f"“{name.replace('_', ' ').title()}”" for name in SETTINGS}


def flow(function: Callable[P, R]) -> prefect.Flow[P, R]:
    """A flow whose errors name the form's fields when it runs from a deployment."""

    @functools.wraps(function)
    def naming_fields(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            if deployment.id:
                error.args = (respelt(str(error), FIELDS, " = "),)
            raise

    return prefect.flow(naming_fields)
