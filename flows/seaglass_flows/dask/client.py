"""A Dask client that runs Prefect tasks, and hides their code from the scheduler."""

import inspect
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Future
from prefect_dask.client import PrefectDaskClient

# Such as `resources`, `retries` and `priority`. Other keywords are the task's own.
_DASK_OPTIONS = {
    name
    for name, parameter in inspect.signature(Client.submit).parameters.items()
    if parameter.kind == parameter.KEYWORD_ONLY
}


def hidden(function: Callable[..., Any]) -> Callable[..., Any]:
    """A scheduler unpickles what it is sent. Importing torch there would stall it for seconds."""
    pickled = cloudpickle.dumps(function)
    return lambda *arguments: pickle.loads(pickled)(*arguments)


class _PicklingClient(Client):
    def submit(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Future:
        options = {name: kwargs.pop(name) for name in _DASK_OPTIONS & kwargs.keys()}
        options["key"] = options.get("key") or f"{func.__name__}-{uuid4().hex}"
        return super().submit(hidden(partial(func, *args, **kwargs)), **options)


class TaskClient(PrefectDaskClient, _PicklingClient):
    """In this order, Prefect adds its context to a task before the whole is wrapped."""
