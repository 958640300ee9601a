"""Reading a table's pieces apart, with the types and the notation that the whole table has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from seaglass.errors import InputError
from seaglass.io.files import PlainTable, Source, explained, read_files
from seaglass.io.pieces import Piece
from seaglass.io.times import date_orders
from seaglass.io.values import matching_columns
from seaglass.settings import ReadOptions

R = TypeVar("R")


@dataclass(frozen=True)
class Findings:
    """What one piece shows of how the table is written."""

    columns: pd.DataFrame
    """Its columns, without rows."""
    filled: set[str]
    """Those that hold any value."""
    decimal: str | None
    date_orders: list[str]


@dataclass(frozen=True)
class PieceReader:
    """`read_table`'s arguments, and what the pieces have agreed on so far."""

    source: Source
    options: ReadOptions
    subject: str
    time: str
    codes: Sequence[str]
    decimal: str | None = None
    words: Sequence[str] = ()
    """The columns that hold text in some pieces, and would pass for numbers in others."""
    types: dict[str, Any] = field(default_factory=dict)

    def read(self, piece: Piece) -> pd.DataFrame:
        """The piece's rows of the table that `read_table` gives, once the reader has `agreed`."""
        frame = self.plain(piece).frame.reindex(columns=list(self.types))
        for name, kind in self.types.items():
            if frame[name].dtype != kind:
                cells = frame[name]
                frame[name] = cells.astype(kind) if cells.count() else pd.Series(dtype=kind)
        return frame

    def plain(self, piece: Piece) -> PlainTable:
        """The piece, in the types that it shows itself."""
        options = self.options.model_copy(update={"decimal": self.options.decimal or self.decimal})
        with explained(self.source, private=False):
            return read_files(piece, options, [self.subject], self.time, self.codes, self.words)

    def findings(self, table: PlainTable) -> Findings:
        """Of a piece from `plain`."""
        frame = table.frame
        times = [frame[name].drop_duplicates() for name in matching_columns(frame, self.time)]
        orders = date_orders(times[0], self.options) if times else []
        return Findings(
            frame[:0].copy(), set(frame.columns[frame.count() > 0]), table.decimal, orders
        )

    def agreed(self, found: Sequence[Findings]) -> "PieceReader":
        """The reader that suits all these pieces. With a new `decimal` or `words`, ask again."""
        decimal = next((each.decimal for each in found if each.decimal), None)
        words, types = list(self.words), {}
        for name in dict.fromkeys(name for each in found for name in each.columns):
            having = [each.columns[name] for each in found if name in each.filled]
            kinds = having or [next(each.columns[name] for each in found if name in each.columns)]
            types[name] = _common_type(kinds, gaps=len(having) < len(found))
            if types[name] is None and name in words:
                raise InputError(
                    f"Cannot read {self.source}. Its files disagree on the type of {name!r}. "
                    "Write them alike."
                )
            words += [name] * (types[name] is None)
        options = self.options.model_copy(update={"date_order": self._date_order(found)})
        return replace(self, options=options, decimal=decimal, words=words, types=types)

    def _date_order(self, found: Sequence[Findings]) -> str | None:
        shown = [set(each.date_orders) for each in found if each.date_orders]
        if self.options.date_order or not shown:
            return self.options.date_order
        if not (fitting := set.intersection(*shown)):
            raise InputError(
                f"Column {self.time!r} has dates with the day first and dates with the month "
                "first. Write them all one way."
            )
        return fitting.pop() if len(fitting) == 1 else None


def agree(
    reader: PieceReader,
    pieces: Sequence[Piece],
    calling: Callable[[list], list],
    survey: Callable[[pd.DataFrame], R],
) -> tuple[PieceReader, list[R]]:
    """The reader that suits every piece, and a `survey` of each. `calling` makes the calls."""
    while True:
        outcomes = calling([partial(_surveyed, reader, piece, survey) for piece in pieces])
        failed = [each for each in outcomes if isinstance(each, InputError)]
        read = [each for each in outcomes if not isinstance(each, InputError)]
        before, reader = reader, reader.agreed([findings for findings, _ in read])
        # A piece that leaves the decimal mark open may be read once another has settled it.
        unsure = failed or any(findings.decimal != reader.decimal for findings, _ in read)
        if reader.words != before.words or (unsure and reader.decimal != before.decimal):
            continue
        if failed:
            raise failed[0]
        return reader, [found for _, found in read]


def _surveyed(
    reader: PieceReader, piece: Piece, survey: Callable[[pd.DataFrame], R]
) -> tuple[Findings, R] | InputError:
    try:
        table = reader.plain(piece)
    except InputError as error:
        return error
    return reader.findings(table), survey(table.frame)


def _common_type(columns: list[pd.Series], gaps: bool) -> Any:
    """None if there is none. As in one table, a gap makes integers and flags floats."""
    kinds = {str(column.dtype): column for column in columns}
    if "bool" in kinds and "float64" in kinds:
        kinds.pop("bool")
    common = pd.concat(kinds.values()).dtype
    if len(kinds) > 1 and (pd.api.types.is_object_dtype(common) or "bool" in kinds):
        return None
    return "float64" if gaps and str(common).startswith(("int", "uint", "bool")) else common
