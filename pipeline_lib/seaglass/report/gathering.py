"""What the explanation report needs of the tables, gathered from each partition of subjects."""

import collections
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from seaglass.attribution.games.catalog import CELLS, FEATURES, Game
from seaglass.data.partitions import Partitioned
from seaglass.report import selection
from seaglass.report.clock import Clock
from seaglass.report.sheet import Sheet, sheets
from seaglass.report.subjects import Subjects, with_leading_measurements
from seaglass.report.summary import Summary, batches, require_rows, summary_if_any, total
from seaglass.report.tables import Parts


@dataclass(frozen=True)
class Explained:
    """The tables of some subjects. The two large ones are opened once at most."""

    steps: pd.DataFrame
    attributions: Callable[[pd.Index | None], Parts]
    """It may leave out the rows of all but the subjects that it is given."""
    drivers: Callable[[], Parts] | None

    @classmethod
    def of(cls, attributions: Parts, steps: pd.DataFrame, drivers: Parts | None) -> "Explained":
        """From tables that are at hand."""
        return cls(steps, lambda _: attributions, None if drivers is None else lambda: drivers)


@dataclass(frozen=True)
class Gathered:
    """All that the page shows."""

    steps: pd.DataFrame
    """A few rows of every subject: see `outline`."""
    listed_steps: pd.DataFrame
    subjects: Subjects
    summary: Summary
    ranked: Game
    """The game that the summary is of."""
    forces: dict[int, Sheet]


def outline(steps: pd.DataFrame) -> pd.DataFrame:
    """Rows that say of all subjects what the whole table does: their ends, and its extremes."""
    steps = steps.reset_index(drop=True)
    keys, ordered = ["subject", "output"], steps.sort_values("step", kind="stable")
    ends = [ordered, ordered[ordered["base"].notna()]]
    rows = [each.drop_duplicates(keys, keep="last").index for each in ends]
    for level in ("prediction", "base", "importance"):
        by_output = steps[level].dropna().groupby(steps["output"])
        rows += [pd.Index(by_output.idxmin()), pd.Index(by_output.idxmax())]
    rows += [steps.drop_duplicates("output").index, Clock.telling_rows(steps)]
    return steps.loc[rows[0].append(rows[1:]).unique().sort_values()]


def gather(tables: Partitioned[Explained], game: Game, time: str, seed: int) -> Gathered:
    """`time` names the time column, and `seed` chooses the points of the cohort's plots."""
    steps = pd.concat(tables.map(lambda each: outline(each.steps)), ignore_index=True)
    ids = pd.Index(selection.choose_circles(steps)).sort_values()
    listing = Subjects(ids, pd.Index(steps["output"].unique()), Clock.of(steps, time))
    count = steps.loc[steps["base"].notna(), "subject"].nunique()

    def of_sequence_game(each: Explained) -> tuple[Summary | None, Subjects, pd.DataFrame]:
        subjects, found = replace(listing, parts={}), None
        if not game.stepwise:
            rows = each.attributions(None)
            if game is FEATURES and each.drivers:
                rows = with_leading_measurements(rows, each.drivers())
            found = summary_if_any(subjects.gather(rows), seed, game.name)
        elif each.drivers:
            found = summary_if_any(subjects.gather(each.drivers()), seed, CELLS.name)
        return found, subjects, each.steps[each.steps["subject"].isin(ids)]

    found, kept, listed = zip(*tables.map(of_sequence_game), strict=True)
    summary, ranked = total(found), CELLS if game.stepwise else game
    forces: dict[int, Sheet] = {}
    if game.stepwise:
        chosen = ids.intersection(pd.Index(selection.choose_subjects(steps)))
        by_step = summary is None or summary.subjects < count
        results = tables.map(lambda each: _of_step_game(each, listing, chosen, by_step, game, seed))
        forces = {number: sheet for _, some in results for number, sheet in some.items()}
        if by_step:
            summary, ranked = total(each for each, _ in results), game
    summary = require_rows(summary)
    if not game.stepwise:
        summary = replace(summary, subjects=count)  # a change may leave a subject without players
    subjects = functools.reduce(operator.add, kept)
    return Gathered(steps, pd.concat(listed, ignore_index=True), subjects, summary, ranked, forces)


def _of_step_game(
    tables: Explained, listing: Subjects, chosen: pd.Index, summed: bool, game: Game, seed: int
) -> tuple[Summary | None, dict[int, Sheet]]:
    """The force plots of the `chosen` subjects, and a summary if it is to be `summed`."""
    longest = max(selection.ROWS_OF_ONE_SHEET // len(listing.outputs), 1)
    steps, forces = tables.steps[tables.steps["subject"].isin(chosen)], {}

    def passing() -> Iterator[pd.DataFrame]:
        for part in batches(tables.attributions(None if summed else chosen)):
            wanted = part[part["subject"].isin(chosen)]
            for (subject, output), sheet in sheets(wanted, steps, longest, listing.clock):
                forces[listing.sheet(subject, output)] = sheet
            yield part

    if summed:
        return summary_if_any(passing(), seed, game.name), forces
    collections.deque(passing(), maxlen=0)
    return None, forces
