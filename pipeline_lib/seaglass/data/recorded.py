"""Working out a shaping from a training table and the user's settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from seaglass.data.clock import read_span
from seaglass.data.events import BIRTH, DEATH, variables_of
from seaglass.data.frames import Table, table_of
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.records import Records, column_of
from seaglass.data.sampling import TRAINING_CELLS, Size, sampled_rows
from seaglass.data.shaping import Shaping
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.numbered_dates import as_dates
from seaglass.io.values import find_column, matching_columns
from seaglass.settings import ReadOptions, Recorded

R = TypeVar("R", bound=Recorded)
MEDS = {"subject_id", "time", "code", "numeric_value"}


@dataclass(frozen=True)
class Shaped:
    """Long tables to learn from."""

    table: Partitioned[pd.DataFrame]
    test: pd.DataFrame | None
    columns: Recorded
    """The roles of their columns."""
    shaping: Shaping | None
    """None if the table was long already."""
    note: str = ""
    """What was done and what was left out, in words."""


def shape(
    table: Table | Partitioned[pd.DataFrame],
    settings: Recorded,
    options: ReadOptions,
    static: Table | None = None,
    test: Table | None = None,
) -> Shaped:
    """Read what was recorded, and shape it. `static` serves the subjects of both tables."""
    for setting in ("every", "horizon"):
        if text := getattr(settings, setting):
            read_span(text, setting)
    raw = table if isinstance(table, Partitioned) else InMemory(table_of(table, options, settings))
    like = raw.take([0]).only(lambda rows: rows[:0].copy())
    settings = with_variable(settings, like.columns)
    tested = None if test is None else table_of(test, options, settings, "test", like=like)
    facts = None if static is None else table_of(static, options, settings, "static")
    shaping, note, long = None, "", raw
    if facts is not None or settings.variable or settings.every or settings.event_time:
        shaping, note, long = _shaped(raw, facts, settings, options)
        if tested is not None:
            tested = shaping.apply(tested, facts, options, labelled=True)
        names = [*like.columns, *([] if facts is None else facts.columns)]
        like = long.take([0]).only(lambda rows: rows[:0].copy())
        if not matching_columns(like.columns, shaping.label):
            find_column(names, shaping.label)
        _check_labels(long, shaping)
    if tested is not None and settings.unit:
        _check_units(long, tested, settings.unit)
    return Shaped(long, tested, long_columns(settings, shaping, like), shaping, note.strip())


def _shaped(
    raw: Partitioned[pd.DataFrame],
    facts: pd.DataFrame | None,
    settings: Recorded,
    options: ReadOptions,
) -> tuple[Shaping, str, Partitioned[pd.DataFrame]]:
    """The shaping, which a large table learns from a sample; that in words; and the long table."""

    def size_of(rows: pd.DataFrame) -> Size:
        subject = find_column(rows.columns, settings.subject)
        return Size(rows[subject].nunique(), len(rows), rows.size, subject)

    size, _, sample = sampled_rows(raw.then(lambda r: (r, size_of(r), None)), TRAINING_CELLS)
    shaping, note = sample.only(
        lambda rows: learn_shaping(rows.reset_index(drop=True), facts, settings, options)
    )
    if (share := size.share(TRAINING_CELLS)) < 1 and note:
        note = f"From a sample of {share:.0%} of the subjects: {note}"
    long = raw.then(lambda rows: shaping.apply(rows, facts, options, labelled=True)).kept()
    if lost := size.subjects - sum(long.map(lambda rows: size_of(rows).subjects)):
        note += f" Subjects left out because they have no row: {lost:,}."
    return shaping, note, long


def with_variable(settings: R, names: Iterable[str]) -> R:
    """The settings for a table with these columns. Those of MEDS need no `variable`."""
    if settings.variable:
        return settings
    if set(names) >= MEDS:
        return settings.model_copy(update={"variable": "code"})
    for name in settings.model_dump(include={"value", "most_variables"}, exclude_defaults=True):
        raise InputError(
            f"`{name}` is for an events table. Name its `variable` column too, or leave `{name}` "
            "out."
        )
    return settings


def count_variables(table: pd.DataFrame, settings: Recorded) -> int:
    """How many of an events table's variables would be kept, or 0 for a long table."""
    if not (name := with_variable(settings, table.columns).variable):
        return 0
    return min(table[find_column(table.columns, name)].nunique(), settings.most_variables)


