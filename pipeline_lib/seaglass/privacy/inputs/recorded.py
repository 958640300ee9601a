"""How a private run shapes what was recorded, settled by its public sources and headers alone."""

import pandas as pd

from seaglass.data.clock import read_span
from seaglass.data.events import BIRTH, Variable
from seaglass.data.frames import Table
from seaglass.data.recorded import learn_shaping
from seaglass.data.shaping import Shaping
from seaglass.errors import InputError
from seaglass.io.values import find_column, matching_columns
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.tables import public_facts
from seaglass.settings import ReadOptions, Recorded

AGE = f"age from {BIRTH}"


def facts_for(
    table: pd.DataFrame,
    static: Table,
    names: list[str],
    private: Table,
    settings: Recorded,
    options: ReadOptions,
) -> pd.DataFrame | None:
    """What a public table lacks of the static table's columns, `names`, for its own subjects."""
    if not (lacking := [name for name in names if not matching_columns(table.columns, name)]):
        return None
    subject = find_column(table.columns, settings.subject)
    facts = public_facts(static, private, table[subject], [subject, *lacking], options)
    needless = [name for name in (settings.label, settings.unit, *settings.ignore) if name]
    if facts.empty and all(matching_columns(needless, name) for name in lacking):
        return None
    return facts


def learnt_shaping(
    table: pd.DataFrame, facts: pd.DataFrame | None, settings: Recorded, options: ReadOptions
) -> tuple[Shaping, str]:
    """From a public table, which need not name units. With it comes what it does, in words."""
    names = [*table.columns, *([] if facts is None else facts.columns)]
    unit = settings.unit if matching_columns(names, settings.unit or "") else None
    shaping, note = learn_shaping(table, facts, settings.model_copy(update={"unit": unit}), options)
    return shaping.model_copy(update={"unit": settings.unit}), note


def shows_outcome(shaping: Shaping, table: pd.DataFrame, facts: pd.DataFrame | None) -> bool:
    """Whether a public table has what a horizon's labels are made from. It need not."""
    names = [*table.columns, *([] if facts is None else facts.columns)]
    if not shaping.horizon or not all(matching_columns(names, n) for n in shaping.outcome_times):
        return False
    if shaping.variable and shaping.event_is_code:
        return bool(
            table[find_column(table.columns, shaping.variable)].eq(shaping.event_time).any()
        )
    return True


def declared_shaping(
    declared: Declared, settings: Recorded, names: list[str], static: list[str]
) -> Shaping:
    """From a schema file. `names` and `static` are the columns of the two private tables."""
    features = [*declared.numbers, *declared.categories, *declared.occurrences]
    features = [name for name in features if not matching_columns(settings.ignore, name)]
    for role in filter(None, [settings.event_time, settings.end_time, settings.variable]):
        if matching_columns(features, role):
            raise InputError(f"{role!r} has another role. Take it out of the schema's features.")
    facts = [name for name in features if matching_columns(static, name)]
    spans = {name: getattr(settings, name) for name in ("every", "horizon")}
    dated = {isinstance(read_span(t, name), pd.Timedelta) for name, t in spans.items() if t}
    if len(dated) > 1:
        raise InputError("Give `every` and `horizon` alike: both with a unit, or both as numbers.")
    shaping = Shaping(
        **settings.model_dump(
            include={"subject", "time", "unit", "event_time", "end_time", *spans}
        ),
        label=settings.label or f"{settings.event_time} within {settings.horizon}",
        facts=facts,
        dated=dated.pop() if dated else AGE in features,
    )
    if not settings.variable:
        return shaping
    if settings.most_variables != Recorded.model_fields["most_variables"].default:
        raise InputError("The schema lists the variables to keep. Leave `most_variables` out.")

    usual = [
        found for name in ("numeric_value", "value") for found in matching_columns(names, name)
    ]
    value = settings.value or next(iter(usual), None)
    text = "text_value" if "text_value" in names and value != "text_value" else None

    def is_code(name: str | None) -> bool:
        return bool(name) and not matching_columns([*names, *static], name or "")

    def variable(name: str) -> Variable:
        untimed = name in declared.untimed
        if name in declared.occurrences:
            return Variable(name=name, holds="nothing", static=untimed)
        if text and name in declared.categories:
            return Variable(name=name, holds="text", static=untimed)
        if not value:
            raise InputError(f"Name the column that holds the values of {name!r} as `value`.")
        return Variable(name=name, static=untimed)

    codes = [name for name in features if name not in (*facts, AGE)]
    codes += [settings.label] * (bool(names) and is_code(settings.label))
    return shaping.model_copy(
        update={
            "variable": settings.variable,
            "value": value,
            "text": text,
            "variables": list(map(variable, codes)),
            "age": AGE if AGE in features else None,
            "event_is_code": is_code(settings.event_time),
        }
    )
