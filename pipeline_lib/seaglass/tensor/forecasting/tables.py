"""Windows' predictions and attributions as the long tables of a run's folder."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.games.catalog import Game
from seaglass.data.results import NEVER, SPANS, UNKNOWN, ResultTables, texts
from seaglass.tensor.forecasting.features import Features


def window_tables(times: pd.Index, window: int, output: str) -> ResultTables:
    """Each window is a subject, named by its last day."""
    return ResultTables(times[window - 1 :], times, np.arange(len(times)), [output])


def attributions(
    tables: ResultTables,
    features: Features,
    windows: NDArray,
    shap: NDArray,
    game: Game,
    copies: bool,
) -> pd.DataFrame:
    """From the cells' values, (windows, steps, entities, fields). Larger players are their sums.

    `copies` says that a gap repeats the value before it, and so belongs to that measurement.
    """
    panel, window = features.panel, shap.shape[1]
    names = [f"{entity}: {field}" for entity in panel.entities for field in panel.fields]
    summed = (1,) * (not game.has_step) + (2,) * (not game.has_feature)
    shap = shap.reshape(len(shap), window, -1)
    is_copy = np.zeros(shap.shape, bool)
    if copies:
        # What was measured before the window belongs to its first day.
        is_copy[:, 1:] = ~features.measured[windows[:, None] + np.arange(1, window)].reshape(
            is_copy[:, 1:].shape
        )
        for day in range(window - 1, 0, -1):
            shap[:, day - 1] += shap[:, day] * is_copy[:, day]
    is_player = (~is_copy).any(summed, keepdims=True)
    shap = shap.sum(summed, keepdims=True, where=~is_copy)[is_player]
    place, step, feature = np.nonzero(is_player)
    subject = windows[place]
    if not game.has_step:
        step[:] = SPANS
    # A feature that spans the steps shows its value on the window's last day.
    cell = (subject + step % window) * len(names) + feature
    value = panel.values.take(cell)
    status = np.where(np.isnan(value), NEVER, ~features.measured.take(cell))
    if not game.has_feature:
        feature[:], status[:] = SPANS, UNKNOWN
    return tables.attributions(
        subject,
        step,
        feature=texts(names, feature),
        raw=value,
        status=status,
        shap=shap,
        errors=np.zeros(shap.size),
    )
