"""An evaluation as the tables of a run's folder."""

import numpy as np
import pandas as pd

from seaglass.data.columns import Label
from seaglass.evaluation.outcomes import BY, MODEL, MODELS, output_columns
from seaglass.evaluation.result import Evaluation


def comparison_table(evaluation: Evaluation, split: str) -> pd.DataFrame:
    """Every score as `model, split, metric, value, low, high, by, group, at, output`."""
    scores = evaluation.scores.rename(columns={"score": "metric"}).assign(split=split)
    first = ["model", "split", "metric", "value", "low", "high"]
    return scores[[*first, "by", "group", "at", "output"]]


def prediction_rows(outcomes: pd.DataFrame, label: Label) -> pd.DataFrame:
    """Outcomes as a row for each output, with the label, and any baselines and subgroups."""
    rows = outcomes.take(np.arange(len(outcomes)).repeat(len(label.outputs)))
    table = rows[["subject", "step", "time"]].reset_index(drop=True)
    table["output"] = pd.array(label.outputs * len(outcomes), "str")
    for name in MODELS:
        if (columns := output_columns(name, label))[0] in outcomes:
            table["prediction" if name == MODEL else name] = outcomes[columns].to_numpy().ravel()
    truth = rows["label"].to_numpy()
    classes = pd.array(label.classes, "str")
    table["label"] = classes.take(truth.astype(int)) if label.classes else truth
    for column in outcomes.columns[outcomes.columns.str.startswith(BY)]:
        table[column] = rows[column].array
    return table
