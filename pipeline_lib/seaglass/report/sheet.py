"""One subject's force plots, laid out once for both the page and matplotlib to draw."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seaglass import limits
from seaglass.data.results import CARRIED, NEVER, STATUSES
from seaglass.report.clock import Clock, age
from seaglass.report.tables import MERGED, player_names, raw_texts, step_numbers, times_at
from seaglass.report.timeline import HISTORY, Timeline, lay_out_timeline
from seaglass.report.wording import rounded

DRIVERS, PUSHES = 10, 7  # the players named in each plot; the rest are summed


class Push(NamedTuple):
    """An arrow of a force plot, from `origin` to `origin + shap`."""

    label: str
    role: str  # "raises", "lowers" or "history"
    origin: float
    shap: float
    error: float | None = None
    value: str = ""
    status: str = ""


class Force(NamedTuple):
    """Pushes that add up to `end - start`."""

    start: float
    end: float
    pushes: list[Push]


class Sheet(NamedTuple):
    """Lists have an entry for each of `steps`. A part is None where the game cannot give it."""

    steps: list[int]
    times: list[str]
    importance: list[float | None]
    final: int  # the position of the last explained step
    drivers: Force | None
    timeline: Timeline | None
    forces: list[Force | None]
    merged: float | None  # the effect of the steps before these, if they were one player


def sheets(
    attributions: pd.DataFrame,
    steps: pd.DataFrame,
    longest: int = limits.STEPS,
    clock: Clock | None = None,
) -> Iterator[tuple[tuple[Any, str], Sheet]]:
    """A sheet for each subject and output of `attributions`, of at most `longest` steps."""
    if attributions.empty:
        return
    clock = clock or Clock.of(steps)
    # A model with one output a sequence has players at steps for which it has no prediction.
    keys = ["subject", "output", "step"]
    played = attributions[[*keys, "time"]].dropna(subset="step").drop_duplicates(keys)
    steps = steps[steps["subject"].isin(attributions["subject"].unique())]
    steps = pd.concat([steps, played]).drop_duplicates(keys)
    levels = ["prediction", "base", "history", "importance"]
    paths = dict(_split(steps, _records(steps, levels, time=clock.texts(steps["time"]))))
    for key, players in _split(attributions, _players(attributions, steps, clock)):
        yield key, _sheet(players, paths[key], longest)


def _sheet(players: np.ndarray, path: np.ndarray, longest: int) -> Sheet:
    explained = int(np.flatnonzero(np.isfinite(path["base"]))[-1])
    first = max(explained + 1 - longest, 0)
    merged = players["shap"][(players["name"] == MERGED) & ~players["is_feature"]]
    if len(merged):  # those steps have no values to draw
        kept = players["step"][players["step"] >= 0].min(initial=path["step"][explained])
        first = max(first, int(np.searchsorted(path["step"], kept)))
    path, final = path[first : explained + 1], explained - first
    stepwise = bool(np.isfinite(path["history"]).any())
    has_history = stepwise and path["step"][final] > 0
    drivers = None if has_history else _force(players, path["base"][final], DRIVERS, timed=True)

    timed = players[
        slice(*np.searchsorted(players["step"], [path["step"][0], path["step"][-1] + 1]))
    ]
    at_steps = np.split(timed, np.searchsorted(timed["step"], path["step"][1:]))
    forces = [
        _force(here, row["base"] if stepwise else 0.0, PUSHES, history=row["history"])
        if here["is_feature"].any()
        else None
        for here, row in zip(at_steps, path, strict=True)
    ]
    return Sheet(
        path["step"].tolist(),
        path["time"].tolist(),
        [rounded(value, 4) if math.isfinite(value) else None for value in path["importance"]],
        final,
        drivers,
        lay_out_timeline(timed, path, stepwise),
        forces,
        rounded(merged.sum()) if len(merged) else None,
    )


def _force(
    players: np.ndarray,
    start: float,
    named: int,
    history: float = math.nan,
    timed: bool = False,
) -> Force:
    """The largest players, the rest as one, then history. Arrows meet at the end, largest first."""
    order = np.argsort(-np.abs(players["shap"]), kind="stable")
    shown = len(order) if len(order) == named + 1 else named
    parts: list[tuple[Any, ...]] = []
    for _, shap, error, name, time, text, status, is_feature in players[order[:shown]].tolist():
        label = (f"{name}, {time}" if is_feature else time) if timed and time else name
        error = None if math.isnan(error) else rounded(error, 3)
        parts.append((label, _role(shap), shap, error, text, status))
    if len(order) > shown:
        rest = players["shap"][order[shown:]].sum()
        parts.append((f"{len(order) - shown:,} others", _role(rest), rest))
    if math.isfinite(history):
        parts.append((HISTORY, HISTORY, history))

    end = start + sum(part[2] for part in parts)
    reach = {True: end, False: end}
    pushes = []
    for label, role, shap, *details in parts:
        reach[shap > 0] -= shap
        pushes.append(Push(label, role, rounded(reach[shap > 0]), rounded(shap, 5), *details))
    return Force(rounded(start), rounded(end), pushes)


def _role(shap: float) -> str:
    return "raises" if shap > 0 else "lowers"


# Thousands of small slices are far cheaper to take from record arrays than from frames.


def _players(attributions: pd.DataFrame, steps: pd.DataFrame, clock: Clock) -> np.ndarray:
    return _records(
        attributions,
        ["shap", "standard_error"],
        name=_texts(player_names(attributions)),
        time=clock.texts(attributions["time"]),
        text=raw_texts(attributions),
        status=_statuses(attributions, steps, clock),
        is_feature=attributions["feature"].notna().to_numpy(),
    )


def _statuses(attributions: pd.DataFrame, steps: pd.DataFrame, clock: Clock) -> np.ndarray:
    """A carried value says when it was measured."""
    rows = attributions.reset_index(drop=True)
    taken = times_at(rows, "first_step", steps)
    taken = taken[(rows["status"] == STATUSES[CARRIED]) & taken.notna() & rows["time"].notna()]
    statuses = _texts(attributions["status"].replace(STATUSES[NEVER], "not yet measured"))
    statuses[taken.index] = "carried from " + clock.texts(taken)
    if len(taken) and taken.dtype.kind in "mM":
        codes, spans = pd.factorize(rows["time"][taken.index] - taken)
        statuses[taken.index] += np.array([f", {age(span)}" for span in spans], dtype=object)[codes]
    return statuses


def _records(table: pd.DataFrame, numbers: list[str], **others: np.ndarray) -> np.ndarray:
    columns = {
        "step": step_numbers(table),
        **{name: table[name].to_numpy("float64", na_value=np.nan) for name in numbers},
        **others,
    }
    fields = [(name, column.dtype) for name, column in columns.items()]
    return np.asarray(np.rec.fromarrays(columns.values(), dtype=fields))


def _texts(column: pd.Series) -> np.ndarray:
    """Strings that share their memory, with "" for a missing one."""
    codes, names = pd.factorize(column)
    return np.array([*names.astype("str"), ""], dtype=object)[codes]


def _split(table: pd.DataFrame, records: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The records of each subject and output, in step order."""
    for key, rows in table.groupby(["subject", "output"], sort=False).indices.items():
        yield key, records[rows[np.argsort(records["step"][rows], kind="stable")]]
