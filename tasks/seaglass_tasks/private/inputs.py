"""What the private flows read and check before anything is charged."""

from functools import partial

from upath import UPath

from seaglass.errors import InputError
from seaglass.io.files import PlainTable, read_cells, read_header, read_plain
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.intake import PrivateData, columns_needed, take_in
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.sources import settle_public
from seaglass.privacy.sealed import sealed
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.storage import fingerprint
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.task import task


@task
def load_public(settings: PrivateSettings) -> Public:
    """Read the public files and DATA's header, and refuse what they show to be wrong."""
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
    return settle_public(
        settings,
        settings,
        settings,
        unit=settings.unit,
        tables=tables,
        declared=declared,
        header=partial(read_header, settings.data, settings),
        source=settings.schema or settings.public or settings.test or "",
    )


@task
@sealed
def load_private(settings: PrivateSettings, public: Public) -> PrivateData:
    """Read DATA silently, by the public rules."""
    cells = read_cells(settings.data, public.options, columns_needed(public.schema, settings.unit))
    return take_in(cells, public.schema, public.options, settings.unit)
