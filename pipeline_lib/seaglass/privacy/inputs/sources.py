"""A private run's tables, from files or frames: the public ones first, then the private one."""

from dataclasses import replace

import pandas as pd

from seaglass.data.frames import Table, as_frame
from seaglass.io.files import PlainTable, read_cells, read_header, read_plain
from seaglass.models.architectures import architecture
from seaglass.models.model import network_for
from seaglass.models.seeding import seeded
from seaglass.privacy.inputs.declared import Declared, SchemaSource
from seaglass.privacy.inputs.frames import cells_of
from seaglass.privacy.inputs.intake import PrivateData, columns_needed, take_in
from seaglass.privacy.inputs.notation import settle_notation
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.sealed import sealed
from seaglass.settings import Columns, Design, ReadOptions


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
) -> Public:
    """All that is known, and can be refused, before a record of `private` is read."""
    declared = Declared() if schema is None else Declared.read(schema)
    codes = [*columns.codes, *declared.codes(columns.label)]
    tables: dict[str, PlainTable] = {}
    for name, source in {"public": public, "test": test}.items():
        if isinstance(source, pd.DataFrame):
            tables[name] = PlainTable(as_frame(source), None, None, [])
        elif source is not None:
            tables[name] = read_plain(source, options, [columns.subject], columns.time, codes)
            codes += list(tables[name].frame.select_dtypes("str"))
    # With a gap a column of flags is read as 1 and 0, which would rename a label's classes.
    frames = {name: t.frame.astype(dict.fromkeys(t.flags, "boolean")) for name, t in tables.items()}
    known = Public.of(
        columns,
        options,
        public=frames.get("public"),
        test=frames.get("test"),
        declared=declared,
        unit=unit,
        windows=architecture(design.architecture).fixed_length,
    )
    needed = columns_needed(known.schema, unit)
    # A frame's dtypes follow from its cells, so they may settle nothing: any column may be text.
    is_frame = isinstance(private, pd.DataFrame)
    header = (None, needed) if is_frame else read_header(private, options, needed)
    options = settle_notation(known.options, known.schema, list(tables.values()), *header)
    with seeded(0):
        network_for(known.schema, design)  # it refuses a design that does not fit the schema
    return replace(known, options=options, source=_first(schema=schema, public=public, test=test))


@sealed
def read_private(table: Table, public: Public, unit: str | None) -> PrivateData:
    """The private table, read silently by the public rules."""
    needed = columns_needed(public.schema, unit)
    if isinstance(table, pd.DataFrame):
        return take_in(cells_of(table, needed), public.schema, public.options, unit)
    return take_in(read_cells(table, public.options, needed), public.schema, public.options, unit)


def _first(**sources: object) -> str:
    """The first source that is given, as a message names it."""
    name, source = next(pair for pair in sources.items() if pair[1] is not None)
    return source if isinstance(source, str) else f"`{name}`"
