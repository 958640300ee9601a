"""Working out a schema from a table: kinds from all its rows, statistics from training rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass import limits
from seaglass.data.checks import refuse_events, refuse_missing_code
from seaglass.data.codes import are_codes, refuse_id
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, Label, Number
from seaglass.data.profile import Profile
from seaglass.data.schema import Schema
from seaglass.errors import InputError
from seaglass.io.levels import level_codes, to_levels, without_missing
from seaglass.io.values import find_column, numbers_of, to_numbers
from seaglass.settings import Columns, ReadOptions, Task

MOST_INFERRED_CLASSES = 20  # more distinct whole numbers than this are a quantity
LEAST_SCORE_VALUES = 10  # so many whole numbers may be classes or a score, and the user must say
OHLC = ["open", "high", "low", "close"]
NEGATIVE_WORDS = {"no", "n", "false", "f", "negative", "neg", "absent", "control", "normal"}
NEGATIVE_WORDS |= {"healthy", "alive", "survived", "survivor", "benign", "good", "down"}
NEGATED = re.compile(r"(?:no|not|non|without)[\s_-]?(.+)")


def infer_label(cohort: Cohort, columns: Columns, options: ReadOptions) -> Label:
    """The label's task and classes. A regression label's scale waits for `infer_schema`."""
    name = find_column(cohort.rows.columns, columns.label)
    if name in (cohort.subject, cohort.time):
        raise InputError(f"{name!r} cannot be the label and also the subject or the time.")
    cells = without_missing(cohort.rows[name])
    if cells.nunique() < 2:
        raise _one_class(name)
    if columns.task in (None, "regression") and _mostly_numbers(cells, options):
        refuse_missing_code(to_numbers(cells, options))
    task = columns.task or _infer_task(cells, options)
    if columns.positive is not None and task != "binary":
        raise InputError(f"The label {name!r} does not have two classes. Leave `positive` out.")
    if task == "regression":
        values, classes = numbers_of(cells, options, ", or set `task='multiclass'`"), []
    else:
        classes = _classes(cells, options)
        values = pd.Series(level_codes(cells, classes, as_written=True)).where(cells.notna())
        if task == "binary" and len(classes) > 2:
            raise InputError(
                f"The label {name!r} has {len(classes)} classes, so it is not binary. "
                "Correct it, or set `task='multiclass'`."
            )
    by_subject = values.groupby(cohort.owners).nunique().max() == 1
    as_written = bool(classes) and _is_written(cells)
    if columns.positive is not None:
        classes = with_positive_last(classes, columns.positive, as_written)
    elif task == "binary" and _is_alphabetical(classes, options):
        outcomes = values.groupby(cohort.owners).last() if by_subject else values
        classes = classes[::-1] if outcomes.mean() > 0.5 else classes
    return Label(
        name=name, task=task, by_subject=bool(by_subject), classes=classes, as_written=as_written
    )


def with_positive_last(classes: list[str], positive: str, as_written: bool) -> list[str]:
    """Two classes in the order of a `Label`, whose last is the positive one."""
    place = level_codes(pd.Series([positive], dtype="str"), classes, as_written)[0]
    if place < 0:
        raise InputError(f"`positive` is {positive!r}, but the classes are {classes}. Name one.")
    return [classes[1 - place], classes[place]]


def infer_schema(
    cohort: Cohort,
    columns: Columns,
    options: ReadOptions,
    *,
    label: Label | None = None,
    training: NDArray[np.bool_] | None = None,
    windows: bool = False,
) -> Schema:
    """`training` marks the rows that statistics may come from. `windows` have a fixed length."""
    label = label or infer_label(cohort, columns, options)
    rows = cohort.rows
    training = np.ones(len(rows), bool) if training is None else training
    if label.task == "regression" and label.name in rows:
        y = numbers_of(rows[label.name], options)[training]
        label = label.model_copy(update={"mean": y.mean(), "scale": y.std(ddof=0) or 1.0})
    coded = {find_column(rows.columns, name) for name in columns.categorical}
    names = _feature_names(cohort, columns, label)
    refuse_events(cohort, names, coded)
    features = [_feature(cohort, name, training, options, name in coded, windows) for name in names]
    trained = cohort.where(training)
    features = [
        each.model_copy(update={"static": trained.is_static(trained.rows[each.name])})
        for each in features
    ]
    steps = int(np.bincount(cohort.lengths).argmax()) if windows else None
    return Schema(
        subject=cohort.subject,
        time=cohort.time,
        label=label,
        features=features,
        steps=steps,
        profiles={each.name: _profile(trained, each, options) for each in features},
    )


def _profile(trained: Cohort, feature: Number | Category, options: ReadOptions) -> Profile:
    cells = without_missing(trained.rows[feature.name])
    if isinstance(feature, Category):
        return Profile.of(trained, cells, ranged=False)
    return Profile.of(trained, to_numbers(cells, options), ranged=feature.scale is not None)


def _feature_names(cohort: Cohort, columns: Columns, label: Label) -> list[str]:
    others = {cohort.subject, cohort.time, label.name}
    others |= {find_column(cohort.rows.columns, name) for name in columns.ignore}
    names = [
        name for name, cells in cohort.rows.items() if name not in others and not _is_remark(cells)
    ]
    if not names:
        raise InputError("No column is left as a feature. Add some, or ignore fewer.")
    # By name, so that the order of a file's columns does not change the model.
    keys = {name: name.strip().casefold() for name in names}
    is_bars = sorted(keys.values()) == sorted(OHLC)
    return sorted(names, key=lambda name: OHLC.index(keys[name]) if is_bars else keys[name])


def _is_remark(cells: pd.Series) -> bool:
    """One text on every row, such as "checked", says nothing."""
    return pd.api.types.is_string_dtype(cells) and not cells.hasnans and cells.nunique() == 1


def _feature(
    cohort: Cohort, name: str, training: NDArray, options: ReadOptions, coded: bool, windows: bool
) -> Number | Category:
    cells = cohort.rows[name]
    if cells.dtype == object and not all(map(pd.api.types.is_hashable, cells)):
        raise InputError(
            f"Column {name!r} holds lists or records. Give each value a row or a column of its "
            "own, or name the column in `ignore`."
        )
    cells = without_missing(cells)
    if pd.api.types.is_datetime64_any_dtype(cells):
        raise InputError(f"Column {name!r} holds dates, not a feature. Name it in `ignore`.")
    if windows or (not coded and _mostly_numbers(cells, options)):
        remedy = ", or name the column in `categorical` or `ignore`"
        numbers = numbers_of(cells, options, remedy)
        if windows or not are_codes(numbers, cohort):
            return _number(numbers[training], scaled=not windows)
    return _category(cells, training, cohort)


def _mostly_numbers(cells: pd.Series, options: ReadOptions) -> bool:
    if pd.api.types.is_numeric_dtype(cells):
        return True
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    return bool(2 * to_numbers(cells, options).count() >= cells.count())


def _flag(cells: pd.Series) -> dict[str, Any]:
    return {"flagged": bool(cells.isna().any()), "usually_measured": cells.notna().mean() > 0.5}


def _number(cells: pd.Series, scaled: bool) -> Number:
    values = cells.dropna().to_numpy(float) if cells.count() else np.zeros(1)
    low, lower, median, upper, high = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    if high > low:  # so that one mistyped value cannot move the mean
        values = values.clip(low - 3 * (high - low), high + 3 * (high - low))
    scale = (upper - lower) / 1.349 or values.std() or 1.0
    return Number(
        name=str(cells.name),
        mean=values.mean(),
        median=median,
        scale=scale if scaled else None,
        **_flag(cells),
    )


def _is_written(cells: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(cells)


def _category(cells: pd.Series, training: NDArray, cohort: Cohort) -> Category:
    names = to_levels(cells)
    refuse_id(names, cohort)
    levels = _spellings(names[training]) or _spellings(names)[:1] or ["(empty)"]
    return Category(
        name=str(names.name),
        levels=levels[: limits.CATEGORIES],
        others=len(levels) > limits.CATEGORIES,
        as_written=_is_written(cells),
        **_flag(names[training]),
    )


def _spellings(names: pd.Series) -> list[str]:
    """The distinct names, most common first, each in its most common letter case."""
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    merged = counts.groupby(counts.index.str.casefold())
    return merged.idxmax()[merged.sum().sort_values(ascending=False, kind="stable").index].tolist()


def _infer_task(cells: pd.Series, options: ReadOptions) -> Task:
    if _mostly_numbers(cells, options):
        values = numbers_of(cells, options, ", or set `task='multiclass'`").dropna()
        distinct = values.nunique()
        repeated = distinct <= min(MOST_INFERRED_CLASSES, len(values) / 2)
        if distinct > 2 and not (repeated and (values % 1 == 0).all()):
            return "regression"
        if distinct >= LEAST_SCORE_VALUES:
            raise InputError(
                f"The label {cells.name!r} has {distinct} whole numbers, from {values.min():.0f} "
                f"to {values.max():.0f}. Set `task='regression'` if they are a score or a count, "
                "or `task='multiclass'` if they name classes."
            )
    return "binary" if len(_classes(cells, options)) == 2 else "multiclass"


def _classes(cells: pd.Series, options: ReadOptions) -> list[str]:
    if cells.nunique() > limits.CATEGORIES:
        raise InputError(
            f"The label {cells.name!r} has {cells.nunique():,} classes, and the limit is "
            f"{limits.CATEGORIES}. Check `label`, or set `task='regression'`."
        )
    classes = _spellings(to_levels(cells))
    if len(classes) < 2:
        raise _one_class(str(cells.name))
    numbers = to_numbers(pd.Series(classes), options)
    if numbers.notna().all():
        return [classes[place] for place in numbers.argsort(kind="stable")]
    return sorted(classes, key=lambda name: (not _is_negative(name, classes), name.casefold()))


def _is_negative(name: str, classes: list[str]) -> bool:
    """Whether it is a word such as "no", or the other of two classes negated: "no event"."""
    negated = NEGATED.fullmatch(name.casefold())
    others = {each.casefold() for each in classes} if len(classes) == 2 else set()
    return name.casefold() in NEGATIVE_WORDS or bool(negated and negated[1] in others)


def _is_alphabetical(classes: list[str], options: ReadOptions) -> bool:
    """Whether nothing but the alphabet has put two classes in order."""
    are_numbers = to_numbers(pd.Series(classes), options).notna().all()
    return not are_numbers and len({_is_negative(name, classes) for name in classes}) == 1


def _one_class(name: str) -> InputError:
    return InputError(
        f"The label {name!r} has only one class, or none, so there is nothing to learn. "
        "Check `label`, or add subjects with another outcome."
    )
