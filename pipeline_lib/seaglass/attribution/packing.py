"""A model's several arguments as the columns of one array, and back.

Games, probes and carried states handle one array (sequences, steps, columns). Its columns are those
of `x`, then those of `static`, repeated at every step. If there are `fixed` arrays, two more hold
each row's subject and step, by which those are looked up: they may have any shape and type.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

POSITIONAL = ""  # the name of an `x` that is one array


@dataclass(frozen=True)
class Field:
    """One array of `x` or of `static`."""

    name: str
    columns: slice
    floats: np.dtype  # in which the model gets it, unless it holds codes
    integer: np.dtype | None  # its own type, if it came as integers or booleans
    flat: bool  # whether it came without an axis for features
    static: bool
    codes: bool = False

    @property
    def dtype(self) -> np.dtype:
        """In which the model gets it."""
        return self.integer if self.codes and self.integer is not None else self.floats

    @property
    def width(self) -> int:
        """Its number of columns."""
        return self.columns.stop - self.columns.start

    @property
    def column_names(self) -> list[str]:
        """The names that its columns have unless the user gives others."""
        if self.name == POSITIONAL:
            return [f"x{column}" for column in range(self.width)]
        return [self.name] if self.width == 1 else [f"{self.name}[{i}]" for i in range(self.width)]


@dataclass(frozen=True)
class Packing:
    """Which columns make which argument."""

    fields: tuple[Field, ...]
    steps: int
    fixed: Mapping[str, NDArray] = field(default_factory=dict)
    channels_first: bool = False
    whole: Collection[str] | None = None
    """The fixed arrays that are never cut, whatever their shape. None until that is settled."""

    @property
    def names(self) -> list[str]:
        """Of all the arguments."""
        return [each.name for each in self.fields] + list(self.fixed)

    @property
    def sequence_columns(self) -> int:
        """The number of columns of `x`."""
        return sum(each.width for each in self.fields if not each.static)

    @property
    def player_columns(self) -> int:
        """The number of columns of `x` and `static`."""
        return self.fields[-1].columns.stop

    def with_integers(self, names: Collection[str]) -> "Packing":
        """The packing in which the model gets these arguments in their own integer types."""
        fields = (replace(each, codes=each.name in names) for each in self.fields)
        return replace(self, fields=tuple(fields))

    def unpack(self, x: NDArray, steps: int) -> dict[str, NDArray]:
        """The model's arguments for a batch whose first `steps` rows are real."""
        arguments = {}
        for each in self.fields:
            part = x[:, 0, each.columns] if each.static else x[..., each.columns]
            if each.flat:
                part = part[..., 0]
            elif self.channels_first and not each.static:
                part = part.mT
            arguments[each.name] = np.ascontiguousarray(part, each.dtype)
        if self.fixed:
            subject, step = x[:, 0, -2].astype(int), x[..., -1].astype(int)
            step[:, steps:] = np.arange(steps, x.shape[1])
            for name, array in self.fixed.items():
                if axis := self._step_axis(name):
                    rows = np.moveaxis(array, axis, 1)[subject[:, None], step]
                    arguments[name] = np.ascontiguousarray(np.moveaxis(rows, 1, axis))
                else:
                    arguments[name] = array[subject]
        return arguments

    def step_axes(self) -> dict[str, int]:
        """The arguments that run along the steps, each with its axis for them."""
        axes = {
            each.name: 2 if self.channels_first and not each.flat else 1
            for each in self.fields
            if not each.static
        }
        return axes | {name: axis for name in self.fixed if (axis := self._step_axis(name))}

    def _step_axis(self, name: str) -> int | None:
        if name in (self.whole or ()):
            return None
        array = self.fixed[name]
        axis = array.ndim - 1 if self.channels_first else 1
        return axis if 0 < axis < array.ndim and array.shape[axis] == self.steps else None
