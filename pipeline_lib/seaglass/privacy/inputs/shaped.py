"""Shaping private records. Cells are converted first, so that no dtype and no misfit has a say."""

from functools import partial

import numpy as np
import pandas as pd

from seaglass.data.schema import Schema
from seaglass.data.shaping import Shaping
from seaglass.io.levels import to_levels
from seaglass.io.text import text_of, values_in
from seaglass.io.times import dates_in_numbers, to_seconds
from seaglass.privacy.inputs.cells import LARGEST, Column, fitting, levels_of, values_of
from seaglass.privacy.inputs.frames import by_type
from seaglass.settings import ReadOptions

NUMBER, LEVEL, UNREADABLE = "#number", "#level", "#unreadable"


def moments(shaping: Shaping) -> list[str]:
    """The columns, beside that of each record's time, that say when an outcome came."""
    return [name for name in shaping.outcome_times if name != shaping.time]


def plain_columns(schema: Schema) -> list[Column]:
    """The label and the features that are recorded as columns, in either table."""
    made: list[str | None] = []
    if shaping := schema.shaping:
        made = [shaping.age, shaping.horizon and shaping.label]
        made += [variable.name for variable in shaping.variables]
    columns: list[Column] = [schema.label, *schema.features]
    return [column for column in columns if column.name not in made]


def converted(cells: pd.DataFrame, schema: Schema, options: ReadOptions) -> pd.DataFrame:
    """What `cells` of either table hold, beside whose and when they are."""
    found = values_of(cells, plain_columns(schema), options)
    if not (shaping := schema.shaping):
        return found
    found[UNREADABLE] = False
    for name in filter(cells.__contains__, moments(shaping)):
        found[name] = by_type(cells[name], partial(_moment, dated=shaping.dated, options=options))
        found[UNREADABLE] |= by_type(cells[name], _filled).notna() & found[name].isna()
    if shaping.variable and shaping.variable in cells:
        found[shaping.variable] = names = by_type(cells[shaping.variable], to_levels)
        found[NUMBER], found[LEVEL] = _event_values(cells, names, schema, shaping, options)
    return found


def long_table(
    records: pd.DataFrame, facts: pd.DataFrame | None, schema: Schema, options: ReadOptions
) -> pd.DataFrame:
    """The schema's columns, from tables that are `converted` and whose subjects are numbered.

    A subject whose outcome has an unreadable time is left out, or it would seem to have none.
    """
    assert schema.shaping
    for table in (records, facts):
        if table is not None:
            unknown = table[schema.subject][table[UNREADABLE]]
            records = records[~records[schema.subject].isin(unknown)]
    columns = _by_name(schema)
    levelled = [name for name, column in columns.items() if levels_of(column)]
    variables = [
        each.model_copy(update={"holds": "text" if each.name in levelled else "value"})
        if each.holds != "nothing"
        else each
        for each in schema.shaping.variables
    ]
    roles = {"subject": schema.subject, "time": schema.time, "unit": None}
    shaping = schema.shaping.model_copy(
        update=roles | {"value": NUMBER, "text": LEVEL, "variables": variables}
    )
    records = records.reset_index(drop=True)
    long = shaping.apply(records, facts, options, labelled=True, silent=True)
    return long[[schema.subject, schema.time]].join(values_of(long, columns.values(), options))


def _by_name(schema: Schema) -> dict[str, Column]:
    columns: list[Column] = [*schema.features, schema.label]
    return {column.name: column for column in columns}


def _event_values(
    cells: pd.DataFrame, names: pd.Series, schema: Schema, shaping: Shaping, options: ReadOptions
) -> tuple[pd.Series, pd.Series]:
    """Each event's number or level, as its variable takes the one or the other."""
    numbers, levels = np.full(len(cells), np.nan), np.full(len(cells), None)
    columns, places = _by_name(schema), names.groupby(names).indices
    for each in shaping.variables:
        source = {"value": shaping.value, "text": shaping.text}.get(each.holds)
        if source and each.name in columns and each.name in places:
            column, own = columns[each.name], places[each.name]
            values = fitting(cells[source].take(own).reset_index(drop=True), column, options)
            (levels if levels_of(column) else numbers)[own] = values
    return pd.Series(numbers, cells.index), pd.Series(levels, cells.index, "str")


def _moment(typed: pd.Series, dated: bool, options: ReadOptions) -> pd.Series:
    seconds = to_seconds(typed, options)
    if dated:
        seconds = to_seconds(dates_in_numbers(seconds), options).fillna(seconds)
    return seconds.where(seconds.abs() < LARGEST)


def _filled(typed: pd.Series) -> pd.Series:
    """1 for a cell that is neither empty nor a word for that."""
    if isinstance(typed.dtype, pd.StringDtype):
        typed = values_in(text_of(typed)).to_pandas().set_axis(typed.index)
    return pd.Series(1.0, typed.index).where(typed.notna())
