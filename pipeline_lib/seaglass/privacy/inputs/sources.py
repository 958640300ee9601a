"""A private run's tables, from files or frames: the public ones first, then the private one."""

from dataclasses import replace

import pandas as pd

from seaglass.data.frames import Table, as_frame
from seaglass.data.recorded import long_columns, with_variable
from seaglass.errors import InputError
from seaglass.io.files import PlainTable, read_header, read_plain
from seaglass.models.architectures import architecture
from seaglass.models.model import network_for
from seaglass.models.seeding import seeded
from seaglass.privacy.inputs.declared import Declared, SchemaSource
from seaglass.privacy.inputs.intake import PrivateData, columns_needed
from seaglass.privacy.inputs.notation import check_date_order, settle_notation, with_date_order
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.inputs.recorded import (
    declared_shaping,
    facts_for,
    learnt_shaping,
    shows_outcome,
)
from seaglass.privacy.inputs.shaped import moments
from seaglass.privacy.inputs.tables import names_of, static_names
from seaglass.privacy.sealed import sealed
from seaglass.settings import Columns, Design, ReadOptions, Recorded


def read_public(
    columns: Columns,
    design: Design,
    options: ReadOptions,
    *,
    private: Table,
    unit: str | None,
    schema: SchemaSource | None,
    public: Table | None,
    test: Table | None,
    static: Table | None = None,
) -> Public:
    """All that is known, and can be refused, without a private subject's records.

    `static` is private, but for the rows of the subjects of `public` and `test`.
    """
    roles = columns.model_dump(include=set(Recorded.model_fields))
    settings = Recorded.model_validate(roles | {"unit": unit})
    declared = Declared() if schema is None else Declared.read(schema)
    tables = _public_tables(settings, declared, options, public=public, test=test)
    # With a gap a column of flags is read as 1 and 0, which would rename a label's classes.
    frames = {name: t.frame.astype(dict.fromkeys(t.flags, "boolean")) for name, t in tables.items()}
    names = [name for frame in frames.values() for name in frame.columns]
    if declared.has_features:
        names += names_of(private, options, settings.subject)
    settings = with_variable(settings, names)
    if (declared.occurrences or declared.untimed) and not settings.variable:
        raise InputError("The schema's occurrences and untimed are for events. Give `variable`.")

    shaping, note, in_static, facts = None, "", [], dict.fromkeys(frames)
    if static is not None:
        in_static = static_names(static, options, settings.subject)
        for name, frame in frames.items():
            facts[name] = facts_for(frame, static, in_static, private, settings, options)
    shown = [frame for frame in (*frames.values(), *facts.values()) if frame is not None]
    if static is not None or settings.variable or settings.every or settings.event_time:
        times = [settings.time, *filter(None, [settings.event_time, settings.end_time])]
        options = with_date_order(options, shown, times)
        first = None if declared.has_features else next(iter(frames), None)
        if first:
            shaping, note = learnt_shaping(frames[first], facts[first], settings, options)
        else:
            shaping = declared_shaping(declared, settings, names, in_static)
        for name, frame in frames.items():
            labelled = name == "test" or shows_outcome(shaping, frame, facts[name])
            frames[name] = shaping.apply(frame, facts[name], options, labelled)
        settings = settings.model_copy(update={"label": shaping.label})
        if first:
            settings = long_columns(settings, shaping, frames[first])

    known = Public.of(
        settings,
        options,
        public=frames.get("public"),
        test=frames.get("test"),
        declared=declared,
        unit=unit,
        windows=architecture(design.architecture).fixed_length,
        shaping=shaping,
    )
    own, theirs = columns_needed(known.schema, unit, in_static)
    separator, texts = _header(private, options, own)
    settled = settle_notation(known.options, known.schema, list(tables.values()), separator, texts)
    if static is not None:
        other, more = _header(static, options, theirs)
        texts = [*texts, *more]
        if other == ";" != separator and not options.decimal:
            raise InputError(
                "`static` has semicolons, unlike the private table, and its cells may not decide "
                "what 1,5 means. Set `decimal` to point or comma; it holds for both."
            )
    for name in filter(texts.__contains__, moments(shaping) if shaping else []):
        check_date_order(name, shown, settled)
    with seeded(0):
        network_for(known.schema, design)  # it refuses a design that does not fit the schema
    unseen = shaping and not frames and (shaping.every or shaping.horizon or shaping.age)
    return replace(
        known,
        options=settled,
        source=_first(schema=schema, public=public, test=test),
        dated=shaping.dated if shaping and unseen else None,
        note=note,
    )


@sealed
def private_reader(
    table: Table, public: Public, unit: str | None, static: Table | None = None
) -> PrivateReader:
    """How to read the private table and its static facts, by the public rules."""
    schema, options = public.schema, public.options
    tables = [] if static is None else [static, table]
    headers = [names_of(each, options, schema.subject) for each in tables]
    own, theirs = columns_needed(schema, unit, *headers)
    return PrivateReader(table, own, static, theirs, schema, options, unit, public.dated)


def read_private(
    table: Table, public: Public, unit: str | None, static: Table | None = None
) -> PrivateData:
    """The private table, read silently in this process."""
    return private_reader(table, public, unit, static).read()


def _public_tables(
    settings: Recorded, declared: Declared, options: ReadOptions, **sources: Table | None
) -> dict[str, PlainTable]:
    codes = [*settings.codes, *declared.codes(settings.label)]
    tables = {}
    for name, source in sources.items():
        if isinstance(source, pd.DataFrame):
            tables[name] = PlainTable(as_frame(source), None, None, [])
        elif source is not None:
            tables[name] = read_plain(source, options, [settings.subject], settings.time, codes)
            codes += list(tables[name].frame.select_dtypes("str"))
    return tables


def _header(table: Table, options: ReadOptions, needed: list[str]) -> tuple[str | None, list[str]]:
    """A frame's dtypes follow from its cells, so they settle nothing: any column may be text."""
    return (
        (None, needed) if isinstance(table, pd.DataFrame) else read_header(table, options, needed)
    )


def _first(**sources: object) -> str:
    """The first source that is given, as a message names it."""
    name, source = next(pair for pair in sources.items() if pair[1] is not None)
    return source if isinstance(source, str) else f"`{name}`"
