"""Evaluating a tensor model, on a panel that holds its target."""

import numpy as np
import pandas as pd

from seaglass.data.columns import Label
from seaglass.data.panel import to_target
from seaglass.errors import InputError
from seaglass.evaluation.outcomes import LAST_VALUE, MODEL, output_columns
from seaglass.evaluation.request import ScoringArguments
from seaglass.evaluation.result import Evaluation
from seaglass.io.levels import without_missing
from seaglass.io.values import find_column, matching_columns
from seaglass.tensor.forecasting.forecast import last_values_of, window_targets
from seaglass.tensor.forecasting.model import TensorModel

NOT_FOR_TENSORS = {"by", "at", "threshold", "positive", "unit"}
WINDOWS = "A subject is a window of the panel, and its label is the target on the day after."


def evaluate_panel(model: TensorModel, table: pd.DataFrame, asked: ScoringArguments) -> Evaluation:
    """Score each window whose next day has a target, derived as it was in training."""
    for name in asked.model_dump(include=NOT_FOR_TENSORS, exclude_defaults=True):
        raise InputError(f"A tensor regression gives one number for each day. Leave `{name}` out.")
    features = model.read(table, asked)
    model.drift(features, asked.allow_drift)
    target = _target(model, table, asked)
    y, latest = window_targets(target, features.days, model.windowing, features.across_holes)
    label = Label(name=str(target.name), task="regression", by_subject=True)

    whole = features.whole_windows(model.windowing.window)
    predictions = model.predict_features(features)
    outcomes = predictions[["subject", "step", "time"]].assign(
        unit=predictions["subject"], label=y[whole]
    )
    outcomes[output_columns(MODEL, label)[0]] = predictions["prediction"]
    # Any model of a level beats a constant, so the last value is the one to beat.
    if len(known := y[~np.isnan(y)]) and (last := last_values_of(latest, known)) is not None:
        outcomes[output_columns(LAST_VALUE, label)[0]] = last[whole]
    outcomes = outcomes.dropna(subset="label")
    return Evaluation.of(outcomes, label, in_time=True, note=WINDOWS, seed=asked.seed)


def _target(model: TensorModel, table: pd.DataFrame, asked: ScoringArguments) -> pd.Series:
    """The target by day. It may be on all of a day's rows, or on any one."""
    name = asked.label or model.label
    # A field may have the target's name, as a stock's close has the index's.
    is_field = not asked.label and matching_columns(model.fields, name)
    if is_field or not matching_columns(table.columns, name):
        found = "is one of the model's fields" if is_field else "is not in the panel"
        raise InputError(
            f"The target's name, {name!r}, {found}. Give the panel a column with each day's "
            "target, and name that column in `label`."
        )
    time, name = (find_column(table.columns, each) for each in (model.time, name))
    if not (filled := without_missing(table[name]).notna()).any():
        raise InputError(f"The target {name!r} is empty. Give its value on the panel's days.")
    return to_target(table[filled], time, name, asked)
