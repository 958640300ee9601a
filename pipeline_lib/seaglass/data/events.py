"""An events table, with a row for each (subject, time, variable, value), as columns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.settings import Settings

BIRTH, DEATH = "MEDS_BIRTH", "MEDS_DEATH"


class Variable(Settings):
    """A code of an events table, which becomes a column of that name."""

    name: str
    holds: Literal["value", "text", "nothing"] = "value"
    """The value column's cell, that of MEDS's text_value, or 1 because its events have neither."""
    static: bool = False
    """Whether its events have no time. They then hold for all their subject's rows."""


def events_growth(cells_a_row: int) -> float:
    """About how many cells of a long table that is so wide come of one cell of its events."""
    return max(cells_a_row / 16, 1)  # four cells an event, and four events a row


def variables_of(events: pd.DataFrame) -> list[Variable]:
    """All of them, those of the most subjects first.

    `events` has the columns `owner`, `time`, `variable`, `value` and `text`.
    """
    facts = events.groupby("variable", observed=True).agg(
        subjects=("owner", "nunique"),
        events=("owner", "size"),
        timed=("time", "count"),
        value=("value", "count"),
        text=("text", "count"),
    )
    facts = facts.set_axis(facts.index.astype("str")).sort_index()
    facts = facts.sort_values(["subjects", "events"], ascending=False, kind="stable")
    holds = np.select([facts.text > facts.value, facts.value > 0], ["text", "value"], "nothing")
    static = 2 * facts.timed < facts.events
    return [
        Variable(name=name, holds=kind, static=fact)
        for name, kind, fact in zip(facts.index, holds.tolist(), static, strict=True)
    ]


def as_columns(
    events: pd.DataFrame, rows: NDArray, owners: NDArray, variables: Sequence[Variable]
) -> dict[str, pd.Series]:
    """Each variable's last value in each row.

    `events` are in order of time, `rows` is the row of each or -1, and `owners` is each row's
    subject. An event with no time could be from any time, so it counts only for a static variable.
    """
    places = events.groupby("variable", observed=True).indices
    subjects, undated = events["owner"].to_numpy(), events["time"].isna().to_numpy()
    sources = {"value": events["value"], "text": events["text"]}
    sources["nothing"] = pd.Series(np.ones(len(events)))
    filled = {name: cells.notna().to_numpy() for name, cells in sources.items()}
    columns = {}
    for variable in variables:
        own = places.get(variable.name, np.zeros(0, int))
        own = own[filled[variable.holds][own]]
        if variable.static:
            own = own[undated[own]]
            last = last_in(subjects[own], own, subjects.max(initial=0) + 1)[owners]
        else:
            last = last_in(rows[own], own, len(owners))
        cells = take(sources[variable.holds], last)
        is_flag = variable.static and variable.holds == "nothing"
        columns[variable.name] = cells.fillna(0) if is_flag else cells
    return columns


def last_in(groups: NDArray, places: NDArray, count: int) -> NDArray[np.int64]:
    """The greatest place in each of `count` groups, or -1. Group -1 is none of them."""
    last = np.full(count + 1, -1)
    np.maximum.at(last, groups, places)
    return last[:-1]


def take(cells: pd.Series, places: NDArray) -> pd.Series:
    """The cells at these places, and an empty one at -1."""
    if cells.dtype == bool:  # or a gap would make Python objects of them
        cells = cells.astype("boolean")
    return pd.Series(cells.array.take(places, allow_fill=True), name=cells.name)
