"""One subject's sheet, laid out once for both the page and matplotlib to draw."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seaglass import limits
from seaglass.report import wording
from seaglass.report.tables import player_names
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


def sheets(
    attributions: pd.DataFrame,
    steps: pd.DataFrame,
    drivers: pd.DataFrame | None = None,
    longest: int = limits.STEPS,
) -> Iterator[tuple[tuple[Any, str], Sheet]]:
    """A sheet for each subject and output of `attributions`, of at most `longest` steps."""
    if attributions.empty:
        return
    # A model with one output a sequence has players at steps for which it has no prediction.
    keys = ["subject", "output", "step"]
    played = attributions[[*keys, "time"]].dropna(subset="step").drop_duplicates(keys)
    steps = steps[steps["subject"].isin(attributions["subject"].unique())]
    steps = pd.concat([steps, played]).drop_duplicates(keys)
    levels = ["prediction", "base", "history", "importance"]
    paths = dict(_split(steps, _records(steps, levels, time=_times(steps))))
    overall = {} if drivers is None else dict(_split(drivers, _players(drivers)))
    for key, players in _split(attributions, _players(attributions)):
        yield key, _sheet(players, paths[key], overall.get(key), longest)


def _sheet(
    players: np.ndarray, path: np.ndarray, overall: np.ndarray | None, longest: int
) -> Sheet:
    explained = int(np.flatnonzero(np.isfinite(path["base"]))[-1])
    first = max(explained + 1 - longest, 0)
    path, final = path[first : first + longest], explained - first
    stepwise = bool(np.isfinite(path["history"]).any())
    if overall is None and not stepwise:
        overall = players
    drivers = None
    if overall is not None:
        end = path["prediction"][final]
        drivers = _force(overall, end - overall["shap"].sum(), DRIVERS, name_steps=True)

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
    )


def _force(
    players: np.ndarray,
    start: float,
    named: int,
    history: float = math.nan,
    name_steps: bool = False,
) -> Force:
    """The largest players, the rest as one, then history. Arrows meet at the end, largest first."""
    order = np.argsort(-np.abs(players["shap"]), kind="stable")
    shown = len(order) if len(order) == named + 1 else named
    parts: list[tuple[Any, ...]] = []
    for step, shap, error, value, name, level, status, is_feature in players[
        order[:shown]
    ].tolist():
        label = f"{name}, step {step}" if name_steps and is_feature and step >= 0 else name
        text = level or ("" if math.isnan(value) else wording.number(value, 6))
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


def _players(attributions: pd.DataFrame) -> np.ndarray:
    return _records(
        attributions,
        ["shap", "standard_error", "value"],
        name=_texts(player_names(attributions)),
        level=_texts(attributions["level"]),
        status=_texts(attributions["status"]),
        is_feature=attributions["feature"].notna().to_numpy(),
    )


def _records(table: pd.DataFrame, numbers: list[str], **others: np.ndarray) -> np.ndarray:
    columns = {
        "step": table["step"].astype("Int64").to_numpy("int64", na_value=-1),
        **{name: table[name].to_numpy("float64", na_value=np.nan) for name in numbers},
        **others,
    }
    fields = [(name, column.dtype) for name, column in columns.items()]
    return np.asarray(np.rec.fromarrays(columns.values(), dtype=fields))


def _texts(column: pd.Series) -> np.ndarray:
    """Strings that share their memory, with "" for a missing one."""
    codes, names = pd.factorize(column)
    return np.array([*names.astype("str"), ""], dtype=object)[codes]


def _times(steps: pd.DataFrame) -> np.ndarray:
    """Each row's time, unless it says no more than its step does."""
    times = steps["time"]
    if pd.api.types.is_numeric_dtype(times):
        if (times == steps["step"]).all():
            return np.full(len(steps), "", dtype=object)
        times = times.map(lambda time: f"{time:.15g}", na_action="ignore")
    return _texts(times)


def _split(table: pd.DataFrame, records: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The records of each subject and output, in step order."""
    for key, rows in table.groupby(["subject", "output"], sort=False).indices.items():
        yield key, records[rows[np.argsort(records["step"][rows], kind="stable")]]
