"""A table as it was recorded and its table of static facts, side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.clock import Span, read_span, span_for
from seaglass.data.events import take
from seaglass.data.partitions import doubt
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.times import to_seconds, to_times
from seaglass.io.values import find_column, matching_columns
from seaglass.settings import ReadOptions


def column_of(table: pd.DataFrame | None, name: str | None) -> pd.Series | None:
    """The column of that name, if there is one."""
    if table is None or not name or not matching_columns(table.columns, name):
        return None
    return table[find_column(table.columns, name)]


@dataclass(frozen=True)
class Records:
    """Reads the two tables by subject. If `silent`, no cell causes an error or a warning."""

    table: pd.DataFrame
    static: pd.DataFrame | None
    subject: str
    time: str
    options: ReadOptions
    silent: bool = False

    @cached_property
    def _subjects(self) -> tuple[NDArray[np.int64], pd.Index]:
        cells = self.table[find_column(self.table.columns, self.subject)]
        if not self.silent and (empty := int(cells.isna().sum())):
            raise InputError(
                f"Column {cells.name!r} is empty in {empty:,} of {len(cells):,} rows. Every row "
                "needs a subject: fill them in or remove those rows."
            )
        return pd.factorize(cells, sort=True)

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each record's subject, by its place among `ids`; -1 if it has none."""
        return self._subjects[0]

    @property
    def ids(self) -> pd.Series:
        """The subjects, in order."""
        return pd.Series(self._subjects[1])

    @cached_property
    def times(self) -> pd.Series:
        """Each record's time, which may be empty."""
        return self._times(self.table[find_column(self.table.columns, self.time)], self.owners)

    @cached_property
    def static_rows(self) -> NDArray[np.int64]:
        """Each subject's row of the static table, or -1."""
        if self.static is None:
            return np.full(len(self.ids), -1)
        if (cells := column_of(self.static, self.subject)) is None:
            raise InputError(f"`static` has no column {self.subject!r} to name its rows' subjects.")
        names = to_levels(cells).dropna()
        repeats = self.static.loc[names.index[names.duplicated(keep=False)]].astype("str")
        names = names.drop(repeats.index[repeats.duplicated()])
        twice = names.duplicated(keep=False)
        known, ids = names[~twice], to_levels(self.ids)
        rows = np.append(known.index, -1)[pd.Index(known).get_indexer(ids)]
        if self.silent:
            return rows
        if twice.any():
            raise InputError(
                f"`static` has several rows for the subject {names[twice].iloc[0]!r}. Give it one "
                "for each subject, and put what changes over time in the other table."
            )
        if (rows < 0).all():
            doubt(
                "static",
                f"`static` has none of the table's subjects, such as {ids.iloc[0]!r}. "
                "Write the ids alike in both.",
            )
        return rows

    def fact(self, name: str | None) -> pd.Series | None:
        """A column of the static table, with a cell for each subject."""
        cells = column_of(self.static, name)
        return None if cells is None else take(cells, self.static_rows)

    def moment(self, name: str | None, which: str) -> pd.Series | None:
        """Each subject's "min" or "max" time in a column of either table."""
        if (cells := column_of(self.table, name)) is not None:
            return self.by_subject(self._like_times(cells), which)
        cells = self.fact(name)
        return None if cells is None else self._like_times(cells)

    def by_subject(self, cells: pd.Series, which: str) -> pd.Series:
        """The "min" or "max" of each subject's cells, which may be only some of the records'."""
        return cells.groupby(self.owners[cells.index]).agg(which).reindex(self.ids.index)

    def span(self, text: str, setting: str) -> Span:
        """A span that can be added to `times`."""
        if not self.silent:
            return span_for(self.times, text, setting)
        span = read_span(text, setting)
        return span.total_seconds() if isinstance(span, pd.Timedelta) else span

    def _times(self, cells: pd.Series, owners: NDArray | None = None) -> pd.Series:
        if self.silent:
            return to_seconds(cells, self.options)
        times = to_times(cells, self.options, owners)
        if times.dtype.kind in "mM":
            return times
        if times.dtype.kind in "iu" and not times.hasnans:
            return times.astype("int64")
        times = times.astype("float64")
        return times.where(np.isfinite(times))

    def _like_times(self, cells: pd.Series) -> pd.Series:
        if cells.isna().all():
            return take(self.times, np.full(len(cells), -1))
        times = self._times(cells)
        if _kind(times) == "dates" and _kind(self.times) == _ZONED and self.options.zone:
            times = times.dt.tz_localize(self.options.zone, nonexistent="shift_forward")
        if _kind(times) != _kind(self.times):
            raise InputError(
                f"Column {cells.name!r} holds {_kind(times)}, but {self.time!r} holds "
                f"{_kind(self.times)}. Write both in the same way, on the same clock."
            )
        return times


_ZONED = "dates with a time zone"


def _kind(times: pd.Series) -> str:
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        return _ZONED
    return {"M": "dates", "m": "durations"}.get(times.dtype.kind, "numbers")
