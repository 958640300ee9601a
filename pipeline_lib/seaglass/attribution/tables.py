"""An explanation as the long tables of a run's folder. Column types do not depend on the data."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from seaglass.attribution.games.layout import Listed
from seaglass.data.results import SPANS, STEP_COLUMNS, UNKNOWN, ResultTables, texts

if TYPE_CHECKING:
    from seaglass.attribution.explanation import Explanation


def attributions(e: "Explanation") -> pd.DataFrame:
    """A row for each player and output. A subject's static players follow its others."""
    table = _of_sequences(e)
    if not e.layout.stepless or e.since is not None:
        return table
    table = pd.concat([table, *_of_statics(e)], ignore_index=True)
    order = np.argsort(e.labels.ids.get_indexer(table["subject"]), kind="stable")
    return table.take(order).reset_index(drop=True)


def steps(e: "Explanation") -> pd.DataFrame:
    """A row for each output and each step that has a prediction or an importance.

    They end where the rows that the explained prediction reads do.
    """
    layout, shape = e.layout, (*e.labels.raw.shape[:2], len(e.outputs))
    explained = (layout.subject, layout.step)
    columns = {name: np.full(shape, np.nan) for name in STEP_COLUMNS}
    valid = np.arange(shape[1]) < layout.seen[layout.last_games, None]
    if e.every_step is not None:
        columns["prediction"][valid] = e.every_step.reshape(shape)[valid]
    since, time_passing = np.full(shape[:2], SPANS), np.full(shape, np.nan)
    if e.since is not None and e.time_passing is not None:
        since[explained], time_passing[explained] = e.since, e.time_passing.reshape(-1, shape[2])
        earlier = e.base - e.time_passing
        columns["prediction"][layout.subject, e.since] = earlier.reshape(-1, shape[2])
    for name in ["prediction", "base", *["history"] * e.game.stepwise]:
        columns[name][explained] = layout.by_game(getattr(e, name)).reshape(-1, shape[2])
    if e.importance is not None:
        columns |= {name: scores.reshape(shape) for name, scores in vars(e.importance).items()}
    rows = np.nonzero(valid if e.importance else ~np.isnan(columns["prediction"][..., 0]))
    table = _tables(e).steps(*rows, **{name: a[rows] for name, a in columns.items()})
    return table.assign(since_step=_steps(e, since[rows]), time_passing=time_passing[rows].ravel())


def _of_sequences(e: "Explanation") -> pd.DataFrame:
    players = e.layout.listed()
    # A feature that spans the steps shows its value at the explained one.
    step = players.step if e.game.has_step else e.layout.step[players.game]
    cell = e.layout.subject[players.game], step, players.group
    status = np.where(players.group == SPANS, UNKNOWN, e.labels.status[cell])
    return _rows(e, players, e.labels.features, e.labels.raw[cell], status)


def _of_statics(e: "Explanation") -> list[pd.DataFrame]:
    """They have no step, but in the step game that of the output which they explain."""
    layout, labels = e.layout, e.labels
    constant = layout.subject[:, None], layout.step[:, None], layout.constant
    raws = [labels.static_raw[layout.subject], labels.raw[constant]]
    statuses = [np.full(raws[0].shape, UNKNOWN), labels.status[constant]]
    facts = layout.measurements.constant[layout.subject[:, None], layout.constant]
    playing, parts = [np.ones(raws[0].shape, bool), facts], []
    for first, raw, status, plays in zip((0, layout.statics), raws, statuses, playing, strict=True):
        if plays.any():
            game, column = np.nonzero(plays)
            none = np.full(len(game), SPANS)
            step = layout.step[game] if e.game.stepwise else none
            players = Listed(game, first + column, step, first + column, none, none)
            parts.append(_rows(e, players, e.static_names, raw[plays], status[plays]))
    return parts


def _rows(
    e: "Explanation", players: Listed, names: list[str], raw: NDArray, status: NDArray
) -> pd.DataFrame:
    table = _tables(e).attributions(
        e.layout.subject[players.game],
        players.step,
        feature=texts(names, players.group),
        raw=raw,
        status=status,
        shap=e.estimate.values[players.game, players.player],
        errors=e.estimate.standard_errors[players.game, players.player],
    )
    return table.assign(
        first_step=_steps(e, players.first_step), last_step=_steps(e, players.last_step)
    )


def _steps(e: "Explanation", step: NDArray) -> ExtensionArray:
    """A column with each of these steps once for each output, null at SPANS."""
    step = step.astype(np.int64).repeat(len(e.outputs))
    return pd.arrays.IntegerArray(step, step == SPANS)


def _tables(e: "Explanation") -> ResultTables:
    count, length, _ = e.labels.raw.shape
    return ResultTables(e.labels.ids, e.labels.times, np.arange(count) * length, e.outputs)
