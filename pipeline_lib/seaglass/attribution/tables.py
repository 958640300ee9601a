"""An explanation as the long tables of a run's folder. Column types do not depend on the data."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seaglass.data.results import SPANS, STEP_COLUMNS, UNKNOWN, ResultTables, texts

if TYPE_CHECKING:
    from seaglass.attribution.explanation import Explanation


def attributions(e: "Explanation") -> pd.DataFrame:
    """A row for each player and output. A subject's static players follow its others."""
    table = _of_sequences(e)
    if not e.layout.statics:
        return table
    table = pd.concat([table, _of_statics(e)], ignore_index=True)
    order = np.argsort(e.labels.ids.get_indexer(table["subject"]), kind="stable")
    return table.take(order).reset_index(drop=True)


def steps(e: "Explanation") -> pd.DataFrame:
    """A row for each step that has a prediction or an importance, and each output."""
    shape = (*e.labels.raw.shape[:2], len(e.outputs))
    explained = (e.layout.subject, e.layout.step)
    columns = {name: np.full(shape, np.nan) for name in STEP_COLUMNS}
    valid = np.arange(shape[1]) < e.lengths[:, None]
    if e.every_step is not None:
        columns["prediction"][valid] = e.every_step.reshape(shape)[valid]
    for name in ["prediction", "base", *["history"] * e.game.stepwise]:
        columns[name][explained] = e.layout.by_game(getattr(e, name)).reshape(-1, shape[2])
    if e.importance is not None:
        columns |= {name: scores.reshape(shape) for name, scores in vars(e.importance).items()}
    rows = np.nonzero(valid if e.importance else ~np.isnan(columns["prediction"][..., 0]))
    return _tables(e).steps(*rows, **{name: a[rows] for name, a in columns.items()})


def _of_sequences(e: "Explanation") -> pd.DataFrame:
    subject, step, group = players = e.layout.players(e.lengths)
    # A feature that spans the steps shows its value at the explained one.
    cell = subject, step if e.game.has_step else e.layout.step[subject], group
    return _tables(e).attributions(
        subject,
        step,
        feature=texts(e.labels.features, group),
        raw=e.labels.raw[cell],
        status=np.where(group == SPANS, UNKNOWN, e.labels.status[cell]),
        shap=e.layout.at_players(e.values, *players),
        errors=e.layout.at_players(e.standard_errors, *players),
    )


def _of_statics(e: "Explanation") -> pd.DataFrame:
    """They have no step, but in the step game that of the output which they explain."""
    layout = e.layout
    game, player = np.divmod(np.arange(len(layout.subject) * layout.statics), layout.statics)
    subject = layout.subject[game]
    return _tables(e).attributions(
        subject,
        layout.step[game] if e.game.stepwise else np.full(len(game), SPANS),
        feature=texts(e.labels.static_names, player),
        raw=e.labels.static_raw[subject, player],
        status=np.full(len(game), UNKNOWN),
        shap=layout.by_game(e.static_values),
        errors=layout.by_game(e.static_standard_errors),
    )


def _tables(e: "Explanation") -> ResultTables:
    count, length, _ = e.labels.raw.shape
    return ResultTables(e.labels.ids, e.labels.times, np.arange(count) * length, e.outputs)
