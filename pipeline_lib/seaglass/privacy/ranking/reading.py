"""Reading a private table for a model that is already trained. Its schema is all that is public."""

from seaglass.data.frames import Table
from seaglass.data.schema import Schema
from seaglass.errors import InputError
from seaglass.io.files import read_header
from seaglass.io.values import matching_columns
from seaglass.privacy.inputs.intake import columns_needed
from seaglass.privacy.inputs.notation import check_date_order, settle_notation
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.inputs.shaped import moments
from seaglass.privacy.inputs.tables import names_of, static_names
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions


def with_flags(schema: Schema) -> Schema:
    """With a "was measured" input for every feature, which tells a measurement from its copies."""
    features = [feature.model_copy(update={"flagged": True}) for feature in schema.features]
    return schema.model_copy(update={"features": features})


def settled_options(
    table: str, schema: Schema, options: ReadOptions, unit: str | None, static: str | None = None
) -> ReadOptions:
    """How the files write numbers and dates, from their headers, which must fit the schema."""
    own, theirs = _columns(table, schema, options, unit, static)
    found = []
    for file, columns in [(table, own), *([(static, theirs)] if static else [])]:
        separator, texts = read_header(file, options, columns)
        found.append(settle_notation(options, schema, [], separator, texts))
        for name in filter(texts.__contains__, moments(schema.shaping) if schema.shaping else []):
            check_date_order(name, [], options)
    if found[0].decimal != found[-1].decimal:
        raise InputError(
            "Only one of `static` and the private table has semicolons, and their cells may not "
            "decide what 1,5 means. Set `decimal` to point or comma; it holds for both."
        )
    return found[0]


@sealed
def subjects_reader(
    table: Table,
    schema: Schema,
    options: ReadOptions,
    unit: str | None = None,
    static: Table | None = None,
) -> PrivateReader:
    """How to read the subjects silently, encoded `with_flags`. They need no label."""
    own, theirs = _columns(table, schema, options, unit, static)
    schema = with_flags(schema)
    return PrivateReader(table, own, static, theirs, schema, options, unit, labelled=False)


def _columns(
    table: Table, schema: Schema, options: ReadOptions, unit: str | None, static: Table | None
) -> tuple[list[str], list[str]]:
    """Those of each table. An event's time is read where it is given, since it ends the rows."""
    names = names_of(table, options, schema.subject)
    facts = [] if static is None else static_names(static, options, schema.subject)
    own, theirs = columns_needed(schema, unit, facts, names)
    outcome = moments(schema.shaping) if schema.shaping else []
    absent = [name for name in outcome if names and not matching_columns(names + facts, name)]
    unread = [schema.label.name, *absent]
    return [n for n in own if n not in unread], [n for n in theirs if n not in unread]
