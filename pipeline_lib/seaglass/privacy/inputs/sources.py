"""From a run's public sources to the rules by which its private table is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from seaglass.io.files import Plain
from seaglass.models.model import network_for
from seaglass.models.seeding import seeded
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.intake import columns_needed
from seaglass.privacy.inputs.notation import settle_notation
from seaglass.privacy.inputs.public import Public
from seaglass.settings import Columns, Design, ReadOptions


def settle_public(
    columns: Columns,
    design: Design,
    options: ReadOptions,
    *,
    unit: str | None,
    tables: Mapping[str, Plain],
    declared: Declared,
    header: Callable[[Sequence[str]], tuple[str | None, Sequence[str]]],
    source: str,
) -> Public:
    """All that is known, and can be refused, before a private record is read.

    `tables` holds "public", "test", both or neither. `header(columns)` describes the private table
    as `files.read_header` does. `source` names, for messages, where the schema comes from.
    """
    # With a gap a column of flags is read as 1 and 0, which would rename a label's classes.
    frames = {name: t.frame.astype(dict.fromkeys(t.flags, "boolean")) for name, t in tables.items()}
    public = Public.of(
        columns,
        options,
        public=frames.get("public"),
        test=frames.get("test"),
        declared=declared,
        unit=unit,
        windows=design.architecture == "gaf-cnn",
    )
    written = header(columns_needed(public.schema, unit))
    options = settle_notation(public.options, public.schema, list(tables.values()), *written)
    with seeded(0):
        network_for(public.schema, design)  # it refuses a design that does not fit the schema
    return replace(public, options=options, source=source)
