"""Evaluating a trained model of sequences, on a labelled long table."""

from dataclasses import replace

import pandas as pd

from seaglass.data.cohort import Cohort
from seaglass.data.frames import prefixed
from seaglass.data.partitions import Partitioned
from seaglass.data.split import splits_in_time
from seaglass.errors import InputError
from seaglass.evaluation.classes import is_positive, own_label
from seaglass.evaluation.outcomes import BY, by_row, tabulate
from seaglass.evaluation.request import ScoringArguments
from seaglass.evaluation.result import Evaluation
from seaglass.io.levels import without_missing
from seaglass.io.values import find_column, matching_columns
from seaglass.models.model import Model
from seaglass.models.sequence import SequenceModel
from seaglass.settings import Split

LABEL, PREDICTED = "label:", "predicted:"


def evaluate_sequences(
    model: SequenceModel, table: Partitioned[pd.DataFrame], asked: ScoringArguments
) -> Partitioned[Evaluation]:
    """Each partition is predicted for on its own. Scores need all the predictions in one place."""
    if not (name := asked.label or model.label):
        raise InputError("The model does not know what it predicts. Name the column in `label`.")
    # Every column, in the order of the rows that the model reads.
    wholes = table.then(lambda rows: _in_order(model, rows, asked))
    if isinstance(model, Model):
        label = model.schema.label
        if asked.positive is not None and not is_positive(asked.positive, label):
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
        label, cells, values = own_label(model, without_missing(cells), predicted, asked)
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
