"""Which subjects a report holds, when it cannot hold them all."""

from typing import Any

import numpy as np
import pandas as pd

from seaglass.report.tables import final_rows, lengths

# A row is one step of one output.
SHEETS, SHEET_ROWS, ROWS_OF_ONE_SHEET = 100, 20_000, 10_000
CIRCLE_SUBJECTS, CIRCLE_ROWS = 20_000, 1_000_000  # several outputs share both
PLAYERS, LEAST_PLAYERS = 300_000, 12  # kept apart on the whole page, and on one sheet


def choose_subjects(steps: pd.DataFrame) -> list[Any]:
    """The subjects that get the step game's force plots: the highest, the lowest and a spread."""
    rows = _rows_by_interest(steps).clip(upper=ROWS_OF_ONE_SHEET)
    return _first(rows, SHEETS, SHEET_ROWS)


def choose_circles(steps: pd.DataFrame) -> list[Any]:
    """The subjects that get circles and a sheet, chosen in the same way within wider bounds."""
    most = max(CIRCLE_SUBJECTS // steps["output"].nunique(), 1)
    return _first(_rows_by_interest(steps), most, CIRCLE_ROWS)


def players_of_a_sheet(sheets: int) -> int:
    """How many players each of so many sheets keeps apart. Smaller ones are only summed."""
    return max(PLAYERS // sheets, LEAST_PLAYERS)


def _first(rows: pd.Series, most_subjects: int, most_rows: int) -> list[Any]:
    fitting = int((rows.cumsum() <= most_rows).sum())
    return rows.index[: np.clip(fitting, 1, most_subjects)].tolist()


def _rows_by_interest(steps: pd.DataFrame) -> pd.Series:
    """Each subject's count of rows, in an order of which any start is a fair choice.

    Three queues take turns: the highest for each output, the lowest, and, twice as often, a
    spread. With several outputs, the last two go by a subject's highest output.
    """
    final = final_rows(steps).pivot(index="subject", columns="output", values="prediction")
    rank = final.max(axis="columns").rank(method="first", na_option="bottom").astype("int64") - 1
    turns = [
        (final.rank(method="first", ascending=False).min(axis="columns") - 1) * final.shape[1],
        rank + 0.1,
        _reversed_bits(rank).rank() / 2,
    ]
    order = (
        pd.concat(turns, axis="columns", sort=False)
        .min(axis="columns")
        .sort_values(kind="stable")
        .index
    )
    return lengths(steps).reindex(order) * final.shape[1]


def _reversed_bits(rank: pd.Series) -> pd.Series:
    """Sorting by this visits ranks coarsely, then ever more finely (van der Corput's sequence)."""
    bits = rank.to_numpy()[:, None] >> np.arange(len(rank).bit_length()) & 1
    return pd.Series(bits @ 0.5 ** np.arange(bits.shape[1]), rank.index)
