"""The result tables of every kind of model. Column types do not depend on the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray

STATUSES = ["measured", "carried forward", "never measured"]
UNKNOWN, MEASURED, CARRIED, NEVER = range(-1, len(STATUSES))
SPANS = -1  # the step or the feature of a player that spans them
STEP_COLUMNS = ["prediction", "base", "history", "occlusion", "variation", "importance"]


@dataclass(frozen=True)
class ResultTables:
    """Builds the long tables of a run's folder, with a row for each output.

    Its methods take subjects by position, their steps, and numbers shaped (rows, outputs).
    """

    ids: pd.Index
    times: pd.Index
    starts: NDArray
    """Where each subject's step 0 is among `times`."""
    outputs: Sequence[str]

    def predictions(self, subject: NDArray, step: NDArray, values: NDArray) -> pd.DataFrame:
        """`subject, step, time, output, prediction`."""
        table = pd.DataFrame(self._keys(subject, step) | {"prediction": values.ravel()})
        return table.astype({"step": "int64", "time": self.times.dtype})

    def steps(self, subject: NDArray, step: NDArray, **columns: ArrayLike) -> pd.DataFrame:
        """The same keys, and STEP_COLUMNS. Those that are not given are empty."""
        shape = len(subject), len(self.outputs)
        numbers = {
            name: np.broadcast_to(columns.get(name, np.nan), shape).ravel() for name in STEP_COLUMNS
        }
        return pd.DataFrame(self._keys(subject, step) | numbers)

    def attributions(
        self,
        subject: NDArray,
        step: NDArray,
        *,
        feature: ExtensionArray,
        raw: NDArray,
        status: NDArray,
        shap: NDArray,
        errors: NDArray,
    ) -> pd.DataFrame:
        """A row for each player. `raw` holds numbers or categories' names, if it has a feature."""
        player = np.arange(len(subject)).repeat(len(self.outputs))
        value, level = _values_and_levels(raw, ~np.asarray(feature.isna()))
        columns = {
            "feature": feature.take(player),
            "value": value[player],
            "level": level.take(player),
            "status": texts(STATUSES, status[player]),
            "shap": shap.ravel(),
            "standard_error": errors.ravel(),
        }
        return pd.DataFrame(self._keys(subject, step) | columns, copy=False)

    def _keys(self, subject: NDArray, step: NDArray) -> dict[str, object]:
        output = np.tile(np.arange(len(self.outputs)), len(subject))
        subject, step = np.repeat(subject, len(self.outputs)), np.repeat(step, len(self.outputs))
        times = self.times
        if times.dtype.kind in "iu":
            times = times.astype("Int64")  # so that a null does not turn them into floats
        row = np.where(step == SPANS, SPANS, self.starts[subject] + step)
        return {
            "subject": self.ids.array.take(subject),
            "step": pd.arrays.IntegerArray(step, step == SPANS),
            "time": times.array.take(row, allow_fill=True),
            "output": texts(self.outputs, output),
        }


def texts(names: Sequence[str] | pd.Series, codes: NDArray) -> ExtensionArray:
    """A column of the names at these positions, null at −1."""
    return pd.array(names, dtype="str").take(codes, allow_fill=True)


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
