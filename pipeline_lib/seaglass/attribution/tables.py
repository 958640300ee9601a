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
    """A row for each player and output."""
    subject, step, group = _players(e)
    axes = {"features": (subject, group), "steps": (subject, step)}
    place = tuple(np.maximum(i, 0) for i in axes.get(e.players, (subject, step, group)))
    shap, errors = (a[place].reshape(len(subject), -1) for a in (e.values, e.standard_errors))
    if e.players in ("steps", "cells"):  # `values` holds the merged player in equal shares
        old = step == SPANS
        shares = e.layout.merged[subject[old], None] * (e.layout.groups if len(place) == 3 else 1)
        shap[old], errors[old] = shap[old] * shares, errors[old] * shares

    # A feature that spans the steps shows its value at the explained one.
    shown = e.layout.step[subject] if e.players == "features" else step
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
    if e.players == "step-features":
        for name in names[:3]:
            columns[name][explained] = getattr(e, name).reshape(shape)[explained]
    else:
        for name in names[:2]:
            columns[name][explained] = getattr(e, name).reshape(shape[0], -1)
    if e.importance is not None:
        columns |= {name: scores.reshape(shape) for name, scores in vars(e.importance).items()}
    rows = np.nonzero(valid if e.importance else ~np.isnan(columns["prediction"][..., 0]))
    return pd.DataFrame(_keys(e, *rows) | {name: a[rows].ravel() for name, a in columns.items()})


def _players(e: "Explanation") -> tuple[NDArray, NDArray, NDArray]:
    """The subject, step and group of every player."""
    layout, (count, length, groups) = e.layout, e.labels.raw.shape
    # Position 0 along the steps and along the groups is for a player that spans them.
    exists = np.zeros((count, 1 + length, 1 + groups), bool)
    if e.players == "step-features":
        exists[layout.subject, 1 + layout.step, 1:] = True
    elif e.players == "features":
        exists[:, 0, 1:] = True
    else:
        step = np.arange(length)
        kept = (step >= layout.merged[:, None]) & (step < e.lengths[:, None])
        exists[:, 1:, slice(1, None) if e.players == "cells" else slice(1)] = kept[..., None]
        exists[:, 0, 0] = layout.merged > 0
    subject, step, group = np.nonzero(exists)
    return subject, step - 1, group - 1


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
