"""How Seaglass declares its Prefect tasks."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import prefect
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from threadpoolctl import threadpool_limits

P = ParamSpec("P")
R = TypeVar("R")

_one_at_a_time = threading.RLock()

# The library logs without knowing Prefect; within a run, its lines reach the UI.
_to_prefect = APILogHandler()
_to_prefect.addFilter(lambda _: FlowRunContext.get() is not None)
logging.getLogger("seaglass").addHandler(_to_prefect)
logging.getLogger("seaglass").setLevel(logging.INFO)


def task(function: Callable[P, R]) -> prefect.Task[P, R]:
    """A task whose arguments Prefect neither hashes nor stores."""
    return prefect.Task(function, cache_policy=NO_CACHE, persist_result=False)


def worker_task(function: Callable[P, R]) -> prefect.Task[P, R]:
    """A task for Dask workers. It may run twice, so it must be repeatable and draw no noise."""

    @functools.wraps(function)
    def on_one_thread(*args: P.args, **kwargs: P.kwargs) -> R:
        return alone(lambda: function(*args, **kwargs))

    return task(on_one_thread)


def alone(work: Callable[[], R]) -> R:
    """Threads of one worker would share torch's generator, and workers already fill the cores."""
    with _one_at_a_time, threadpool_limits(1):
        return work()
