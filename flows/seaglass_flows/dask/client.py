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


class _Wrapping(Client):
    """A scheduler unpickles what it is sent. Importing torch there would stall it for seconds."""

    def submit(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Future:
        for_dask = inspect.signature(Client.submit).parameters
        arguments = {name: value for name, value in kwargs.items() if name not in for_dask}
        call = cloudpickle.dumps(partial(func, *args, **arguments))
        key = f"{func.__name__}-{uuid4().hex}"
        return super().submit(lambda call: pickle.loads(call)(), call, key=key)


class TaskClient(PrefectDaskClient, _Wrapping):
    """In this order, Prefect adds its context to a task before the whole is wrapped."""
