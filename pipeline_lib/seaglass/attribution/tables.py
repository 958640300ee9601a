"""An explanation as the long tables of a run's folder. Column types do not depend on the data."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from seaglass.data.results import SPANS, STATUSES, texts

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


def _of_statics(e: "Explanation") -> pd.DataFrame:
    """They have no step, but in the step game that of the output which they explain."""
    layout, outputs = e.layout, len(e.outputs)
    game, player = np.divmod(np.arange(len(layout.subject) * layout.statics), layout.statics)
    subject = layout.subject[game]
    step = layout.step[game] if e.game.stepwise else np.full(len(game), SPANS)
    raw = e.labels.static_raw[subject, player].repeat(outputs)
    value, level = _values_and_levels(raw, np.ones(len(raw), bool))
    return pd.DataFrame(
        {
            **_keys(e, subject, step),
            "feature": texts(e.labels.static_names, player.repeat(outputs)),
            "value": value,
            "level": level,
            "status": texts(STATUSES, np.full(len(raw), -1)),
            "shap": layout.by_game(e.static_values).ravel(),
            "standard_error": layout.by_game(e.static_standard_errors).ravel(),
        }
    )


def _of_sequences(e: "Explanation") -> pd.DataFrame:
    subject, step, group = players = e.layout.players(e.lengths)
    shap, errors = (e.layout.at_players(a, *players) for a in (e.values, e.standard_errors))

    # A feature that spans the steps shows its value at the explained one.
    shown = step if e.game.has_step else e.layout.step[subject]
    cell = np.where(
        group == SPANS,
        SPANS,
        np.ravel_multi_index((subject, shown, group), e.labels.raw.shape, mode="clip"),
    )
    cell = np.repeat(cell, len(e.outputs))
    value, level = _values_and_levels(e.labels.raw.ravel()[cell], cell != SPANS)
    return pd.DataFrame(
        {
            **_keys(e, subject, step),
            "feature": texts(e.labels.features, np.repeat(group, len(e.outputs))),
            "value": value,
            "level": level,
            "status": texts(STATUSES, np.where(cell == SPANS, -1, e.labels.status.ravel()[cell])),
            "shap": shap.ravel(),
            "standard_error": errors.ravel(),
        },
        copy=False,
    )


def steps(e: "Explanation") -> pd.DataFrame:
    """A row for each step that has a prediction or an importance, and each output."""
    shape = (*e.labels.raw.shape[:2], len(e.outputs))
    explained = (e.layout.subject, e.layout.step)
    names = ["prediction", "base", "history", "occlusion", "variation", "importance"]
    columns = {name: np.full(shape, np.nan) for name in names}
    valid = np.arange(shape[1]) < e.lengths[:, None]
    if e.every_step is not None:
        columns["prediction"][valid] = e.every_step.reshape(shape)[valid]
    for name in names[: 3 if e.game.stepwise else 2]:  # only a step game has history
        columns[name][explained] = e.layout.by_game(getattr(e, name)).reshape(-1, shape[2])
    if e.importance is not None:
        columns |= {name: scores.reshape(shape) for name, scores in vars(e.importance).items()}
    rows = np.nonzero(valid if e.importance else ~np.isnan(columns["prediction"][..., 0]))
    return pd.DataFrame(_keys(e, *rows) | {name: a[rows].ravel() for name, a in columns.items()})


def _keys(e: "Explanation", subject: NDArray, step: NDArray) -> dict[str, object]:
    output = np.tile(np.arange(len(e.outputs)), len(subject))
    subject, step = np.repeat(subject, len(e.outputs)), np.repeat(step, len(e.outputs))
    times = e.labels.times
    if times.dtype.kind in "iu":
        times = times.astype("Int64")  # so that a null does not turn them into floats
    row = np.where(step == SPANS, SPANS, subject * e.labels.raw.shape[1] + step)
    return {
        "subject": e.labels.ids.array.take(subject),
        "step": pd.arrays.IntegerArray(step, step == SPANS),
        "time": times.array.take(row, allow_fill=True),
        "output": texts(e.outputs, output),
    }


def _values_and_levels(raw: NDArray, known: NDArray) -> tuple[NDArray, ExtensionArray]:
    """Numbers and categories' names, in a column each."""
    if raw.dtype.kind in "biuf":
        return np.where(known, raw.astype(float), np.nan), texts([], np.full(len(raw), -1))
    codes, distinct = pd.factorize(raw)
    codes[~known] = -1
    is_number = [isinstance(item, int | float | np.number | np.bool_) for item in distinct]
    items = pd.Series(distinct, dtype=object)
    numbers = items.where(is_number).astype(float).array.take(codes, allow_fill=True)
    return np.asarray(numbers), texts(items.mask(is_number), codes)
