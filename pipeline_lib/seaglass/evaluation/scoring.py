"""From slices of the outcomes to the rows of an evaluation's tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.columns import Label
from seaglass.evaluation.metrics import Scores, all_scores
from seaglass.evaluation.outcomes import MODEL
from seaglass.evaluation.resampling import Resamples
from seaglass.evaluation.slices import Slice

COMPARED = ("auc", "auprc", "brier", "rmse", "mae", "net_benefit")

Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Scorer:
    """Scores any rows of the outcomes, for every model on the same resamples."""

    outcomes: pd.DataFrame
    label: Label
    predicted: dict[str, NDArray]
    draws: Resamples
    threshold: float

    def scores(self, rows: NDArray) -> dict[str, Scores]:
        """By model. Where a subject has one label, the baselines predict only its last row."""
        y, drawn = self.outcomes["label"].to_numpy()[rows], self.draws.take(rows)
        return {
            name: all_scores(self.label.task, y, values[rows], drawn, self.threshold)
            for name, values in self.predicted.items()
            if not np.isnan(values[rows]).any()
        }

    def records(self, part: Slice, found: dict[str, Scores], output: str = "") -> Records:
        """A slice's scores, as rows of `Evaluation.scores`."""
        keys = {
            "by": part.by,
            "group": part.group,
            "at": part.at,
            "output": output,
            "subjects": self.outcomes["subject"].iloc[part.rows].nunique(),
            "labels": len(part.rows),
        }
        drawn = self.draws.take(part.rows)
        return [
            {"model": name} | keys | record
            for name, scores in found.items()
            for record in _with_intervals(scores, drawn)
        ]

    def of_classes(self, rows: NDArray) -> Records:
        """The model's scores for each of several classes against the rest."""
        y, drawn = self.outcomes["label"].to_numpy()[rows], self.draws.take(rows)
        records = []
        for place, name in enumerate(self.label.classes):
            risk = self.predicted[MODEL][rows, place, None]
            found = all_scores("binary", (y == place).astype(float), risk, drawn, 0.5)
            records += self.records(Slice(rows), {MODEL: found}, name)
        return records


def differences(found: dict[str, Scores], draws: Resamples) -> pd.DataFrame:
    """The model's scores less each baseline's, resample by resample."""
    ours, records = found[MODEL], []
    for name, theirs in found.items():
        if name != MODEL:
            gaps = {score: ours[score] - theirs[score] for score in COMPARED if score in ours}
            records += [{"baseline": name} | record for record in _with_intervals(gaps, draws)]
    return pd.DataFrame(records)


def _with_intervals(scores: Scores, draws: Resamples) -> Records:
    columns = ("score", "value", "low", "high")
    return [
        dict(zip(columns, (name, *draws.interval(values)), strict=True))
        for name, values in scores.items()
    ]
