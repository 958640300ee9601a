"""Reading the arrays that a user gives to `explain`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seaglass import limits
from seaglass.attribution.packing import POSITIONAL, Field, Packing
from seaglass.errors import InputError

Precision = type[np.floating] | None  # None leaves each array in its own
LARGEST_IN_FLOAT32 = 2**24  # among whole numbers


def as_array(values: Any) -> NDArray:
    """A NumPy array, also from a tensor on any device."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    return np.asarray(values)


def as_numbers(values: Any, name: str) -> NDArray:
    """An array of floats, integers or booleans. `name` is for the message if it is none."""
    try:
        array = as_array(values)
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error


def spelt(name: str, argument: str) -> str:
    """An array as the user would write it: `x`, or `x['codes']`."""
    return argument if name == POSITIONAL else f"{argument}[{name!r}]"


def pack(
    x: Any, static: Any, fixed: Any, along_steps: Any, channels_first: bool, precision: Precision
) -> tuple[NDArray, Packing]:
    """One new array (subjects, steps, columns), and the way back to the model's arguments."""
    sequences = _by_name(x, "x") if isinstance(x, Mapping) else {POSITIONAL: x}
    static, fixed = _by_name(static, "static"), _by_name(fixed, "fixed")
    names = [*sequences, *static, *fixed]
    if not sequences or len(set(names)) < len(names):
        raise InputError("x needs an array, and no name may be in two of x, static and fixed.")
    fields: list[Field] = []
    parts: list[NDArray] = []
    for name, values in (sequences | static).items():
        is_static = name in static
        shown = spelt(name, "static" if is_static else "x")
        given = as_numbers(values, shown)
        part = _as_columns(given, shown, is_static, channels_first)
        axes = 1 if is_static else 2
        if parts and part.shape[:axes] != parts[0].shape[:axes]:
            raise InputError(
                f"{shown} is shaped {given.shape}, but x has {parts[0].shape[0]} subjects of "
                f"{parts[0].shape[1]} steps."
            )
        start = fields[-1].columns.stop if fields else 0
        columns, is_float = slice(start, start + part.shape[2]), given.dtype.kind == "f"
        dtype = np.dtype(precision or (given.dtype if is_float else float))
        integer = None if is_float else given.dtype
        fields.append(Field(name, columns, dtype, integer, given.ndim == axes, is_static))
        parts.append(part)
    subjects, steps, _ = parts[0].shape
    if steps > limits.STEPS:
        raise InputError(f"x has {steps:,} steps; the limit is {limits.STEPS:,}.")
    fixed = {name: _for_each_subject(values, name, subjects) for name, values in fixed.items()}
    if fixed:
        parts.append(np.indices((subjects, steps)).transpose(1, 2, 0))
    large = any(p.dtype.kind in "iu" and np.abs(p).max() > LARGEST_IN_FLOAT32 for p in parts)
    dtype = np.result_type(float if large else np.float32, *(each.dtype for each in fields))
    parts = [np.broadcast_to(part, (subjects, steps, part.shape[2])) for part in parts]
    packed = np.ascontiguousarray(np.concatenate(parts, axis=2, dtype=dtype))
    packing = Packing(tuple(fields), steps, fixed, channels_first)
    return packed, packing if along_steps is None else _cutting(packing, along_steps)


def _cutting(packing: Packing, along_steps: Any) -> Packing:
    """The packing in which just these fixed arrays run along the steps."""
    names = {along_steps} if isinstance(along_steps, str) else set(along_steps)
    if wrong := names - (packing.fixed.keys() & packing.step_axes().keys()):
        raise InputError(
            f"`along_steps` names {wrong.pop()!r}, but `fixed` has no such array with an axis for "
            f"the {packing.steps} steps."
        )
    return replace(packing, whole=packing.fixed.keys() - names)


def _by_name(arrays: Any, argument: str) -> dict[str, Any]:
    arrays = {} if arrays is None else arrays
    if not isinstance(arrays, Mapping) or not all(key and isinstance(key, str) for key in arrays):
        raise InputError(f"{argument} must be a dict from the model's argument names to arrays.")
    return dict(arrays)


def _as_columns(array: NDArray, name: str, static: bool, channels_first: bool) -> NDArray:
    """(subjects, steps or 1, columns)."""
    if array.ndim not in ((1, 2) if static else (2, 3)) or not array.size:
        shapes = "features, steps" if channels_first else "steps, features"
        shapes = "features) or (subjects," if static else f"{shapes}) or (subjects, steps"
        raise InputError(f"{name} must be shaped (subjects, {shapes}), not {array.shape}.")
    if static:
        return array.reshape(len(array), 1, -1)
    return array[..., None] if array.ndim == 2 else array.mT if channels_first else array


def _for_each_subject(values: Any, name: str, subjects: int) -> NDArray:
    array = as_array(values)
    if array.shape[:1] != (subjects,):
        raise InputError(
            f"{spelt(name, 'fixed')} is shaped {array.shape}, but its first axis must be the "
            f"{subjects} subjects. Repeat it for each, or bind it to the model."
        )
    return array
