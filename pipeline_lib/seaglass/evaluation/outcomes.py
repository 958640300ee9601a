"""The table that is evaluated: a row for each labelled prediction.

Its columns are `subject, step, time, unit, label`, then `model:0`, `linear:0` and so on for each
model's outputs, and `by:sex` for each column that names subgroups. A class is held as its place.
After a split in time, `date` is the time that the split went by, and `period` may number the
walk-forward periods. Tables of several folds can be concatenated.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label

if TYPE_CHECKING:
    from seaglass.evaluation.baselines import Baselines
    from seaglass.models.model import Model

MODEL, CONSTANT, LAST_VALUE = "model", "constant", "last_value"
AUTOREGRESSIVE = "autoregressive"
MODELS = (MODEL, CONSTANT, LAST_VALUE, AUTOREGRESSIVE, "linear", "boosted")
DATE, PERIOD = "date", "period"
BY = "by:"


def outcomes_of(
    model: "Model",
    cohort: Cohort,
    chosen: NDArray[np.bool_] | None = None,
    baselines: "Baselines | None" = None,
    units: Any = None,
    by: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The outcomes of a labelled cohort from `schema.read`, or of its `chosen` rows.

    `chosen`, `units` and the values of `by` have an entry for each of the cohort's rows.
    """
    label = model.schema.label
    chosen = np.ones(len(cohort.rows), bool) if chosen is None else chosen
    predicted = np.full((len(chosen), len(label.outputs)), np.nan)
    if len(subjects := np.unique(cohort.owners[chosen])):
        predicted = by_row(model.predict_cohort(cohort.take(subjects)), cohort)
        predicted[~chosen] = np.nan
    return tabulate(cohort, label, predicted, baselines, units, by)


def tabulate(
    cohort: Cohort,
    label: Label,
    predicted: NDArray,
    baselines: "Baselines | None" = None,
    units: Any = None,
    by: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The outcomes of the rows that have a label and a prediction."""
    y = labels_of(cohort, label)
    rows = np.flatnonzero(~np.isnan(y) & np.isfinite(predicted).all(1))
    subjects = cohort.rows[cohort.subject]
    columns = {
        "subject": subjects.array[rows],
        "step": cohort.steps[rows],
        "time": cohort.rows[cohort.time].array[rows],
        "unit": pd.Series(subjects if units is None else units).array[rows],
        "label": y[rows],
    }
    for name, cells in (by or {}).items():
        # A fact such as sex may be written once, on a subject's first row.
        cells = pd.Series(cells)
        latest = cohort.latest(cells.notna().to_numpy())
        columns[BY + name] = cells.array.take(latest[rows], allow_fill=True)
    table = pd.DataFrame(columns)
    models = [pd.DataFrame(predicted[rows], columns=output_columns(MODEL, label))]
    if baselines:
        scored = scored_rows(table, label)
        for name, values in baselines.predict(cohort, rows[scored]).items():
            models.append(pd.DataFrame(values, scored, output_columns(name, label)))
    return pd.concat([table, *(each.reindex(table.index) for each in models)], axis="columns")


def labels_of(cohort: Cohort, label: Label) -> NDArray[np.float64]:
    """Each row's value, or its class's place. A subject's one label holds for all its rows."""
    cells = cohort.rows[label.name]
    y = pd.Series(label.encode(cells) if label.classes else cells.to_numpy(float, na_value=np.nan))
    return (y.groupby(cohort.owners).transform("last") if label.by_subject else y).to_numpy(float)


def by_row(predictions: pd.DataFrame, cohort: Cohort) -> NDArray[np.float64]:
    """The result of `predict` as (the cohort's rows, outputs), with NaN where there is none."""
    outputs = max(predictions["output"].nunique(), 1)
    keys = predictions.iloc[::outputs]
    starts = cohort.starts[pd.Index(cohort.ids).get_indexer(pd.Index(keys["subject"]))]
    found = np.full((len(cohort.rows), outputs), np.nan)
    values = predictions["prediction"].to_numpy(float).reshape(-1, outputs)
    found[starts + keys["step"].to_numpy(int)] = values
    return found


def output_columns(model: str, label: Label) -> list[str]:
    """The columns that hold one model's predictions."""
    return [f"{model}:{place}" for place in range(len(label.outputs))]


def scored_rows(outcomes: pd.DataFrame, label: Label) -> NDArray[np.int64]:
    """The rows behind the main scores: all, or each subject's last if it has one label."""
    return last_rows(outcomes) if label.by_subject else np.arange(len(outcomes))


def last_rows(outcomes: pd.DataFrame) -> NDArray[np.int64]:
    """The index of each subject's last row."""
    return outcomes.groupby("subject", sort=False)["step"].idxmax().to_numpy(int)
