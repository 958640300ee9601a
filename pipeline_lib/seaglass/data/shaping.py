"""From what was recorded to the long table that a model reads."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from seaglass import limits
from seaglass.data.clock import bin_ends, horizon_labels
from seaglass.data.events import BIRTH, DEATH, Variable, as_columns, last_in, take
from seaglass.data.partitions import doubt
from seaglass.data.records import Records, column_of
from seaglass.errors import InputError
from seaglass.io.levels import to_levels, without_missing
from seaglass.io.values import find_column, matching_columns
from seaglass.settings import ReadOptions, Settings

logger = logging.getLogger(__name__)


class Shaping(Settings):
    """How a table is shaped. It is saved with a model; `Recorded` describes the settings in it.

    A subject's rows depend on no other subject, and a row's features on no later record.
    """

    subject: str
    time: str
    label: str = ""
    unit: str | None = None
    variable: str | None = None
    value: str | None = None
    text: str | None = None
    """A second column of values, as MEDS has for text."""
    variables: list[Variable] = Field(default_factory=list)
    """Those that are kept."""
    age: str | None = None
    """The name of the column that holds the time since MEDS_BIRTH."""
    dated: bool = False
    """Whether the times are dates, so that an age is in years."""
    facts: list[str] = Field(default_factory=list)
    """The features that come from the static table."""
    every: str | None = None
    event_time: str | None = None
    end_time: str | None = None
    horizon: str | None = None
    event_is_code: bool = False
    """Whether `event_time` names a variable, and not a column."""

    @property
    def codes(self) -> list[str]:
        """The raw columns to read as they are written."""
        return [name for name in (self.variable, self.text, self.unit) if name]

    @property
    def columns_read(self) -> list[str]:
        """The columns of either table that it may read, beside a long table's own features."""
        outcome = self.outcome_times if self.event_time else [self.label]
        names = [self.subject, self.time, *self.codes, self.value, *outcome, *self.facts]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def outcome_times(self) -> list[str]:
        """The columns that hold the event's time and the end of follow-up."""
        names = [None if self.event_is_code else self.event_time, self.end_time]
        return [name for name in names if name]

    def apply(
        self,
        table: pd.DataFrame,
        static: pd.DataFrame | None,
        options: ReadOptions,
        labelled: bool = False,
        silent: bool = False,
    ) -> pd.DataFrame:
        """The long table, in order of subject and time, with the static table's columns too.

        Args:
            table, static: As they were recorded. They need no outcome unless `labelled` is set,
                but where they show the event, rows from then on are dropped all the same.
            silent: For private data. No cell causes an error or a warning: one that does not fit
                is missing. Times are then numbers, and dates are seconds since 1970.
        """
        table = table.reset_index(drop=True)
        static = None if static is None else static.reset_index(drop=True)
        records = Records(table, static, self.subject, self.time, options, silent)
        if not silent:
            self._check(records, labelled)
        events = self.events(records)
        event = self._event(records, events)
        used = self.before_event(records, events)
        rows, owners, times = self._rows(records, used, event)
        if not silent:
            self._check_rows(len(owners), used)

        long = {self.subject: take(records.ids, owners), self.time: times}
        if self.variable:
            long |= as_columns(used, rows, owners, self.variables)
        if self.age:
            birth = records.by_subject(events["time"][events["variable"] == BIRTH], "min")
            year = records.span("1y", "age") if self.dated else 1
            age = (times - take(birth, owners)) / year
            long[self.age] = age.where(age >= 0)
        for name in self._other_columns(table):
            cells = take(table[name], used.index.to_numpy())
            filled = np.flatnonzero((cells if silent else without_missing(cells)).notna())
            long.setdefault(name, take(cells, last_in(rows[filled], filled, len(owners))))
        for name, cells in [] if static is None else static.items():
            if not matching_columns(long, name):
                long[name] = take(cells, records.static_rows[owners])
        if labelled and self.horizon:
            end = take(self._end(records, events), owners)
            span = records.span(self.horizon, "horizon")
            long[self.label] = pd.Series(horizon_labels(times, take(event, owners), end, span))
        return pd.DataFrame(long)

    def events(self, records: Records) -> pd.DataFrame:
        """The records as `owner` and `time`, and for events `variable`, `value` and `text`."""
        events = pd.DataFrame({"owner": records.owners, "time": records.times})
        if self.variable:
            table = records.table
            codes, names = pd.factorize(table[find_column(table.columns, self.variable)])
            events["variable"] = take(to_levels(pd.Series(names)).astype("category"), codes)
            for role, name in (("value", self.value), ("text", self.text)):
                if (cells := column_of(table, name)) is not None and cells.dtype == object:
                    cells = cells.astype("str")
                if cells is not None and not records.silent:
                    cells = without_missing(cells)
                events[role] = np.nan if cells is None else cells
        return events[records.owners >= 0]

    def before_event(self, records: Records, events: pd.DataFrame) -> pd.DataFrame:
        """Those of `events` that a model may see, in order of subject and time."""
        event = take(self._event(records, events), events["owner"].to_numpy())
        unseen = events["time"] >= event.set_axis(events.index)
        if self.variable:
            outcome = [self.event_time] * self.event_is_code
            unseen |= events["variable"].isin([BIRTH, DEATH, *outcome])
        return events[~unseen].sort_values(["owner", "time"], kind="stable")

    def _rows(
        self, records: Records, events: pd.DataFrame, event: pd.Series
    ) -> tuple[NDArray, NDArray, pd.Series]:
        """Each event's row or -1, and each row's subject and time."""
        places = np.flatnonzero(events["time"].notna())
        owners, times = events["owner"].to_numpy()[places], take(events["time"], places)
        if self.every:
            times = bin_ends(times, owners, records.span(self.every, "every"))
            kept = ~(times >= take(event, owners)).to_numpy()
            places, owners, times = places[kept], owners[kept], times[kept]
        new = np.ones(len(places), bool)
        if self.variable or self.every:
            new[1:] = (np.diff(owners) != 0) | (times.array[1:] != times.array[:-1])
        rows = np.full(len(events), -1)
        rows[places] = new.cumsum() - 1
        return rows, owners[new], times[new].reset_index(drop=True)

    def _event(self, records: Records, events: pd.DataFrame) -> pd.Series:
        """Each subject's time of the event, empty if it has none."""
        if self.event_is_code:
            return records.by_subject(events["time"][events["variable"] == self.event_time], "min")
        event = records.moment(self.event_time, "min")
        return take(records.times, np.full(len(records.ids), -1)) if event is None else event

    def _end(self, records: Records, events: pd.DataFrame) -> pd.Series:
        """Until when each subject is known to be free of the event; empty if that is unknown."""
        end = records.moment(self.end_time, "max")
        if end is None:
            end = records.by_subject(events["time"], "max")
        if self.event_is_code:
            undated = (events["variable"] == self.event_time) & events["time"].isna()
            return end.mask(end.index.isin(events["owner"][undated]))
        if column_of(records.table, self.event_time) is None:
            return end.mask(records.static_rows < 0)
        return end

    def _other_columns(self, table: pd.DataFrame) -> list[str]:
        """Those that go into the long table under their own names."""
        if not self.variable:
            keys = {find_column(table.columns, name) for name in (self.subject, self.time)}
            return [name for name in table.columns if name not in keys]
        wanted = filter(None, [self.label, self.unit, *self.facts])
        return [found for name in wanted for found in matching_columns(table.columns, name)]

    def _check(self, records: Records, labelled: bool) -> None:
        table, static = records.table, records.static
        if table.empty:
            raise InputError("The table has no rows. Give one with the subjects' records.")
        if self.variable and column_of(table, self.variable) is None:
            raise InputError(
                f"There is no column {self.variable!r} to name each event's variable. Give an "
                "events table, as in training."
            )
        for role, name in (("value", self.value), ("text", self.text)):
            if name and any(variable.holds == role for variable in self.variables):
                find_column(table.columns, name)
        needed = column_of(table, self.variable)
        needed = records.times if needed is None else needed
        if empty := int(needed.isna().sum()):
            raise InputError(
                f"Column {needed.name!r} is empty in {empty:,} of {len(table):,} rows. "
                "Fill them in or remove those rows."
            )
        names = [*table.columns, *([] if static is None else static.columns)]
        if absent := [name for name in self.facts if not matching_columns(names, name)]:
            raise InputError(
                f"The model needs the static facts {absent[:12]}. Give them as `static`, in a "
                "table with a row for each subject."
            )
        if static is not None and (records.static_rows < 0).any():
            logger.warning("Some subjects have no row of static facts, so theirs are empty.")
        if labelled:
            for name in self.outcome_times:
                find_column(names, name)

    def _check_rows(self, rows: int, events: pd.DataFrame) -> None:
        if not rows:
            cause = f"before {self.event_time!r}" if self.event_time else "with a time"
            raise InputError(f"No subject has a record {cause}. Check the columns that hold times.")
        limits.require_room(
            rows * len(self.variables),
            f"{rows:,} rows of {len(self.variables):,} variables",
            "Bin time with `every`, lower `most_variables`, or use fewer subjects.",
        )
        names = [variable.name for variable in self.variables]
        if names and not events["variable"].isin(names).any():
            doubt(
                "variables",
                f"Column {self.variable!r} has none of the model's variables, such as "
                f"{names[:5]}. Name them as the training table did.",
            )
