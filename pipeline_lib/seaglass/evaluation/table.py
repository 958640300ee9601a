"""Evaluating a model that is already trained, on a labelled long table."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.inference import NEGATIVE_WORDS
from seaglass.data.split import splits_in_time
from seaglass.errors import InputError
from seaglass.evaluation.outcomes import by_row, outcomes_of, tabulate
from seaglass.evaluation.panel import evaluate_panel
from seaglass.evaluation.request import ScoringArguments
from seaglass.evaluation.result import Evaluation
from seaglass.io.levels import level_codes, to_levels, without_missing
from seaglass.io.values import find_column, matching_columns, numbers_of
from seaglass.models.contract import TableModel
from seaglass.models.model import Model
from seaglass.models.sequence import SequenceModel
from seaglass.settings import Split
from seaglass.tensor.forecasting.model import TensorModel

ZERO_ONE = ["0", "1"]


def evaluate_table(model: TableModel, table: pd.DataFrame, asked: ScoringArguments) -> Evaluation:
    """`TableModel.evaluate`, for a table from `long_table`."""
    if isinstance(model, TensorModel):
        return evaluate_panel(model, table, asked)
    assert isinstance(model, SequenceModel)
    if not (name := asked.label or model.label):
        raise InputError("The model does not know what it predicts. Name the column in `label`.")
    unit = asked.unit
    if not unit and model.shaping and model.shaping.unit:
        unit = next(iter(matching_columns(table.columns, model.shaping.unit)), None)
    # Every column, in the order of the rows that the model reads.
    whole = Cohort.of(table, model.subject, model.time, asked, unit)
    name = find_column(whole.rows.columns, name)

    def cells(column: str) -> pd.Series:
        return without_missing(whole.rows[find_column(whole.rows.columns, column)])

    by, units = {column: cells(column) for column in asked.by}, whole.units[whole.owners]
    if isinstance(model, Model):
        label = model.schema.label
        if asked.positive is not None and not _is_positive(asked.positive, label):
            raise InputError(
                f"The model knows what it predicts ({', '.join(label.outputs)}), which is not "
                f"{asked.positive!r}. Leave `positive` out."
            )
        table = whole.rows.drop(columns=name).assign(**{label.name: whole.rows[name]})
        cohort = model.schema.read(table, asked, labelled=True)
        model.drift(cohort, asked.allow_drift)
        label = label.model_copy(update={"by_subject": _one_each(cohort, label)})
        model = replace(model, schema=model.schema.model_copy(update={"label": label}))
        outcomes = outcomes_of(model, cohort, units=units, by=by)
    else:
        cohort, label, predicted = _own_predictions(model, whole, name, asked)
        outcomes = tabulate(cohort, label, predicted, units=units, by=by)
    return Evaluation.of(
        outcomes,
        label,
        in_time=splits_in_time(cohort, label, Split()),
        at=asked.at,
        threshold=asked.threshold,
        private=model.private,
        options=asked,
        seed=asked.seed,
    )


def _is_positive(name: str, label: Label) -> bool:
    return label.task == "binary" and _places([name], label.classes)[0] == 1


def _one_each(cohort: Cohort, label: Label) -> bool:
    """Whether a label that was a subject's in training is still one for each subject here."""
    labels = cohort.rows[label.name].groupby(cohort.owners).nunique()
    return label.by_subject and bool(labels.max() <= 1)


def _own_predictions(
    model: SequenceModel, cohort: Cohort, name: str, asked: ScoringArguments
) -> tuple[Cohort, Label, NDArray]:
    """For a model that has no schema: its outputs, and the label as they show it to be."""
    table = model.predict_long(cohort.rows, asked)
    predicted, outputs = by_row(table, cohort), table["output"].unique().tolist()
    cells = without_missing(cohort.rows[name])
    classes = _classes(cells, outputs, model, asked.positive)
    if not classes:
        cells = numbers_of(
            cells, asked, ", or name the class that the model predicts in `positive`"
        )
    else:
        known = predicted[np.isfinite(predicted).all(1)]
        if ((known < 0) | (known > 1)).any() or (
            len(outputs) > 1 and not np.allclose(known.sum(1), 1, atol=0.01)
        ):
            raise InputError(
                f"The label {name!r} holds classes, but the model's outputs are not their "
                "probabilities. If they are log-odds, make the model with `gives='logits'`."
            )
        if len(unknown := cells[cells.notna() & (_places(cells, classes) < 0)]):
            raise InputError(
                f"The label {name!r} has the class {str(unknown.iloc[0])!r}, but the model's "
                f"outputs stand for {classes}. Give the model a class's name for each of its "
                "`outputs`, or correct the label."
            )
        if len(outputs) == 2:
            predicted = predicted[:, [outputs.index(classes[1])]]
        cells = pd.Series(pd.array(classes, "str").take(_places(cells, classes), allow_fill=True))
    label = Label(
        name=name,
        task="regression" if not classes else "binary" if len(classes) == 2 else "multiclass",
        by_subject=bool(cells.groupby(cohort.owners).nunique().max() <= 1),
        classes=classes,
        as_written=True,
    )
    return replace(cohort, rows=cohort.rows.assign(**{name: cells})), label, predicted


def _classes(
    cells: pd.Series, outputs: list[str], model: SequenceModel, positive: str | None
) -> list[str]:
    """The classes that the outputs stand for, a positive one last; none for a regression."""
    if len(outputs) > 1:
        if positive is None:
            return (
                outputs[::-1]
                if len(outputs) == 2 and outputs[1].casefold() in NEGATIVE_WORDS
                else outputs
            )
        if len(outputs) > 2 or (place := _places([positive], outputs)[0]) < 0:
            raise InputError(
                f"`positive` must be one of two outputs, but the model's are {outputs}. "
                "Correct it or leave it out."
            )
        return outputs if place else outputs[::-1]
    found = to_levels(cells.dropna().drop_duplicates())
    if positive is None and (_places(cells.dropna(), ZERO_ONE) >= 0).all():
        return ZERO_ONE
    if positive is None and model.gives == "values":
        return []
    chosen = outputs[0] if positive is None else positive
    others = found[_places(found, [chosen]) < 0]
    unnamed = positive is None and (model.outputs is None or len(others) == len(found))
    if unnamed or others.str.casefold().nunique() > 1:
        raise InputError(
            f"The model gives one probability, and the label {cells.name!r} has the classes "
            f"{sorted(found)[:5]}. It needs two, with the one that is predicted in `positive`."
        )
    return [others.iloc[0] if len(others) else f"not {chosen}", chosen]


def _places(cells: pd.Series | list[str], classes: list[str]) -> NDArray:
    return level_codes(pd.Series(cells), classes, as_written=True)