def long_columns(settings: R, shaping: Shaping | None, table: pd.DataFrame) -> R:
    """The settings for the shaped `table`: with its label, and ignoring what describes outcomes."""
    ignore = [*settings.ignore, *filter(None, [settings.unit])]
    if shaping is None:
        return settings.model_copy(update={"ignore": ignore})
    ignore += filter(None, [settings.event_time, settings.end_time])
    features = {variable.name for variable in shaping.variables}
    ignore = [name for name in ignore if set(matching_columns(table.columns, name)) - features]
    return settings.model_copy(update={"ignore": ignore, "label": shaping.label})


def learn_shaping(
    table: pd.DataFrame, static: pd.DataFrame | None, settings: Recorded, options: ReadOptions
) -> tuple[Shaping, str]:
    """The shaping, and what it does in words. No label is looked at."""
    subject, time = (find_column(table.columns, name) for name in (settings.subject, settings.time))
    if subject == time:
        raise InputError(f"{subject!r} cannot be both the subject and the time; name two.")
    if table.empty:
        raise InputError("The table has no rows. Give one with the subjects' records.")
    records = Records(table, static, subject, time, options)
    if settings.every or settings.horizon:
        _check_subtractable(records.times)
    facts = [] if static is None else list(static.columns)
    facts = [name for name in facts if not matching_columns([subject], name)]
    label = settings.label or f"{settings.event_time} within {settings.horizon}"
    roles = [label, *filter(None, [settings.unit, settings.event_time, settings.end_time])]
    shaping = Shaping(
        **settings.model_dump(include={"unit", "every", "event_time", "end_time", "horizon"}),
        subject=subject,
        time=time,
        label=label,
        dated=records.times.dtype.kind in "mM",
        facts=[name for name in facts if not matching_columns([*roles, *settings.ignore], name)],
    )
    notes: list[str] = []
    names = list(table.columns)
    if settings.variable:
        shaping, notes, codes = _with_variables(shaping, records, settings, facts)
        names = [time, *(variable.name for variable in shaping.variables)]
        known = [*table.columns, *facts, *codes, *filter(None, [shaping.age])]
    else:
        known = [*names, *facts]
    for name in [*settings.ignore, *filter(None, [settings.unit])]:
        find_column(known, name)
    for name in facts:
        if matching_columns(names, name) and not matching_columns(settings.ignore, name):
            raise InputError(f"Both the table and `static` have {name!r}. Rename or drop one.")
    if settings.every:
        notes.append(
            f"A row holds the last values of a bin of {settings.every}, and is dated at its end."
        )
    if settings.event_time:
        notes.append(
            "Rows at or after the event are dropped, and those with too short a follow-up have "
            "no label."
        )
    if static is not None and (absent := int((records.static_rows < 0).sum())):
        notes.append(f"Subjects with no row of static facts: {absent:,}.")
    return shaping, " ".join(notes)


