"""Evaluating a tensor model, on a panel that holds its target."""

import numpy as np
import pandas as pd

from seaglass.data.columns import Label
from seaglass.data.panel import Target, to_target
from seaglass.errors import InputError
from seaglass.evaluation.outcomes import AUTOREGRESSIVE, CONSTANT, LAST_VALUE, MODEL, output_columns
from seaglass.evaluation.request import ScoringArguments
from seaglass.evaluation.result import Evaluation
from seaglass.io.values import matching_columns
from seaglass.tensor.forecasting import baselines, targets
from seaglass.tensor.forecasting.model import TensorModel

NOT_FOR_TENSORS = {"by", "at", "threshold", "positive", "unit"}
FITTED = (
    " The baselines were fitted on the model's training days. The scores are fair only if these "
    "days are later."
)


def evaluate_panel(model: TensorModel, table: pd.DataFrame, asked: ScoringArguments) -> Evaluation:
    """Score each window that has a target, derived as it was in training."""
    for name in asked.model_dump(include=NOT_FOR_TENSORS, exclude_defaults=True):
        raise InputError(f"A tensor regression gives one number for each day. Leave `{name}` out.")
    features = model.read(table, asked)
    model.drift(features, asked.allow_drift)
    spec, target = model.windowing, _target(model, table, asked)
    values = targets.aligned(target, features.days, model.entities, spec)
    y, latest = targets.by_window(values, spec, features.across_holes)
    label = Label(
        name=asked.label or model.label, task="regression", by_subject=not spec.per_entity
    )

    forecasts = {MODEL: model.forecasts(features)}
    # Any model of a level beats a constant, so the target's own past is the one to beat.
    if model.autoregression is not None:
        forecasts[CONSTANT] = np.broadcast_to(model.autoregression[..., 0], y.shape)
        forecasts[LAST_VALUE] = baselines.last_values(latest, forecasts[CONSTANT])
        forecasts[AUTOREGRESSIVE] = baselines.autoregress(latest, model.autoregression)
    elif np.isfinite(y).any() and baselines.is_level(latest, y):
        forecasts[LAST_VALUE] = baselines.last_values(latest, np.nanmean(y))
    subjects = model.subjects(features)
    outcomes = subjects.predictions(subjects.pick(y)).rename(columns={"prediction": "label"})
    outcomes = outcomes.drop(columns="output").assign(unit=outcomes["subject"])
    for name, forecast in forecasts.items():
        outcomes[output_columns(name, label)[0]] = subjects.pick(forecast)
    subject = "an entity" if spec.per_entity else "a window of the panel"
    note = f"A subject is {subject}. The model forecasts {spec.predicted}."
    return Evaluation.of(
        outcomes.dropna(subset="label"),
        label,
        in_time=True,
        overlap=max(spec.ahead + spec.delay, targets.overlap_of(y)[0]),
        note=note + FITTED * (CONSTANT in forecasts),
        seed=asked.seed,
    )


def _target(model: TensorModel, table: pd.DataFrame, asked: ScoringArguments) -> Target:
    """The target by day, on all of a day's rows or on any one; or each entity's own."""
    own = model.windowing.per_entity
    name = asked.label or model.label
    # A field may have the target's name, as a stock's close has the index's.
    is_field = not (asked.label or own) and matching_columns(model.fields, name)
    if is_field or not matching_columns(table.columns, name):
        found = "is one of the model's fields" if is_field else "is not in the panel"
        raise InputError(
            f"The target's name, {name!r}, {found}. Give the panel a column with each day's "
            "target, and name that column in `label`."
        )
    return to_target(table, model.time, name, asked, model.subject * own)
