"""A table's columns as the numbers that are explained, and back in a model's own types."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.errors import InputError
from seaglass.io.values import find_column, matching_columns, numbers_of
from seaglass.models.inputs import Inputs
from seaglass.settings import ReadOptions

MOST_LEVELS = 1000


@dataclass(frozen=True)
class Columns:
    """A number is one input. Text is an indicator for each level, all 0 where the cell is empty."""

    types: dict[str, np.dtype]
    """By the model's name for each column, in its order."""
    levels: dict[str, list[str]]
    options: ReadOptions
    dtype: np.dtype | None = None
    """Of all the inputs, if the model takes them as one tensor."""

    def encode(self, table: pd.DataFrame) -> Inputs:
        """The inputs of each row: an `OwnModel`'s `prepare`."""
        blocks = [self._block(name, table[find_column(table.columns, name)]) for name in self.types]
        return Inputs(np.hstack(blocks).astype(self.dtype or float), self._sources())

    def decode(self, rows: NDArray) -> pd.DataFrame:
        """Rows of inputs as the model takes them. A mean becomes the nearest value of its type."""
        sources, frame = np.array(self._sources()), {}
        for name, dtype in self.types.items():
            block = rows[:, sources == name]
            if name in self.levels:
                codes = np.where(block.max(axis=1) > 0, block.argmax(axis=1), -1)
                frame[name] = pd.array(self.levels[name], "str").take(codes, allow_fill=True)
            else:
                frame[name] = as_type(block[:, 0], dtype)
        return pd.DataFrame(frame)

    def _sources(self) -> list[str]:
        return [name for name in self.types for _ in self.levels.get(name) or [name]]

    def _block(self, name: str, cells: pd.Series) -> NDArray:
        if name in self.levels:
            codes = pd.Index(self.levels[name]).get_indexer(cells.astype("str"))
            return codes[:, None] == np.arange(len(self.levels[name]) or 1)
        numbers = numbers_of(cells, self.options).to_numpy()
        if (dtype := self.types[name]).kind != "f":
            misfits = np.isnan(numbers) | (as_type(np.nan_to_num(numbers), dtype) != numbers)
            if misfits.any():
                raise InputError(
                    f"The model takes {name!r} as {dtype.name}, but {misfits.sum():,} of its cells "
                    "are empty or hold another kind of number. Fill them as was done for training."
                )
        return numbers[:, None]


def as_type(numbers: NDArray, dtype: np.dtype) -> NDArray:
    """Rounded, where the type is whole numbers or booleans."""
    return (numbers if dtype.kind == "f" else numbers.round()).astype(dtype, copy=False)


def levels_of(name: str, tables: list[pd.DataFrame]) -> list[str]:
    """The texts that a column holds in any of the tables."""
    tables = [table for table in tables if matching_columns(table.columns, name)] or tables
    cells = pd.concat([table[find_column(table.columns, name)] for table in tables])
    levels = sorted(cells.dropna().astype("str").unique())
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"The model takes {name!r} as text, and it has {len(levels):,} values. Seaglass takes "
            f"{MOST_LEVELS:,} at most: encode it yourself, in a seaglass.OwnModel."
        )
    return levels