def _with_variables(
    shaping: Shaping, records: Records, settings: Recorded, facts: list[str]
) -> tuple[Shaping, list[str], list[str]]:
    """With the commonest variables; what is left out, in words; and the names of all of them."""
    table = records.table
    variable = find_column(table.columns, settings.variable or "")
    values = [
        *matching_columns(table.columns, "numeric_value"),
        *matching_columns(table.columns, "value"),
    ]
    value = (
        find_column(table.columns, settings.value) if settings.value else next(iter(values), None)
    )
    text = "text_value" if "text_value" in table and value != "text_value" else None
    if len({shaping.subject, shaping.time, variable, value}) < 4:
        raise InputError("`subject`, `time`, `variable` and `value` must name different columns.")
    shaping = shaping.model_copy(update={"variable": variable, "value": value, "text": text})
    events = shaping.events(records)
    codes = events["variable"].cat.categories.tolist()
    if (name := settings.event_time) and not matching_columns([*table.columns, *facts], name):
        code = _find_code([*codes, *table.columns, *facts], name)
        shaping = shaping.model_copy(update={"event_time": code, "event_is_code": True})

    if shaping.label == DEATH and DEATH in codes:
        raise InputError(f"{DEATH} is an event. Give it as `event_time`, with a `horizon`.")

    seen = shaping.before_event(records, events)
    ignored = {code for name in settings.ignore for code in _matching_codes(codes, name)}
    named = [shaping.label, *settings.categorical]
    wanted = {code for name in named for code in _matching_codes(codes, name)}
    found = [each for each in variables_of(seen) if each.name not in ignored]
    kept = [
        each for n, each in enumerate(found) if n < settings.most_variables or each.name in wanted
    ]
    names = [each.name for each in kept]
    if clash := {shaping.subject, shaping.time} & set(names):
        raise InputError(f"A variable and a column are both named {clash.pop()!r}. Rename one.")
    age = None
    if BIRTH in codes and BIRTH not in ignored:
        age = f"age from {BIRTH}" if matching_columns([*names, *facts], "age") else "age"
    shaping = shaping.model_copy(update={"variables": kept, "age": age})

    notes = []
    if left := len(found) - len(kept):
        notes.append(
            f"Of {len(found):,} variables, the {len(kept):,} that most subjects have are kept, "
            f"and {left:,} are left out."
        )
    timed = seen["variable"].isin([each.name for each in kept if not each.static])
    static = seen["variable"].isin([each.name for each in kept if each.static])
    if odd := int((timed & seen["time"].isna()).sum() + (static & seen["time"].notna()).sum()):
        notes.append(
            f"Events left out because they lack a time, or have one, unlike most of their "
            f"variable's: {odd:,}."
        )
    read = [*shaping.columns_read, *settings.ignore]
    if unused := [name for name in table.columns if not matching_columns(read, name)]:
        notes.append(f"These columns of the events table are not used: {', '.join(unused[:12])}.")
    return shaping, notes, codes


def _matching_codes(codes: list[str], name: str) -> list[str]:
    return [name] if name in codes else matching_columns(codes, name)


def _find_code(names: list[str], name: str) -> str:
    if not (found := _matching_codes(names, name)):
        raise InputError(
            f"`event_time` is {name!r}, which is neither a column nor a variable that some subject "
            "has. Check its spelling."
        )
    return found[0]


def _check_subtractable(times: pd.Series) -> None:
    if times.dtype.kind != "M" and as_dates(pd.Index(times.dropna())).dtype.kind == "M":
        raise InputError(
            f"Column {times.name!r} holds dates written as numbers, such as {times.min():.0f}, to "
            "which no span can be added. Write them as 2024-01-31."
        )


def _check_labels(table: Partitioned[pd.DataFrame], shaping: Shaping) -> None:
    if not shaping.horizon:
        return
    labels = set().union(*table.map(lambda rows: set(rows[shaping.label].dropna().unique())))
    if 1 not in labels:
        raise InputError(
            f"No row is followed by {shaping.event_time!r} within {shaping.horizon}. Lengthen "
            "`horizon`, and check that `event_time` holds times on the table's clock."
        )
    if 0 not in labels:
        raise InputError(
            f"No row is followed for {shaping.horizon} without {shaping.event_time!r}. Shorten "
            "`horizon`, or say with `end_time` until when each subject was followed."
        )


def _check_units(table: Partitioned[pd.DataFrame], test: pd.DataFrame, unit: str) -> None:
    def units_of(rows: pd.DataFrame) -> set[str]:
        if (cells := column_of(rows, unit)) is None:
            raise InputError(f"Both DATA and the test table need the `unit` column, {unit!r}.")
        return set(to_levels(cells).dropna().unique())

    tested = units_of(test)
    if shared := set().union(*table.map(lambda rows: units_of(rows) & tested)):
        raise InputError(
            f"The test table shares {len(shared):,} of its {unit!r} with DATA, such as "
            f"{min(shared)!r}. Test on others, or leave `test` out."
        )
