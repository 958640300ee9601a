"""Windows' predictions and attributions as the long tables of a run's folder."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.results import NEVER, SPANS, STATUSES, texts
from seaglass.tensor.forecasting.features import Features

# Whether a game's players have a step, and a feature. With one output a window, the step game's
# players are the window's cells.
GAMES = {
    "step-features": (True, True),
    "cells": (True, True),
    "features": (False, True),
    "steps": (True, False),
}


def predictions(
    times: pd.Index, window: int, output: str, windows: NDArray, values: NDArray
) -> pd.DataFrame:
    last = np.full(len(values), window - 1)
    keys = _keys(times, window, output, windows, last)
    return pd.DataFrame(keys | {"step": last, "prediction": values})


def steps(predicted: pd.DataFrame, base: float) -> pd.DataFrame:
    """A window has one output, so there is no history term and no instance importance."""
    empty = dict.fromkeys(["history", "occlusion", "variation", "importance"], np.nan)
    return predicted.astype({"step": "Int64"}).assign(base=base, **empty)


def attributions(
    features: Features, windows: NDArray, shap: NDArray, players: str, output: str
) -> pd.DataFrame:
    """From the cells' values, (windows, steps, entities, fields). Larger players are their sums."""
    panel, window = features.panel, shap.shape[1]
    names = [f"{entity}: {field}" for entity in panel.entities for field in panel.fields]
    has_step, has_feature = GAMES[players]
    summed = (1,) * (not has_step) + (2,) * (not has_feature)
    shap = shap.reshape(len(shap), window, -1).sum(summed, keepdims=True)
    place, step, feature = np.indices(shap.shape).reshape(3, -1)
    subject = windows[place]
    if not has_step:
        step[:] = SPANS
    # A feature that spans the steps shows its value on the window's last day.
    cell = (subject + step % window) * len(names) + feature
    value = panel.values.take(cell)
    status = np.where(np.isnan(value), NEVER, ~features.measured.take(cell))
    if not has_feature:
        feature[:], value[:], status[:] = SPANS, np.nan, SPANS
    return pd.DataFrame(
        _keys(panel.times, window, output, subject, step)
        | {
            "feature": texts(names, feature),
            "value": value,
            "level": texts([], np.full(len(value), SPANS)),
            "status": texts(STATUSES, status),
            "shap": shap.ravel(),
            "standard_error": 0.0,
        },
        copy=False,
    )


def _keys(times: pd.Index, window: int, output: str, subject: NDArray, step: NDArray) -> dict:
    nullable = times.astype("Int64") if times.dtype.kind in "iu" else times
    day = np.where(step == SPANS, SPANS, subject + step)
    return {
        "subject": times.array.take(subject + window - 1),
        "step": pd.arrays.IntegerArray(step, step == SPANS),
        "time": nullable.array.take(day, allow_fill=True),
        "output": texts([output], np.zeros_like(subject)),
    }
