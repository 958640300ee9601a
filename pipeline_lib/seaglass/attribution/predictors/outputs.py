"""Finding the array in what a model returns, and what its axes mean."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.errors import InputError

Output = str | int | None  # a key, an attribute or a position
Shape = tuple[int, ...]


def select(result: Any, output: Output) -> Any:
    """The part that `output` names. Without it: the first of a tuple, or the only array."""
    if output is not None:
        try:
            by_key = isinstance(result, Mapping) or isinstance(output, int)
            result = result[output] if by_key else getattr(result, str(output))
        except (LookupError, AttributeError, TypeError):
            raise _choose(result, f"has no {output!r}") from None
    if isinstance(result, tuple | list):  # unless it is a list of numbers, one for each sequence
        is_arrays = result and (isinstance(result, tuple) or bool(getattr(result[0], "shape", ())))
        return select(result[0], None) if is_arrays else result
    if _is_array(result):
        return result
    if len(arrays := _arrays_in(result)) != 1:
        raise _choose(result, "is no array")
    return next(iter(arrays.values()))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _arrays_in(result: Any) -> dict:
    if is_dataclass(result):
        result = {each.name: getattr(result, each.name) for each in fields(result)}
    elif isinstance(result, tuple | list):
        result = dict(enumerate(result))
    items = result if isinstance(result, Mapping) else getattr(result, "__dict__", {})
    return {key: value for key, value in items.items() if _is_array(value)}


def _choose(result: Any, fault: str) -> InputError:
    keys = ", ".join(map(repr, _arrays_in(result)))
    remedy = f"Set `output` to one of {keys}." if keys else "Make it return an array."
    return InputError(f"The model returned {type(result).__name__}, which {fault}. {remedy}")


@dataclass(frozen=True)
class Axes:
    """The axes of a model's output, after that of the batch."""

    steps: int | None  # the axis of the steps, if there is an output at each: 1 or −1
    shape: Shape  # of the outputs, such as (horizons, targets)

    def arrange(self, y: NDArray, batch: int, steps: int) -> NDArray:
        """(batch, steps or 1, outputs), for an input of so many steps."""
        shape = batch, steps if self.steps else 1, prod(self.shape)
        if y.size != prod(shape):
            raise InputError(
                f"For {batch} sequences of {steps} steps the model's output is shaped {y.shape}, "
                "which does not follow its shape for others. Wrap it so that it does."
            )
        return y.reshape(batch, -1, steps).mT if self.steps == -1 else y.reshape(shape)

    def names(self, given: Any) -> Any:
        """A name for each output, from such names, from a list for each axis, or by position."""
        sizes = [size for size in self.shape if size != 1] or [1]
        given = [range(size) for size in sizes] if given is None else given
        if not all(np.ndim(axis) == 1 for axis in given):
            return given
        if [len(axis) for axis in given] not in (sizes, list(self.shape)):
            raise InputError(f"outputs must hold a list of names for each axis of {self.shape}.")
        return [", ".join(map(str, names)) for names in product(*given)]


def read_axes(
    given: Shape, shape: Shape, other: Shape | None, per_step: bool | None, channels_first: bool
) -> Axes:
    """`shape` is the output's for a batch shaped `given`, (sequences, steps).

    `other` is the output's for sequences of one step more or less, if the model takes them.
    """
    batch, steps = given
    if other is not None and steps == 1:  # an axis of one step may have been squeezed away
        shape, steps, other = other, 2, shape
    last = channels_first and len(shape) > 2 and shape[-1] == steps
    axis = len(shape) - 1 if last and (other is None or other[-1] != steps) else 1
    spans_steps = shape[axis : axis + 1] == (steps,)
    if per_step is None:
        # With one length, an axis that may be either holds outputs: then all are explained.
        doubtful = other is None and len(shape) == 2 and steps > 1
        per_step = spans_steps and other != shape and not doubtful

    def outputs(shape: Shape) -> Shape:
        return shape[1:axis] + shape[axis + 1 :] if per_step else shape[1:]

    squeezed = per_step and other is not None and len(other) != len(shape)
    varies = other is not None and not squeezed and outputs(other) != outputs(shape)
    if shape[:1] != (batch,) or (per_step and not spans_steps) or varies:
        raise InputError(
            f"For {batch} sequences of {steps} steps the model's output is {shape}. "
            "It must be (batch[, steps][, outputs...]); wrap the model so that it is."
        )
    return Axes((1 if axis == 1 else -1) if per_step else None, outputs(shape))
