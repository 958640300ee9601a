"""Tables that would train without an error, and give a model or a score that misleads.

Each check tells something about its table, so none may run on a private one.
"""

import logging
import re

import numpy as np
import pandas as pd

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.profile import words_of
from seaglass.data.schema import Schema
from seaglass.errors import InputError
from seaglass.io.values import to_numbers

logger = logging.getLogger(__name__)

VARIABLE_WORDS = {"variable", "code", "parameter", "itemid", "concept", "measurement", "signal"}
VARIABLE_WORDS |= {"var", "test", "lab", "item", "feature", "metric", "name", "key", "event"}
VALUE_WORDS = {"value", "valuenum", "val", "result", "reading"}
MISSING_CODE = re.compile(r"-9{2,}(\.9+)?|9{3,}(\.9+)?|-9{2,}[78]")
RARE_SHARE, LEAST_RARE, FEW_RARE = 0.05, 3, 10
LEAST_FOR_COPY = 30  # labels; among fewer, a column may match by chance


def check_training_table(cohort: Cohort, schema: Schema) -> None:
    """Refuse a labelled cohort from `Schema.read` whose scores could not be trusted."""
    if fault := repeated_rows(cohort):
        raise InputError(f"{fault} Remove the repeats.")
    label = schema.label
    y = pd.Series(label.encode(cohort.rows[label.name]), dtype=float)
    if label.by_subject:
        y = y.groupby(cohort.owners).transform("last")
    for feature in schema.features:
        if _copies(cohort.rows[feature.name], y, cohort, label):
            raise InputError(
                f"Column {feature.name!r} gives the label {label.name!r} away, so a model would "
                "score perfectly and learn nothing. Name it in `ignore`."
            )


def repeated_rows(cohort: Cohort) -> str:
    """A fault, if nearly every row is there more than once. A few repeats may be true."""
    times = cohort.rows[cohort.time].array
    tied = np.asarray(times[1:] == times[:-1]) & (np.diff(cohort.owners) == 0)
    if tied.sum() < max(3, 0.4 * len(times)) or cohort.rows.duplicated(keep=False).mean() < 0.8:
        return ""
    return (
        "Nearly every row is in the table more than once, with the same subject, time and "
        "values, and each repeat would count as a further step."
    )


def refuse_missing_code(values: pd.Series) -> None:
    """Refuse a numeric label whose least or greatest value is a code such as -9999."""
    for end in (values.min(), values.max()):
        rest = values[values != end].dropna()
        if MISSING_CODE.fullmatch(f"{end:.10g}") and (rest - end).abs().min() > 3 * np.ptp(rest):
            raise InputError(
                f"The label {values.name!r} is {end:.10g} in {(values == end).sum():,} rows, far "
                "from its other values. That looks like a code for a missing value: empty those "
                "cells."
            )


def refuse_events(cohort: Cohort, names: list[str], categorical: set[str]) -> None:
    """Refuse features of which one says what was measured, and another holds every result."""
    rows = cohort.rows
    named = [n for n in names if VARIABLE_WORDS.intersection(words_of(n))]
    values = [n for n in names if VALUE_WORDS.intersection(words_of(n))]
    pairs = [(variable, value, 0.5) for variable in named for value in values]
    if len(names) <= 4 and rows.duplicated([cohort.subject, cohort.time]).mean() > 0.3:
        texts = [n for n in names if not pd.api.types.is_numeric_dtype(rows[n])]
        pairs += [(variable, value, 0.8) for variable in texts for value in names]
    for variable, value, least in pairs:
        if variable == value or variable in categorical or rows[variable].dtype.kind == "f":
            continue
        kinds = rows[variable].astype("str")
        if kinds.nunique() > len(rows) / 5 or cohort.is_constant(kinds).mean() > 0.5:
            continue
        # Each variable has its own units, so it alone nearly settles a value's rank.
        ranks = to_numbers(rows[value]).rank()
        if ranks.groupby(kinds).transform("mean").where(ranks.notna()).var() > least * ranks.var():
            raise InputError(
                f"This looks like a table of events: {variable!r} says what was measured, and "
                f"{value!r} holds all the results. Set `variable` to {variable!r} and `value` to "
                f"{value!r}. If it is a long table after all, name {variable!r} in `categorical`."
            )


def check_rare_class(cohort: Cohort, label: Label) -> None:
    """Refuse two classes of which one is too rare both to learn from and to test on."""
    y = pd.Series(label.encode(cohort.rows[label.name]), dtype=float)
    for place, name in enumerate(label.classes if label.task == "binary" else []):
        is_class = (y == place)[y.notna()]
        units = {"subjects": is_class.groupby(cohort.owners[y.notna()]).any(), "rows": is_class}
        for unit, having in units.items():
            if having.sum() >= FEW_RARE or having.mean() >= RARE_SHARE:
                continue
            found = (
                f"The label {label.name!r} is {name!r} in only {having.sum()} of "
                f"{len(having):,} {unit}"
            )
            if having.sum() < LEAST_RARE:
                raise InputError(
                    f"{found}, too few both to learn from and to test on. Add more that have it."
                )
            logger.warning("%s, so the model and its scores are mostly chance.", found)
            return


def _copies(cells: pd.Series, y: pd.Series, cohort: Cohort, label: Label) -> bool:
    """Whether the cells are the label, or its classes under other names."""
    both = (cells.notna() & y.notna()).to_numpy()
    if label.task == "regression":
        if cells.dtype.kind != "f" or cells[both].nunique() < 5 or y[both].nunique() < 5:
            return False
        if both.sum() < LEAST_FOR_COPY or abs(cells[both].corr(y[both])) < 1 - 1e-9:
            return False
        if np.allclose(label.encode(cells[both]), y[both], atol=1e-5):
            return True
        logger.warning("The label %r is column %r in other units.", label.name, cells.name)
        return False
    # Being filled at all may give a class away, as the day of a death does.
    views = [(cells, both), (cells.notna(), y.notna().to_numpy())]
    for seen, rows in views:
        if seen[rows].nunique() != len(label.classes):
            continue
        pairs = pd.DataFrame({"seen": seen[rows], "y": y[rows]})
        if not pairs["y"].nunique() == len(pairs.drop_duplicates()) == len(label.classes):
            continue
        counted = pairs["y"].groupby(cohort.owners[rows]).last() if label.by_subject else pairs["y"]
        if len(counted) >= LEAST_FOR_COPY and counted.value_counts().min() >= LEAST_RARE:
            return True
    return False
