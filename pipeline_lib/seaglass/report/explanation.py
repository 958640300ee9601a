"""The explanation report: the cohort, the circle plot, and a sheet for chosen subjects."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from seaglass.attribution.games.catalog import GAMES, Game, game_named
from seaglass.errors import InputError
from seaglass.report import figures, selection, wording
from seaglass.report.page import Target, render
from seaglass.report.sheet import Sheet, sheets
from seaglass.report.summary import Summary, summarise
from seaglass.report.tables import MERGED, Parts, each_part, final_rows, lengths, meter_range

TABLE_ROWS, DEPENDENCE_PLOTS = 200, 6


def write_report(
    target: Target,
    attributions: Parts,
    steps: pd.DataFrame,
    *,
    players: str | None = None,
    drivers: Parts | None = None,
    reference: str = "",
    label: str = "",
    unit: str = "",
    notes: Sequence[str] = (),
    title: str = "Explanation report",
    seed: int = 0,
    command: str = "",
    about: Mapping[str, str] | None = None,
    chosen: bool = False,
    forecast: bool = False,
) -> Summary:
    """Write the report to a path or a binary file, and return the summary behind its figures.

    `attributions` is one frame, or parts that each hold whole subjects; they are read once.
    `players` names the game that was played. Without it, the tables' empty columns tell.
    `drivers` holds the attributions of the features game for `choose_subjects(steps)`.
    `reference` ends the sentence "An absent feature takes …".
    `label` is the column predicted, and `unit` is "probability", "log-odds" or nothing.
    """
    final = final_rows(steps)
    drivers = None if drivers is None else pd.concat(each_part(drivers))
    chosen = selection.choose_subjects(steps)
    held: dict[tuple[Any, str], Sheet] = {}
    longest_sheet = max(selection.ROWS_OF_ONE_SHEET // final["output"].nunique(), 1)
    sheet_steps = steps[steps["subject"].isin(chosen)]

    def parts() -> Iterator[pd.DataFrame]:
        for part in each_part(attributions):
            wanted = part[part["subject"].isin(chosen)]
            for key, sheet in sheets(wanted, sheet_steps, drivers, longest_sheet):
                if held.setdefault(key, sheet) is not sheet:
                    raise InputError("A subject is split between parts. Join those parts first.")
            yield part

    summary = summarise(parts(), seed)
    listed = steps[steps["subject"].isin([*selection.choose_circles(steps), *chosen])]
    subjects = pd.Index(listed["subject"].unique()).sort_values()
    game = game_named(players) if players else _game_of_tables(summary, steps)
    render(
        target,
        "explanation.html",
        title=title,
        game=game,
        reference=reference,
        unit=unit,
        notes=notes,
        findings=summary.findings(final),
        has_importance=steps["importance"].notna().any(),
        merged=MERGED in summary.totals["player"].array,
        counts={
            "subjects": final["subject"].nunique(),
            "steps": lengths(steps).sum(),
            "players": len(summary.ranking()),
            "listed": len(subjects),
            "sheets": len(chosen),
        },
        cohorts=(_cohort(summary, steps, output) for output in summary.outputs),
        data={
            "game": {"name": game.name, "stepwise": game.stepwise, "hasFeature": game.has_feature},
            "subjects": subjects.astype(str).tolist(),
            "outputs": [
                _view(output, unit, subjects, listed, held)
                | {"predicted": wording.predicted(output, label, unit)}
                for output in summary.outputs
            ],
        },
    )
    return summary


def _game_of_tables(summary: Summary, steps: pd.DataFrame) -> Game:
    shown = summary.has_steps, summary.has_features, steps["history"].notna().any()
    # If every step was merged, a game of steps shows none.
    return max(
        GAMES.values(),
        key=lambda game: (
            game.has_feature == shown[1],
            game.has_step == shown[0],
            game.stepwise == shown[2],
        ),
    )


def _cohort(summary: Summary, steps: pd.DataFrame, output: str) -> dict[str, Any]:
    """The figures of one output."""
    ranking = summary.ranking(output)
    leading = ranking["player"].head(max(DEPENDENCE_PLOTS // len(summary.outputs), 2))
    over_time = None
    if summary.has_steps:
        over_time = figures.importance_over_time(summary, output)
    elif steps["importance"].notna().any():
        over_time = figures.instance_importance_over_time(steps, output)
    return {
        "ranking": ranking.head(TABLE_ROWS),
        "bars": figures.importance_bars(summary, output),
        "beeswarm": figures.beeswarm(summary, output),
        "over_time": over_time,
        "dependence": {
            feature: figures.dependence(summary, output, feature)
            for feature in leading
            if figures.has_values(summary.points(feature, output))
        },
    }


def _view(
    output: str,
    unit: str,
    subjects: pd.Index,
    steps: pd.DataFrame,
    held: dict[tuple[Any, str], Sheet],
) -> dict[str, Any]:
    """What the page's scripts draw for one output. Subjects go by their place in `subjects`."""
    steps = steps[steps["output"] == output]
    final = final_rows(steps).set_index("subject")["prediction"].reindex(subjects)
    levels = steps[["prediction", "base"]]
    spread = levels.max(axis=None) - levels.min(axis=None)
    decimals = max(3 - math.ceil(math.log10(spread or final.abs().max() or 1)), 0)
    return {
        "name": output,
        "meter": meter_range(final, unit),
        "decimals": decimals,
        "final": final.astype("float64").round(decimals + 3).tolist(),
        "importance": _importance_in_percent(steps, subjects),
        "sheets": {
            subjects.get_loc(subject): sheet._asdict()
            for (subject, name), sheet in held.items()
            if name == output
        },
    }


def _importance_in_percent(steps: pd.DataFrame, subjects: pd.Index) -> list[list[int | None]]:
    """A list for each subject, with an entry for each of its steps."""
    starts = np.append(0, lengths(steps).reindex(subjects).cumsum())
    percent = np.full(starts[-1], None)
    places = starts[subjects.get_indexer(steps["subject"])] + steps["step"].to_numpy("int64")
    percent[places] = (
        (steps["importance"] * 100).round().astype("Int64").to_numpy(object, na_value=None)
    )
    return [row.tolist() for row in np.split(percent, starts[1:-1])]
