"""Evaluating a model that is already trained, on a labelled long table."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.frames import prefixed
from seaglass.data.inference import NEGATIVE_WORDS
from seaglass.data.partitions import Partitioned
from seaglass.data.split import splits_in_time
from seaglass.errors import InputError
from seaglass.evaluation.outcomes import BY, by_row, tabulate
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
LABEL, PREDICTED = "label:", "predicted:"


def evaluate_table(
    model: TableModel, table: Partitioned[pd.DataFrame], asked: ScoringArguments
) -> Partitioned[Evaluation]:
    """`TableModel.evaluate`, for a table from `long_table`. The result has one partition.

    Each partition is predicted for on its own. Scores need all the predictions in one place.
    """
    if isinstance(model, TensorModel):
        return table.then(lambda panel: evaluate_panel(model, panel, asked))
    assert isinstance(model, SequenceModel)
    if not (name := asked.label or model.label):
        raise InputError("The model does not know what it predicts. Name the column in `label`.")
    # Every column, in the order of the rows that the model reads.
    wholes = table.then(lambda rows: _in_order(model, rows, asked))
    if isinstance(model, Model):
        label = model.schema.label
        if asked.positive is not None and not _is_positive(asked.positive, label):
            raise InputError(
                f"The model knows what it predicts ({', '.join(label.outputs)}), which is not "
                f"{asked.positive!r}. Leave `positive` out."
            )
        both = wholes.then(lambda whole: (whole, _as_trained(model, whole, name, asked)))
        model.drift(both.then(lambda pair: pair[1]), asked.allow_drift)
        predicted = both.then(
            lambda pair: _brief(*pair, label.name, model.predict_cohort(pair[1]), model, asked)
        )
    else:
        predicted = wholes.then(
            lambda whole: _brief(
                whole, whole, name, model.predict_long(whole.rows, asked), model, asked
            )
        )
    return predicted.joined().then(lambda rows: _evaluated(model, rows, asked))


def _unit_of(model: SequenceModel, table: pd.DataFrame, asked: ScoringArguments) -> str | None:
    trained = model.shaping and model.shaping.unit
    return asked.unit or next(
        iter(matching_columns(table.columns, trained) if trained else ()), None
    )


def _in_order(model: SequenceModel, table: pd.DataFrame, asked: ScoringArguments) -> Cohort:
    return Cohort.of(table, model.subject, model.time, asked, _unit_of(model, table, asked))


def _as_trained(model: Model, whole: Cohort, name: str, asked: ScoringArguments) -> Cohort:
    name, label = find_column(whole.rows.columns, name), model.schema.label
    table = whole.rows.drop(columns=name).assign(**{label.name: whole.rows[name]})
    return model.schema.read(table, asked, labelled=True)


def _brief(
    whole: Cohort,
    labelled: Cohort,
    name: str,
    predictions: pd.DataFrame,
    model: SequenceModel,
    asked: ScoringArguments,
) -> pd.DataFrame:
    """All that scoring needs of each row. Each column's role starts its name."""

    def cells(cohort: Cohort, column: str) -> pd.Series:
        return cohort.rows[find_column(cohort.rows.columns, column)]

    labels = cells(labelled, name)
    columns = {"subject": whole.rows[whole.subject], "time": whole.rows[whole.time]}
    columns |= {f"{LABEL}{labels.name}": labels} | {BY + by: cells(whole, by) for by in asked.by}
    if unit := _unit_of(model, whole.rows, asked):
        columns["unit"] = cells(whole, unit)
    outputs = PREDICTED + pd.Index(predictions["output"].unique())
    return pd.DataFrame(columns | dict(zip(outputs, by_row(predictions, whole).T, strict=False)))


def _evaluated(model: SequenceModel, rows: pd.DataFrame, asked: ScoringArguments) -> Evaluation:
    cohort = Cohort.sorted(rows, "subject", "time").in_units("unit" if "unit" in rows else None)

    predicted, ((_, cells),) = (
        prefixed(cohort.rows, PREDICTED),
        prefixed(cohort.rows, LABEL).items(),
    )
    if isinstance(model, Model):
        label, values = model.schema.label, predicted.to_numpy()
    else:
        label, cells, values = _own_label(model, without_missing(cells), predicted, asked)
    one_each = cells.groupby(cohort.owners).nunique().max() <= 1
    label = label.model_copy(update={"by_subject": label.by_subject and bool(one_each)})
    inner = label.model_copy(update={"name": LABEL})  # the label itself may be called "time"
    by = {column: without_missing(groups) for column, groups in prefixed(cohort.rows, BY).items()}
    cohort = replace(cohort, rows=cohort.rows[["subject", "time"]].assign(**{LABEL: cells}))
    return Evaluation.of(
        tabulate(cohort, inner, values, units=cohort.units[cohort.owners], by=by),
        label,
        in_time=splits_in_time(cohort, inner, Split()),
        at=asked.at,
        threshold=asked.threshold,
        private=model.private,
        options=asked,
        seed=asked.seed,
    )


def _is_positive(name: str, label: Label) -> bool:
    return label.task == "binary" and _places([name], label.classes)[0] == 1


def _own_label(
    model: SequenceModel, cells: pd.Series, predictions: pd.DataFrame, asked: ScoringArguments
) -> tuple[Label, pd.Series, NDArray]:
    """For a model that has no schema: the label as its outputs show it to be, and both of those."""
    name, outputs, predicted = str(cells.name), list(predictions.columns), predictions.to_numpy()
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
        by_subject=True,
        classes=classes,
        as_written=True,
    )
    return label, cells, predicted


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
