"""All that a private run knows before it reads the private table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.inference import infer_label, infer_schema, with_positive_last
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.data.shaping import Shaping
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.values import find_column, matching_columns, to_numbers
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.notation import with_date_order
from seaglass.settings import Columns, ReadOptions


@dataclass(frozen=True)
class Public:
    """The schema, and the public and test tables encoded by it."""

    schema: Schema
    rows: Sequences | None  # without labels
    test: Sequences | None
    options: ReadOptions  # for the private table, with what the public tables show
    source: str = "the public sources"  # of the schema, as a message names it
    dated: bool | None = None  # whether times are dates, where only the spans say so
    note: str = ""  # how the public table was shaped, in words
    labelled: Sequences | None = None  # the subjects of `rows` that have labels and are not tested
    labelled_cohort: Cohort | None = None  # the same before encoding, for baselines
    test_cohort: Cohort | None = None  # with its units, if the test table names them

    @classmethod
    def of(
        cls,
        columns: Columns,
        options: ReadOptions,
        *,
        public: pd.DataFrame | None = None,
        test: pd.DataFrame | None = None,
        declared: Declared | None = None,
        unit: str | None = None,
        windows: bool = False,
        shaping: Shaping | None = None,
    ) -> "Public":
        """The declared schema comes first, then the public table, then the test table.

        The tables are long ones. `shaping` is how they were made so.
        """
        declared = declared or Declared()
        tables = [table for table in (public, test) if table is not None]
        options = with_date_order(options, tables, [columns.time])
        cohorts = [Cohort.of(table, columns.subject, columns.time, options) for table in tables]
        given = _given_label(declared, columns, bool(shaping and shaping.horizon))
        label = given or _inferred_label(cohorts, columns, options)
        if windows and not label.by_subject:
            raise InputError(
                f"This architecture gives one output a window, but {label.name!r} changes within "
                "windows. Give each window one label, or use a recurrent architecture."
            )
        if declared.has_features:
            schema = _declared_schema(declared, columns, label, unit, windows)
        elif cohorts:
            table = cohorts[0].rows
            roles = [c for n in (columns.label, unit) if n for c in matching_columns(table, n)]
            columns = columns.model_copy(update={"ignore": [*columns.ignore, *roles]})
            schema = infer_schema(cohorts[0], columns, options, label=label, windows=windows)
            schema = schema.model_copy(update={"label": label})
            schema = schema.fitted_to(schema.read(table, options), np.ones(len(table), bool))
        else:
            raise _no_source("the features and their scales")
        if shaping:
            schema = schema.model_copy(update={"shaping": shaping})

        tested = None if test is None else schema.read(test, options, labelled=True)
        known = cls(schema, None, None if tested is None else schema.encode(tested), options)
        if tested is not None:
            known = replace(known, test_cohort=_with_units(tested, cohorts[-1].rows, unit))
        if public is None:
            return known
        cohort = schema.read(public, options, bool(matching_columns(public.columns, label.name)))
        rows = schema.encode(cohort)
        usable = np.bincount(cohort.owners, np.isfinite(rows.y)) > 0
        if tested is not None:
            usable &= ~_share_a_row(cohort, tested, label)
        return replace(
            known,
            rows=replace(rows, y=np.full_like(rows.y, np.nan)),
            labelled=rows.take(np.flatnonzero(usable)) if usable.any() else None,
            labelled_cohort=cohort.take(np.flatnonzero(usable)) if usable.any() else None,
        )


def _with_units(cohort: Cohort, rows: pd.DataFrame, unit: str | None) -> Cohort:
    """`rows` are the cohort's, with every column. A subject's first row names its unit."""
    if not unit or not (columns := matching_columns(rows.columns, unit)):
        return cohort
    return replace(cohort, groups=pd.factorize(rows[columns[0]].take(cohort.starts))[0])


def _share_a_row(cohort: Cohort, test: Cohort, label: Label) -> NDArray[np.bool_]:
    """Which subjects the test table has too. An id cannot tell, as two tables may number alike."""

    def hashes(rows: pd.DataFrame) -> pd.Series:
        rows = rows.drop(columns=label.name, errors="ignore")
        numbers = dict.fromkeys(rows.select_dtypes("number"), "float32")
        return pd.util.hash_pandas_object(rows.astype(numbers), index=False)

    return np.bincount(cohort.owners, hashes(cohort.rows).isin(hashes(test.rows))) > 0


def _given_label(declared: Declared, columns: Columns, horizon: bool) -> Label | None:
    """The label, if a horizon or the schema file settles it."""
    if horizon:
        if declared.label or columns.task not in (None, "binary"):
            raise InputError(
                "A label from `horizon` is 0 or 1 at each step. Leave out `task`, and the "
                "schema's label."
            )
        label = Label(name=columns.label, task="binary", by_subject=False, classes=["0", "1"])
    elif declared.label:
        label = declared.label.named(columns.label)
    else:
        return None
    if columns.positive is None:
        return label
    if label.task != "binary":
        raise InputError(
            f"The label {label.name!r} does not have two classes. Leave `positive` out."
        )
    classes = with_positive_last(label.classes, columns.positive, label.as_written)
    return label.model_copy(update={"classes": classes})


def _inferred_label(cohorts: list[Cohort], columns: Columns, options: ReadOptions) -> Label:
    """From every public table that has labels."""
    labelled = [
        (cohort, cohort.rows[find_column(cohort.rows.columns, columns.label)])
        for cohort in cohorts
        if matching_columns(cohort.rows.columns, columns.label)
    ]
    labelled = [(cohort, cells) for cohort, cells in labelled if cells.notna().any()]
    if not labelled:
        raise _no_source(f"the classes or the range of the label {columns.label!r}")
    each = [cells for _, cells in labelled]
    if len({cells.dtype.kind for cells in each}) > 1:  # or True and 1.0 would be two classes
        are_numbers = all(map(pd.api.types.is_numeric_dtype, each))
        each = [to_numbers(cells) if are_numbers else to_levels(cells) for cells in each]
    cells = pd.concat(each, ignore_index=True)
    lengths = np.concatenate([cohort.lengths for cohort, _ in labelled])
    joined = replace(cohorts[0], rows=cells.to_frame(columns.label), lengths=lengths)
    label = infer_label(joined, columns, options)
    if label.task != "regression":
        return label
    y = to_numbers(cells, options)
    return label.model_copy(update={"mean": y.mean(), "scale": y.std(ddof=0) or 1.0})


def _declared_schema(
    declared: Declared, columns: Columns, label: Label, unit: str | None, windows: bool
) -> Schema:
    features = declared.features(windows)
    names = [feature.name for feature in features]
    for role in (columns.subject, columns.time, columns.label, unit):
        if role and matching_columns(names, role):
            raise InputError(f"{role!r} has another role. Take it out of the schema's features.")
    ignored = {find_column(names, n) for n in columns.ignore if matching_columns(names, n)}
    if ignored == set(names):
        raise InputError("No column is left as a feature. Declare some, or ignore fewer.")
    return Schema(
        subject=columns.subject,
        time=columns.time,
        label=label,
        features=[feature for feature in features if feature.name not in ignored],
        steps=declared.steps if windows else None,
    )


def _no_source(what: str) -> InputError:
    return InputError(
        f"Nothing public gives {what}, and reading that from the private table would leak it. "
        "Give `schema`, or a `public` or `test` table that has it."
    )
