"""The contract between a model and its explanation: named arrays in, one array out."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.packing import POSITIONAL
from seaglass.attribution.predictors.outputs import Output, select
from seaglass.attribution.recurrent.operations import UnknownOperationError
from seaglass.attribution.recurrent.recurrence import Recurrence
from seaglass.errors import InputError

Arrays = Mapping[str, NDArray]
Cells = Mapping[str, tuple]  # an index into each of some arguments
Gradients = tuple[NDArray, list[Arrays]]  # some outputs, and the gradients of each
REQUIRED = inspect.Parameter.empty


class Reach(Enum):
    """Whether some cells of the input can bear on an output, whatever their values."""

    NO = auto()
    UNKNOWN = auto()
    YES = auto()


class Predictor(ABC):
    """A model of any library. An adapter says how to call it, and may tell more."""

    recurrent = False
    """Whether it has layers whose state a `Recurrence` can read and set."""
    costly_calls = False
    """Whether a call may take long however small its batch, so that calls should be few."""
    differentiable = False
    """Whether `gradients` is worth asking."""
    eps = float(np.finfo(np.float32).eps)
    """The rounding in its arithmetic."""

    def __init__(self, model: Callable, output: Output) -> None:
        self.model, self.output = model, output

    @abstractmethod
    def __call__(self, arguments: Arrays, recurrence: Recurrence | None = None) -> NDArray:
        """The output for a batch. The model may write to the arrays."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The model's named arguments in order, each with its default or REQUIRED."""

    @abstractmethod
    def size(self, steps: int, width: int) -> int:
        """The share of a batch's `chunks.NUMBERS` that one sequence takes up."""

    def gradients(self, arguments: Arrays, names: Collection[str], watched: Callable) -> Gradients:
        """The part (batch, outputs) that `watched` takes from the output, and its gradients.

        Each output has one for each of the arguments `names` that it can be differentiated by.
        """
        y = watched(self(arguments))
        return y, [{}] * y.shape[1]

    def reach(self, arguments: Arrays, cells: Cells, watched: Callable, carried: bool) -> Reach:
        """Whether these cells bear on the part of the output that `watched` takes from it.

        With `carried`, a way through a recurrent layer's state does not count.
        """
        return Reach.UNKNOWN

    def _call(self, arguments: Mapping[str, Any]) -> Any:
        """The model's result, from arguments in its own types."""
        named = {name: value for name, value in arguments.items() if name != POSITIONAL}
        first = [arguments[POSITIONAL]] if POSITIONAL in arguments else []
        try:
            result = self.model(*first, **named)
        except (UnknownOperationError, MemoryError):
            raise
        except Exception as error:
            shapes = (f"{name} {tuple(value.shape)}".strip() for name, value in arguments.items())
            raise InputError(
                f"The model failed on an input shaped {', '.join(shapes)}: "
                f"{type(error).__name__}: {error}. It gets x as (subjects, steps, features) and "
                "other arrays by their names: tensors for a torch module, or else NumPy arrays. "
                "If it takes another shape, set `channels_first` or wrap it, as in "
                "`lambda x: predict(x.reshape(len(x), -1))`."
            ) from error
        return select(result, self.output)


def named_parameters(function: Callable) -> dict[str, Any]:
    """What `Predictor.parameters` gives, for a function with a signature."""
    listed = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
