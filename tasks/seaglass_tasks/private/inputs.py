"""What the private flows read and check before anything is charged."""

from dataclasses import replace

from upath import UPath

from seaglass.errors import InputError
from seaglass.io.files import PlainTable, read_cells, read_header, read_plain
from seaglass.models.architectures import architecture
from seaglass.models.model import network_for
from seaglass.models.seeding import seeded
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.intake import PrivateData, columns_needed, take_in
from seaglass.privacy.inputs.notation import settle_notation
from seaglass.privacy.inputs.public import Public
from seaglass_tasks.private.sealed import sealed
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.storage import fingerprint
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.task import task


@task
def load_public(settings: PrivateSettings) -> Public:
    check_budget(settings.epsilon, settings.delta)
    if settings.out and work_root().is_relative_to(UPath(settings.out).expanduser().resolve()):
        raise InputError(f"`out` would hold the private work folder {work_root()}. Choose another.")
    private = fingerprint([settings.data])
    for name in ("public", "test", "schema"):
        if (location := getattr(settings, name)) and fingerprint([location]) == private:
            raise InputError(
                f"{location} is the private table itself, and what is read from it is released "
                "without noise. Give a file that is public, or describe the columns in `schema`."
            )

    declared = Declared.read(settings.schema) if settings.schema else Declared()
    codes = [*settings.codes, *declared.codes(settings.label)]
    tables: dict[str, PlainTable] = {}
    for name in ("public", "test"):
        if location := getattr(settings, name):
            tables[name] = read_plain(location, settings, [settings.subject], settings.time, codes)
            codes += list(tables[name].frame.select_dtypes("str"))
    # With a gap a column of flags is read as 1 and 0, which would rename a label's classes.
    frames = {name: t.frame.astype(dict.fromkeys(t.flags, "boolean")) for name, t in tables.items()}
    public = Public.of(
        settings,
        settings,
        public=frames.get("public"),
        test=frames.get("test"),
        declared=declared,
        unit=settings.unit,
        windows=architecture(settings.architecture).fixed_length,
    )
    header = read_header(settings.data, settings, columns_needed(public.schema, settings.unit))
    options = settle_notation(public.options, public.schema, list(tables.values()), *header)
    with seeded(0):
        network_for(public.schema, settings)  # it refuses a design that does not fit the schema
    return replace(public, options=options)


@task
@sealed
def load_private(settings: PrivateSettings, public: Public) -> PrivateData:
    cells = read_cells(settings.data, public.options, columns_needed(public.schema, settings.unit))
    return take_in(cells, public.schema, public.options, settings.unit)
