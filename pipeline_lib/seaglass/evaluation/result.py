"""An evaluation: every score of a table of outcomes, with its interval."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from seaglass.data.columns import Label
from seaglass.data.horizon import by_date, guess_overlap
from seaglass.errors import InputError
from seaglass.evaluation import slices
from seaglass.evaluation.outcomes import (
    BY,
    CONSTANT,
    DATE,
    MODEL,
    MODELS,
    output_columns,
    scored_rows,
)
from seaglass.evaluation.resampling import Resamples, date_blocks
from seaglass.evaluation.scoring import COMPARED, Scorer, differences
from seaglass.evaluation.slices import Slice
from seaglass.report import evaluation as page
from seaglass.report import evaluation_figures, evaluation_wording
from seaglass.report.notebook import facts_html
from seaglass.report.page import Section
from seaglass.settings import ReadOptions

KEYS = ["by", "group", "at", "output"]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How well a model predicts a labelled table, beside baselines.

    result = model.evaluate(table, by="sex", at=[12, 48])
    result.scores
    result.report("evaluation.html")
    """

    scores: pd.DataFrame
    """`model, by, group, at, output, subjects, labels, score, value, low, high`.

    `by` and `group` name a subgroup, `at` a time, and `output` one of several classes against the
    rest; all are "" for the whole table. `low` and `high` bound a 95% interval. NaN is undefined.
    """
    differences: pd.DataFrame
    """`baseline, score, value, low, high`: the model's score less a baseline's, on paired draws."""
    outcomes: pd.DataFrame
    """A row for each labelled prediction, with its `label`. The report leaves these out."""
    label: Label
    threshold: float
    """For two classes, the risk from which a prediction counts as flagged."""
    resampled: str
    """What the intervals resample: "subjects", "units" or "blocks of dates"."""
    notes: list[str]
    y: NDArray
    """The labels behind the whole table's scores: values, or classes by their place."""
    predicted: dict[str, NDArray]
    """Each model's predictions for them, (rows, outputs)."""
    draws: Resamples
    fitted_on: str = "the model's training rows"
    """What the baselines learnt from."""

    @classmethod
    def of(
        cls,
        outcomes: pd.DataFrame,
        label: Label,
        *,
        in_time: bool = False,
        overlap: int | None = None,
        at: Sequence[object] = (),
        threshold: float | None = None,
        note: str = "",
        private: bool = False,
        options: ReadOptions | None = None,
        seed: int = 0,
    ) -> "Evaluation":
        """Score a table from `outcomes_of`. `in_time` resamples blocks of dates, not units.

        `overlap` is how many dates a label spans. By default the labels themselves suggest it.
        """
        if outcomes.empty:
            raise InputError(
                f"No row has both a prediction and a value of {label.name!r}. Give labelled rows."
            )
        outcomes = outcomes.reset_index(drop=True)
        main = scored_rows(outcomes, label)
        scored, y = outcomes.iloc[main], outcomes["label"].to_numpy()
        parts = [Slice(main), *slices.subgroups(scored)]
        notes = [note, evaluation_wording.NOT_PRIVATE * private]
        for column in outcomes.columns[outcomes.columns.str.startswith(BY)]:
            name = column.removeprefix(BY)
            left_out = len(main) - sum(len(part.rows) for part in parts if part.by == name)
            notes.append(evaluation_wording.left_out(name) * bool(left_out))
        if len(at):
            parts += slices.at_times(outcomes, at, options or ReadOptions())
        else:
            parts += slices.periods(scored) if in_time else slices.at_steps(outcomes)

        predicted = {
            name: outcomes[output_columns(name, label)].to_numpy()
            for name in MODELS
            if output_columns(name, label)[0] in outcomes
        }
        if CONSTANT not in predicted:
            predicted[CONSTANT] = np.tile(_mean_label(y[main], label), (len(y), 1))
            notes.append(evaluation_wording.ONLY_CONSTANT)
        threshold = threshold or float(f"{np.clip(y[main].mean(), 0.001, 0.99):.2g}")
        clusters, resampled = (
            _date_clusters(outcomes, label, overlap) if in_time else _unit_clusters(outcomes)
        )
        draws = Resamples.of(clusters, seed)

        scorer = Scorer(outcomes, label, predicted, draws, threshold)
        whole = scorer.scores(main)
        records = scorer.records(parts[0], whole)
        if label.task == "multiclass":
            records += scorer.of_classes(main)
        for part in parts[1:]:
            records += scorer.records(part, scorer.scores(part.rows))
        return cls(
            pd.DataFrame(records),
            differences(whole, draws.take(main)),
            outcomes,
            label,
            threshold,
            resampled,
            list(filter(None, notes)),
            y[main],
            {name: predicted[name][main] for name in whole},
            draws.take(main),
        )

    def overall(self, model: str = MODEL) -> pd.DataFrame:
        """One model's `value, low, high` on the whole table, indexed by the score's name."""
        rows = self.scores[(self.scores[KEYS] == "").all(axis=1) & (self.scores["model"] == model)]
        return rows.set_index("score")[["value", "low", "high"]]

    def metrics(self) -> dict[str, float]:
        """The whole table's defined scores, such as `auc`, and the baselines', as `linear_auc`."""
        found = self.overall()["value"].dropna().to_dict()
        for name in self.differences["baseline"].unique():
            values = self.overall(name)["value"].dropna()
            found |= {f"{name}_{score}": values[score] for score in COMPARED if score in values}
        return {str(name): float(value) for name, value in found.items()}

    def sentences(self) -> list[str]:
        """The findings in plain words, the verdict first."""
        return evaluation_wording.findings(self)

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name, such as "roc". None has a point for a single subject."""
        return dict(self._figures)

    @cached_property
    def _figures(self) -> dict[str, Figure]:
        return evaluation_figures.figures(self)

    def html(self, *more: Section) -> str:
        """The report as text, with `more` sections after the result."""
        page.write_report(written := io.BytesIO(), self, more)
        return written.getvalue().decode()

    def report(self, path: str | os.PathLike) -> None:
        """Write the evaluation report: one HTML file that opens offline."""
        page.write_report(path, self)

    def __repr__(self) -> str:
        return "\n".join([page.title(self), *self.sentences()])

    def _repr_html_(self) -> str:
        return facts_html(page.title(self), page.facts(self), [*self.sentences(), *self.notes])


def _mean_label(y: NDArray, label: Label) -> NDArray:
    if label.task == "multiclass":
        return np.bincount(y.astype(int), minlength=len(label.classes)) / len(y)
    return np.array([y.mean()])


def _date_clusters(
    outcomes: pd.DataFrame, label: Label, overlap: int | None
) -> tuple[NDArray, str]:
    times, series = outcomes[DATE if DATE in outcomes else "time"], outcomes["subject"]
    if label.by_subject:  # they then follow each other, as windows do
        times, series = times.groupby(series).transform("max"), pd.Series(0, series.index)
    if overlap is None:
        dates, y = pd.factorize(times, sort=True)[0], outcomes["label"].to_numpy()
        overlap = guess_overlap(by_date(pd.factorize(series)[0], dates, y)[0])
    return date_blocks(times, overlap), "blocks of dates"


def _unit_clusters(outcomes: pd.DataFrame) -> tuple[NDArray, str]:
    units, distinct = pd.factorize(outcomes["unit"], use_na_sentinel=False)
    return units, "subjects" if len(distinct) == outcomes["subject"].nunique() else "units"
