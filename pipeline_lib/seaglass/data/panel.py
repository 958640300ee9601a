"""A long table as an array of times × entities × fields, and the series that it should predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass import limits
from seaglass.errors import InputError
from seaglass.io.files import Source, read_table
from seaglass.io.levels import to_levels, without_missing
from seaglass.io.times import to_times
from seaglass.io.values import DEFAULTS, find_column, numbers_of, to_numbers
from seaglass.settings import ReadOptions

Target: TypeAlias = pd.Series | pd.DataFrame  # by time; a frame has a column for each entity


@dataclass(frozen=True)
class Panel:
    """The same fields of several entities, over shared times."""

    times: pd.Index  # ascending
    entities: list[str]
    fields: list[str]
    values: NDArray[np.float64]  # (times, entities, fields); NaN where nothing is given

    def with_entities(self, entities: Sequence[str]) -> "Panel":
        """Just these entities, in this order. One that the panel lacks is empty."""
        places = places_among(self.entities, entities)
        values = self.values.take(places, axis=1)
        values[:, places < 0] = np.nan
        return replace(self, entities=list(entities), values=values)

    def without_fields(self, fields: Sequence[str]) -> "Panel":
        """The other fields."""
        kept = [place for place, field in enumerate(self.fields) if field not in fields]
        return replace(self, fields=[self.fields[k] for k in kept], values=self.values[..., kept])


def places_among(known: Sequence[str], names: Sequence[str] | pd.Series) -> NDArray[np.int64]:
    """Each name's place among the known ones, as spelt or else nearly so; or -1."""

    def loose(name: str) -> str:  # a column of whole numbers with a gap is often saved as 7.0
        return name.casefold().removesuffix(".0")

    exact = {name: place for place, name in enumerate(known)}
    near = {loose(name): place for place, name in enumerate(known)}
    codes, distinct = pd.factorize(pd.Series(names))
    found = (exact.get(name, near.get(loose(name), -1)) for name in distinct)
    return np.array([*found, -1])[codes]


def read_panel(
    source: Source,
    time: str,
    entity: str,
    ignore: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
) -> Panel:
    """The panel in a file. Its fields are its other columns that hold numbers."""
    table = read_table(source, options, ids=[entity], time=time)
    roles = {find_column(table.columns, name) for name in (time, entity, *ignore)}
    fields = [name for name in table if name not in roles and _holds_numbers(table[name], options)]
    if not fields:
        raise InputError(
            f"The panel has no column of numbers besides {sorted(roles)}. It needs a row for each "
            "time and entity, and a column for each field."
        )
    return to_panel(table, time, entity, fields, options)


def to_panel(
    table: pd.DataFrame,
    time: str,
    entity: str,
    fields: Sequence[str],
    options: ReadOptions = DEFAULTS,
) -> Panel:
    """These fields of a table that has a row for each time and entity."""
    time, entity = find_column(table.columns, time), find_column(table.columns, entity)
    columns = [find_column(table.columns, field) for field in fields]
    if time == entity:
        raise InputError(f"{time!r} cannot be both the time and the entity; name two columns.")
    if table.empty:
        raise InputError("The panel has no rows. Give one with a row for each time and entity.")
    when, times = _coded(to_times(table[time], options, table[entity]), "panel")
    who, entities = _coded(to_levels(table[entity]), "panel")
    if len(times) * len(entities) * len(fields) > limits.PANEL_CELLS:
        raise InputError(
            f"The panel has {len(times):,} times × {len(entities):,} entities × {len(fields):,} "
            f"fields, and the limit is {limits.PANEL_CELLS:,} cells. Check that {entity!r} names "
            "the entity and that entities share their times, or use a part of the panel."
        )
    values = np.full((len(times), len(entities), len(fields)), np.nan)
    for place, column in enumerate(columns):
        numbers = numbers_of(table[column], options).to_numpy()
        values[when, who, place] = numbers
        if (row := _first_conflict(values[when, who, place], numbers)) is not None:
            raise InputError(
                f"The panel has several rows for {entities[who[row]]} at {times[when[row]]}, which "
                f"differ in {column!r}. Keep one row for each time and entity."
            )
    return Panel(times, entities.tolist(), list(fields), values)


def read_target(
    source: Source, time: str, column: str, options: ReadOptions = DEFAULTS, entity: str = ""
) -> Target:
    """One column of a file: a series or, with `entity`, a series for each."""
    table = read_table(source, options, ids=[entity] * bool(entity), time=time)
    try:
        return to_target(table, time, column, options, entity)
    except InputError as error:
        raise InputError(f"In the target's file, {source}: {error}") from None


def to_target(
    table: pd.DataFrame, time: str, column: str, options: ReadOptions, entity: str = ""
) -> Target:
    """A column with one value for each time, on any of its rows, or one for each `entity` too."""
    time, column = (find_column(table.columns, name) for name in (time, column))
    if (table := table[without_missing(table[column]).notna()]).empty:
        raise InputError(f"The target {column!r} is empty. Give its value on the panel's days.")
    if entity:
        panel = to_panel(table, time, entity, [column], options)
        return pd.DataFrame(panel.values[..., 0], panel.times, panel.entities)
    when, times = _coded(to_times(table[time], options, np.zeros(len(table))), "target")
    numbers, values = numbers_of(table[column], options).to_numpy(), np.empty(len(times))
    values[when] = numbers
    if (row := _first_conflict(values[when], numbers)) is not None:
        raise InputError(
            f"The target has several values at {times[when[row]]}. Keep one for each time, or "
            "train with `per_entity` to forecast each entity's own."
        )
    return pd.Series(values, times, name=column)


def _holds_numbers(cells: pd.Series, options: ReadOptions) -> bool:
    given = cells.dropna()
    return to_numbers(given.iloc[:: len(given) // 1000 + 1], options).notna().mean() > 0.5


def _coded(cells: pd.Series, what: str) -> tuple[NDArray[np.int64], pd.Index]:
    codes, distinct = pd.factorize(cells, sort=True)
    if empty := int((codes < 0).sum()):
        raise InputError(
            f"Column {cells.name!r} of the {what} is empty in {empty:,} of {len(cells):,} rows. "
            "Fill them in, or remove those rows."
        )
    return codes, distinct


def _first_conflict(stored: NDArray, given: NDArray) -> int | None:
    """The first row whose value a later row with the same key has replaced."""
    differs = (stored != given) & ~(np.isnan(stored) & np.isnan(given))
    return int(differs.argmax()) if differs.any() else None
