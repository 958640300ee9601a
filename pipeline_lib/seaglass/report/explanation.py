"""The explanation report: the cohort, the circle plot, and a sheet for each subject."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from seaglass.attribution.games.catalog import GAMES, Game, game_named
from seaglass.data.partitions import InMemory
from seaglass.report import cohort, selection, wording
from seaglass.report.gathering import Explained, Gathered, gather
from seaglass.report.packing import packed_json, packed_table
from seaglass.report.page import Target, render
from seaglass.report.summary import Summary
from seaglass.report.tables import Parts, each_part, final_rows, is_change, lengths, meter_range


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
    time: str = "",
    notes: Sequence[str] = (),
    title: str = "Explanation report",
    seed: int = 0,
    command: str = "",
    call: str = "",
    about: Mapping[str, str] | None = None,
    chosen: bool = False,
    forecast: bool = False,
) -> Summary:
    """Write the report to a path or a binary file, and return the summary behind its figures.

    Args:
        target: The path or file.
        attributions: One frame, or parts that each hold whole subjects. They are read once.
        steps: The steps table. A subject's sheet is about its last explained row.
        players: The game that was played. Without it, the tables' empty columns tell.
        drivers: The cells game for that row, in the form of `attributions`. The step game's
            sheets open with it, and its summary comes from it if it holds every subject.
            The features game takes from it the measurement to show beside each effect.
        reference: Ends the sentence "An absent feature takes …".
        label: The column predicted.
        unit: "probability", "log-odds" or nothing.
        time: The name of the time column, so that a time of 3 can read "hour 3".
        notes: Sentences for the summary and for every sheet.
        title: The page's heading.
        seed: Chooses the points of the cohort's plots.
        command: The run's command line, to which the page adds a subject's id.
        call: In place of `command`, the Python call that made the tables.
        about: Facts to print on every sheet, such as the model, the data and the date.
        chosen: Whether the user chose the explained time, so that it is not called final.
        forecast: Whether each subject is the window behind one forecast.
    """
    if players is None:
        game, attributions = _game_of_tables(attributions, steps)
    else:
        game = game_named(players)
    return write_gathered(
        target,
        gather(InMemory(Explained.of(attributions, steps, drivers)), game, time, seed),
        game,
        has_drivers=drivers is not None,
        reference=reference,
        label=label,
        unit=unit,
        notes=notes,
        title=title,
        command=command,
        call=call,
        about=about,
        chosen=chosen,
        forecast=forecast,
    )


def write_gathered(
    target: Target,
    gathered: Gathered,
    game: Game,
    *,
    has_drivers: bool,
    reference: str,
    label: str,
    unit: str,
    notes: Sequence[str],
    title: str = "Explanation report",
    command: str = "",
    call: str = "",
    about: Mapping[str, str] | None,
    chosen: bool,
    forecast: bool,
) -> Summary:
    """`write_report`, once the tables have been read."""
    steps, subjects, summary = gathered.steps, gathered.subjects, gathered.summary
    final, ids, outputs = final_rows(steps), subjects.ids, subjects.outputs
    count, tables = final["subject"].nunique(), subjects.tables(gathered.listed_steps)
    chosen = chosen or bool((final["step"] + 1 < final["subject"].map(lengths(steps))).any())
    what = "forecast" if forecast else "prediction" if chosen else "final prediction"
    moments = set(subjects.clock.texts(final["time"]))
    if chosen:
        what += f" at {moments.pop()}" if len(moments) == 1 else " at the chosen time"
    names = wording.distinct(list(ids.astype(str)), 24)
    render(
        target,
        "explanation.html",
        title=title,
        ranked=gathered.ranked,
        reference=reference,
        what=what,
        notes=notes,
        about=about or {},
        noun="forecast" if forecast else "subject",
        change=is_change(final),
        has_importance=steps["importance"].notna().any(),
        counts={"subjects": count, "listed": len(ids), "outputs": len(outputs)},
        bounds=selection,
        data={
            "run": {
                "game": game.name,
                "stepwise": game.stepwise,
                "command": command,
                "call": call,
                "chosen": chosen,
                "forecast": forecast,
                "complete": len(ids) == count,
                "hasLeading": has_drivers,
            },
            "subjects": packed_json({"ids": list(ids.astype(str)), "short": names}),
            "outputs": (
                [
                    _view(output, unit, steps)
                    | cohort.plots(summary, output)
                    | {
                        "predicted": wording.predicted(output, label, unit, forecast),
                        "findings": cohort.findings(summary, final, output, what, forecast),
                    }
                    for output in outputs
                ]
            ),
            "tables": {name: packed_table(rows) for name, rows in tables.items()},
            "forces": {
                number: packed_json(sheet._asdict()) for number, sheet in gathered.forces.items()
            },
        },
    )
    return summary


def _game_of_tables(attributions: Parts, steps: pd.DataFrame) -> tuple[Game, Parts]:
    """The game that the first part shows, and all the parts."""
    parts = iter(each_part(attributions))
    first = next(parts, pd.DataFrame(columns=["subject", "step", "feature"]))
    has_step = first["step"].notna().any()
    has_feature = not first["feature"].hasnans or first["feature"][first["step"].notna()].count()
    stepwise = steps["history"].notna().any()
    # If every step was merged, a game of steps shows none.
    game = max(
        GAMES.values(),
        key=lambda game: (
            game.has_feature == bool(has_feature),
            game.has_step == has_step,
            game.stepwise == stepwise,
        ),
    )
    return game, itertools.chain([first], parts)


def _view(output: str, unit: str, steps: pd.DataFrame) -> dict[str, Any]:
    """How one output's predictions are written and metered."""
    steps = steps[steps["output"] == output]
    final = final_rows(steps)["prediction"]
    levels = steps[["prediction", "base"]]
    spread = levels.max(axis=None) - levels.min(axis=None)
    decimals = max(3 - math.ceil(math.log10(spread or final.abs().max() or 1)), 0)
    return {"name": output, "meter": meter_range(final, unit), "decimals": decimals}
