"""From each period's fit to its model, and to the predictions that could be made at the time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seaglass.tensor.forecasting import baselines
from seaglass.tensor.forecasting.forecast import Forecast
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.trials import TunedModel


def model_of(forecast: Forecast, period: int, outcome: TunedModel) -> TensorModel:
    """The tensor model that was fitted before this period."""
    assert outcome.weights
    panel, train = forecast.features, forecast.periods[period]["train"]
    return TensorModel(
        forecast.windowing,
        panel.entities,
        panel.fields,
        forecast.scaling(period),
        outcome.weights,
        forecast.profile,
        baselines.fit_autoregression(forecast.latest, forecast.y, train),
    )


def predictions(forecast: Forecast, models: Sequence[TensorModel]) -> pd.DataFrame:
    """Each window's prediction by the newest model of its time, with `actual` and `split`."""
    values = models[0].forecasts(forecast.inputs)
    parts = np.full(len(values), None)
    for part, windows in forecast.periods[0].items():
        parts[windows] = part
    for model, period in zip(models, forecast.periods, strict=True):
        later = slice(period["test"][0], None)
        values[later], parts[period["test"]] = model.forecasts(forecast.inputs)[later], "test"
    subjects = models[-1].subjects(forecast.inputs)
    table = subjects.predictions(subjects.pick(values)).assign(actual=subjects.pick(forecast.y))
    split = pd.Series(parts[subjects.windows], dtype="str")
    return table.assign(split=split.where(table["actual"].notna()))
