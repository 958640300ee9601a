"""Calls that a worker makes unseen by Prefect, and what the flow's process learns of each."""

import io
import logging
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

import cloudpickle

from seaglass_tasks.task import alone

StandIns = list[tuple[object, Callable[[], object]]]


@dataclass(frozen=True)
class Outcome:
    """An error travels as a value: a worker would write a raised one, and its data, to its log."""

    result: Any
    error: Exception | None
    warnings: list[str]


def packed(call: Callable[[], Any], stand_ins: StandIns) -> bytes:
    """The call for `make`. Where it refers to one of these objects, a worker loads its own."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            loads = [load for ours, load in stand_ins if value is ours]
            return (loads[0], ()) if loads else super().reducer_override(value)

    Pickler(buffer := io.BytesIO()).dump(call)
    return buffer.getvalue()


def make(call: bytes) -> Outcome:
    """On a worker: the outcome of a `packed` call."""
    logger, heard = logging.getLogger("seaglass"), BufferingHandler(1_000)
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        result = alone(lambda: pickle.loads(call)())
        return Outcome(result, None, [record.getMessage() for record in heard.buffer])
    except Exception as error:
        return Outcome(None, error, [])
    finally:
        logger.removeHandler(heard)
