"""Reading a private table silently by public rules, whole or in pieces."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.frames import Table
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.io.files import cells_of_files, explained
from seaglass.io.pieces import Piece
from seaglass.privacy.inputs.intake import PrivateData, assemble, convert
from seaglass.privacy.inputs.tables import parts_of
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions


@dataclass(frozen=True, repr=False)
class PrivateReader:
    """Cells are converted alone, and subjects assembled alone, so any cut gives the same units."""

    table: Table
    columns: list[str]
    static: Table | None
    static_columns: list[str]
    schema: Schema
    options: ReadOptions
    unit: str | None
    dated: bool | None = None
    labelled: bool = True

    @sealed
    def read(self) -> PrivateData:
        """The whole table, in this process."""
        cells = parts_of(self.table, self.options, self.columns)
        return self.assemble(InMemory(convert(cells, self.schema, self.options, self.unit)))

    @sealed
    def converted(self, piece: Piece, is_folder: bool) -> tuple[pd.DataFrame, set[str]]:
        """Some of the table's files, ready for `assemble`, and the columns that they name."""
        with explained(str(self.table), private=True):
            cells, named = cells_of_files(piece, self.options, self.columns, is_folder)
        empty = pd.DataFrame(columns=list(dict.fromkeys(self.columns)), dtype="str")
        return convert(cells or [empty], self.schema, self.options, self.unit), named

    @sealed
    def assemble(self, table: Partitioned[pd.DataFrame]) -> PrivateData:
        """The subjects of converted partitions."""
        x, others = table.then(self._assembled).stacked()
        y, lengths, time, units = map(np.concatenate, zip(*others, strict=True))
        return PrivateData(Sequences(x, y, lengths, time), units)

    @sealed
    def _assembled(self, rows: pd.DataFrame) -> tuple[NDArray, tuple[NDArray, ...]]:
        facts = None
        if self.static is not None:
            facts = parts_of(self.static, self.options, self.static_columns)[0]
        how = self.schema, self.options, self.unit
        data = assemble(rows, *how, facts, self.dated, self.labelled)
        found = data.sequences
        return np.asarray(found.x), (found.y, found.lengths, found.times(), data.units)
